"""Small envs for the tests of training and recovery."""

import os
import signal
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

ACTIONS = {
    "discrete": gym.spaces.Discrete(3),
    "multi": gym.spaces.MultiDiscrete([3, 2, 4]),
    "box": gym.spaces.Box(-2, 2, (3,)),
}


class Drift(gym.Env):
    """Noisy, badly scaled, and with both terminations and truncations."""

    def __init__(self, actions="discrete", obeys_seed=True):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (5,))
        self.action_space = ACTIONS[actions]
        self.obeys_seed = obeys_seed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.obeys_seed else None)
        self.state, self.age, self.seed = self.np_random.normal(size=5), 0, seed
        return self.observe(), {}

    def step(self, action):
        self.age += 1
        self.state += 0.3 * self.np_random.normal(size=5) + 0.1 * (np.sum(action) - 1)
        ended, cut = bool(abs(self.state[0]) > 2), self.age >= 25
        return self.observe(), -abs(float(self.state[1])), ended, cut, {"seed": self.seed}

    def observe(self):
        return (self.state * [1, 10, 100, 0.1, 1] + 5).astype(np.float32)


class Faulty(Drift):
    """Goes wrong at its ``after``-th step in a training process, as often as ``flag`` allows.

    ``flag`` is a file that holds how many more times to go wrong.
    """

    def __init__(self, fault=None, after=100, flag=None, pause_s=0.0):
        super().__init__()
        self.fault, self.after, self.flag, self.pause_s = fault, after, flag, pause_s
        self.steps = 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.steps += 1
        time.sleep(self.pause_s)
        if self.fault and self.steps == self.after and self.is_armed():
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator divided by zero")
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "hang":
                time.sleep(3600)
            observation[2] = np.nan if self.fault == "observation" else observation[2]
            reward = {"reward": np.nan, "huge": 1e38}.get(self.fault, reward)
        return observation, reward, *rest

    def is_armed(self):
        if "RAY_RAYLET_PID" not in os.environ and "PYTEST_TRAINS_HERE" not in os.environ:
            return False
        if self.flag is None:
            return True
        left = int(Path(self.flag).read_text())
        Path(self.flag).write_text(str(max(0, left - 1)))
        return left > 0


class Paced(Drift):
    """Takes 5 ms a step, except in the test's own process."""

    def step(self, action):
        time.sleep(0 if "pytest" in sys.modules else 0.005)
        return super().step(action)


class Homely(Drift):
    """Reports what its process can see."""

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, {**info, "home": os.path.expanduser("~")}  # noqa: PTH111


class Watched(Drift):
    """Seen through a camera, alone or beside the vector."""

    def __init__(self, vector=False, actions="discrete"):
        super().__init__(actions)
        self.vector, camera = vector, gym.spaces.Box(0, 255, (9, 11, 3), np.uint8)
        both = gym.spaces.Dict(camera=camera, state=self.observation_space)
        self.observation_space = both if vector else camera

    def observe(self):
        camera = np.resize(np.clip(128 + 40 * self.state, 0, 255), (9, 11, 3)).astype(np.uint8)
        return {"camera": camera, "state": super().observe()} if self.vector else camera


class Rounded(Drift):
    def __init__(self):
        super().__init__()
        self.observation_space = gym.spaces.MultiDiscrete([7] * 5, start=[-3] * 5)

    def observe(self):
        return np.clip(np.rint(self.state), -3, 3).astype(np.int64)


class Fenced(Drift):
    """Each step forbids one choice of each component, and raises if that is taken."""

    def action_masks(self):
        sizes = np.ravel(getattr(self.action_space, "nvec", 3))
        self.forbidden = [(self.age + int(self.state[2] > 0)) % size for size in sizes]
        return np.concatenate(
            [np.arange(n) != no for n, no in zip(sizes, self.forbidden, strict=True)]
        )

    def step(self, action):
        self.action_masks()
        assert (np.ravel(action) != self.forbidden).all(), "a masked action was taken"
        return super().step(action)


class Geared(Drift):
    """Takes choices and quantities together."""

    def __init__(self):
        super().__init__()
        pedals = gym.spaces.Tuple([gym.spaces.MultiBinary(2), gym.spaces.Box(0, 1, (1,))])
        self.action_space = gym.spaces.Dict(
            aim=gym.spaces.Box(-2, 2, (2,)), gear=gym.spaces.Discrete(3, start=1), pedals=pedals
        )

    def step(self, action):
        assert self.action_space.contains(action)
        return super().step(np.hstack([action["aim"], action["gear"] - 2, *action["pedals"]]))
