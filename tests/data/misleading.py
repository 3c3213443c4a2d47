"""Tiny envs on which the training return says little of the policy."""

import gymnasium as gym
import numpy as np


class Corridor(gym.Env):
    """Three cells that look alike. In the second the actions are swapped, so one action loops."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.np_random.random(1, np.float32) / 100, {}

    def step(self, action):
        forward = bool(action) != (self.cell == 1)
        self.cell = max(0, self.cell + (1 if forward else -1))
        return np.ones(1, np.float32), -1.0, self.cell == 3, False, {}


class Cards(gym.Env):
    """Each card has an answer that can only be learned by heart."""

    observation_space = gym.spaces.Box(-1, 1, (16,), np.float32)
    action_space = gym.spaces.Discrete(4)

    def __init__(self, first=0, count=8):
        self.first, self.count = first, count

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        card = np.random.default_rng(self.first + self.np_random.integers(self.count))
        self.face, self.answer = card.uniform(-1, 1, 16).astype(np.float32), card.integers(4)
        return self.face.copy(), {}

    def step(self, action):
        return self.face.copy(), float(action == self.answer), True, False, {}


class Unpaid(Corridor):
    def step(self, action):
        return np.ones(1, np.float32), 0.0, False, False, {}
