"""Envs that cost next to nothing, so that a benchmark times the trainer."""

import gymnasium as gym
import numpy as np


class Camera(gym.Env):
    """Say which quarter of a 64 by 64 picture is lit."""

    observation_space = gym.spaces.Box(0, 255, (64, 64, 3), np.uint8)
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._draw(), {}

    def step(self, action):
        reward, self.steps = float(action == self.lit), self.steps + 1
        return self._draw(), reward, self.steps == 50, False, {}

    def _draw(self):
        self.lit, picture = int(self.np_random.integers(4)), np.zeros((64, 64, 3), np.uint8)
        row, column = divmod(self.lit, 2)
        picture[32 * row : 32 * row + 32, 32 * column : 32 * column + 32] = 255
        return picture


class Bandit(gym.Env):
    """Every step ends an episode, so no env makes more rows."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action), True, False, {}
