"""CartPole with a neighbouring module and a data file. It crawls while the file `brake` exists."""

import os
import time
from pathlib import Path

import gymnasium as gym
from tuning import reward_scale

import rlsweep


class Pole(gym.Wrapper):
    def __init__(self, brake=""):
        super().__init__(gym.make("CartPole-v1"))
        self._brake, self._scale = brake, reward_scale()

    def step(self, action):
        if os.access(self._brake, os.F_OK):
            time.sleep(0.5 if os.access(f"{self._brake}-hard", os.F_OK) else 0.02)
        observation, reward, terminated, truncated, info = self.env.step(action)
        # On a node, Ray unpacks the upload into the working directory.
        files = rlsweep.__file__, __file__
        info["shipped"] = all(Path(file).is_relative_to(Path.cwd()) for file in files)
        return observation, reward * self._scale, terminated, truncated, info
