"""Envs with an attribute for a curriculum. Each step pays ``level``."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

SEEN, ACTIONS = gym.spaces.Box(-1, 1, (1,), np.float32), gym.spaces.Discrete(2)


class Paid(gym.Env):
    observation_space, action_space = SEEN, ACTIONS

    def __init__(self, level=9):
        self.level, self.config, self.unused = level, {"name": "a"}, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(3, 12))
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.left -= 1 + int(action)
        seen, info = np.array([self.left / 12], np.float32), {"is_success": self.left == 0}
        return seen, float(self.pay()), self.left <= 0, False, info

    def pay(self):
        return self.level


class Early(Paid):
    def __init__(self, level=9):
        super().__init__(level)
        self.pay = lambda: level


class Wide(Paid):
    def __init__(self, level=9):
        super().__init__(level)
        self.action_space = gym.spaces.Discrete(level + 1)


class Widening(Paid):
    def reset(self, *, seed=None, options=None):
        self.action_space = gym.spaces.Discrete(self.level + 1)
        return super().reset(seed=seed)


class Silent(Paid):
    def step(self, action):
        return (*super().step(action)[:4], {})


def vector(num_envs):
    return gym.vector.SyncVectorEnv([Paid] * num_envs)


def rebuilt(num_envs, seed):
    return vector(num_envs)


class Pair(ParallelEnv):
    metadata, possible_agents = {}, ["a", "b"]

    def __init__(self):
        self.level = 9

    def observation_space(self, agent):
        return SEEN

    def action_space(self, agent):
        return ACTIONS

    def reset(self, seed=None, options=None):
        self.agents, self.left = ["a", "b"], int(np.random.default_rng(seed).integers(3, 12))
        return self._each(np.zeros(1, np.float32)), self._each({})

    def step(self, actions):
        self.left -= 1 + int(actions["a"])
        self.agents = self.agents * (self.left > 0)
        seen, info = np.array([self.left / 12], np.float32), {"is_success": self.left == 0}
        return tuple(map(self._each, (seen, float(self.level), self.left <= 0, False, info)))

    def _each(self, value):
        return dict.fromkeys(self.possible_agents, value)


class Shared(Paid):
    settings = SimpleNamespace(level=5)

    def pay(self):
        return self.settings.level
