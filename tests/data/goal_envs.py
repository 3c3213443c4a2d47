"""Goal envs for the tests of hindsight replay."""

import gymnasium as gym
import numpy as np

KEYS = ("observation", "achieved_goal", "desired_goal")


class Reach(gym.Env):
    """A point that random play all but never brings to its goal. Only the goal pays."""

    def __init__(self, size=4, radius=0.15, discrete=False, ends=False):
        self.size, self.radius, self.discrete, self.ends = size, radius, discrete, ends
        self.observation_space = gym.spaces.Dict({k: gym.spaces.Box(-1, 1, (size,)) for k in KEYS})
        box = gym.spaces.Box(-1, 1, (size,))
        self.action_space = gym.spaces.Discrete(2 * size) if discrete else box

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-0.8, 0.8, (2, self.size)).astype("f")
        self.age = 0
        return self.observe(), {}

    def step(self, action):
        if self.discrete:
            action = np.eye(self.size)[action // 2] * (action % 2 * 2 - 1)
        self.place = np.clip(self.place + 0.2 * action, -1, 1).astype("f")
        self.age += 1
        success = bool(self.is_near(self.place, self.goal))
        info = {"is_success": success, "effort": float(np.abs(action).mean())}
        reward = float(self.compute_reward(self.place, self.goal, info))
        return self.observe(), reward, self.ends and success, self.age >= 20, info

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.is_near(achieved_goal, desired_goal) - 1.0

    def is_near(self, achieved, desired):
        return np.linalg.norm(achieved - desired, axis=-1) < self.radius

    def observe(self):
        return dict(
            zip(KEYS, (self.place.copy(), self.place.copy(), self.goal.copy()), strict=True)
        )


class Tiring(Reach):
    """Its methods take one step at a time, and one of them reads the info."""

    def __init__(self, **options):
        super().__init__(ends=True, **options)

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (0.0 if self.is_near(achieved_goal, desired_goal) else -1.0) - 0.1 * info["effort"]

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(self.is_near(achieved_goal, desired_goal))


class Walled(Reach):
    """A crash ends the episode, at a cost of which compute_reward knows nothing."""

    def step(self, action):
        seen, reward, terminated, truncated, info = super().step(action)
        crashed = bool(np.abs(self.place).max() == 1) and not info["is_success"]
        return seen, reward - 5 * crashed, terminated or crashed, truncated, info


class Bonus(Reach):
    """Its step pays more for the goal than compute_reward says."""

    def step(self, action):
        seen, reward, *ends, info = super().step(action)
        return seen, reward + 10 * info["is_success"], *ends, info


class Shaped(Reach):
    def step(self, action):
        seen, reward, *rest = super().step(action)
        return seen, reward - float(np.abs(self.place - self.goal).sum()), *rest


class Stateful(Reach):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.is_near(self.place, self.goal) - 1.0


class BitFlip(gym.Env):
    """The task of Andrychowicz et al. (2017)."""

    def __init__(self, bits=12):
        self.observation_space = gym.spaces.Dict({k: gym.spaces.MultiBinary(bits) for k in KEYS})
        self.action_space, self.bits = gym.spaces.Discrete(bits), bits

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
        self.age = 0
        return self.observe(), {}

    def step(self, action):
        self.state[action] ^= 1
        self.age += 1
        reward = float(self.compute_reward(self.state, self.goal, {}))
        return self.observe(), reward, not reward, self.age >= self.bits, {"is_success": not reward}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return (achieved_goal == desired_goal).all(axis=-1) - 1.0

    def observe(self):
        return dict(
            zip(KEYS, (self.state.copy(), self.state.copy(), self.goal.copy()), strict=True)
        )
