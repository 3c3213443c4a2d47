from pathlib import Path

import gymnasium as gym
import numpy as np

HERE = Path(__file__).parent


class Levels(gym.Env):
    """Reads data in subfolders, leaves its model to native code, and imports a module late."""

    observation_space = gym.spaces.Box(0, 9, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, model=None):
        self.pays = [float((HERE / part / "level.txt").read_text()) for part in ("train", "test")]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        reward = self.pays[action]
        if self.t == 4:
            import bonus

            reward += bonus.BONUS
        return np.float32([self.t]), reward, self.t == 4, False, {}


gym.register("Levels-v0", entry_point=Levels, max_episode_steps=9)
