import gymnasium as gym
import numpy as np


class Market(gym.Env):
    """Action 1 earns `price` a step, for 5 steps."""

    def __init__(self, price=1.0, bonus=0.0, size=1, choices=2, noisy=False):
        self.observation_space = gym.spaces.Box(0, 9, (size,), np.float32)
        box = gym.spaces.Box(-1, 1, (1,), np.float32)
        self.action_space = gym.spaces.Discrete(choices) if choices else box
        self.price, self.bonus, self.noisy = price, bonus, noisy

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._seen(), {}

    def step(self, action):
        self.t += 1
        info = {"t": self.t, "costs": {"fee": np.float32(2)}, "name": "x"}
        if self.t % 2 == 0:
            info["even"] = self.t
        reward = self.price * float(np.sum(action)) + self.bonus
        return self._seen(), reward, self.t == 5, False, info

    def _seen(self):
        level = self.t + self.noisy * self.np_random.random()
        return np.full(self.observation_space.shape, level, np.float32)


class Shaped(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 100
