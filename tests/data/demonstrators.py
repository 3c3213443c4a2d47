"""Rules that play the toy envs, and a task whose reward only its demonstrator ever meets."""

import gymnasium as gym
import numpy as np


def choose(observation):
    return 0 if observation[1] > 5 else 2


def steer(observation):
    return np.full(3, np.clip((5 - observation[1]) / 10, -2, 2), np.float32)


def gear(observation):
    pedals = np.array([1, 0], np.int8), np.array([0.25], np.float32)
    return {"aim": steer(observation)[:2], "gear": 1 + choose(observation), "pedals": pedals}


def illegal(observation):
    return 7


def broken(observation):
    return 1 // 0


class Tightrope(gym.Env):
    """It pays after twelve steps, if each followed a random gust closely.

    A slip ends nothing early, since staying alive would be a thing to learn without any reward.
    """

    def __init__(self, choices=None):
        self.observation_space, self.choices = gym.spaces.Box(-1, 1, (2,)), choices
        self.action_space = gym.spaces.Discrete(choices) if choices else gym.spaces.Box(-4, 4, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age, self.is_up = 0, True
        return self.observe(), {}

    def step(self, action):
        self.age += 1
        holds = action == (self.gust > 0) if self.choices else abs(action[0] - 2 * self.gust) < 1.3
        self.is_up, is_over = bool(self.is_up and holds), self.age == 12
        return self.observe(), float(self.is_up and is_over), is_over, False, {}

    def observe(self):
        self.gust = self.np_random.choice([-1.0, 1.0])
        return np.array([self.gust, self.age / 12], np.float32)


def lean(observation):
    return 2 * observation[:1]


def side(observation):
    return int(observation[0] > 0)
