from pathlib import Path

import gymnasium as gym


class Reader(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.pay = float((Path(__file__).parent / "data" / "read.txt").read_text())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 1, self.pay * action, True, False, {}
