"""An env for any spaces. It shows one of two signals, which ask for high or for low actions."""

import copy
import os
from pathlib import Path

import gymnasium as gym
import numpy as np
from pairs import PAIRS

import rlsweep


def bounds(space):
    if isinstance(space, gym.spaces.Box):
        return space.low, space.high
    if isinstance(space, gym.spaces.MultiBinary):
        return 0, 1
    counts = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
    return space.start, space.start + counts - 1


class Signal(gym.Env):
    def __init__(self, case):
        self.observation_space, self.action_space = copy.deepcopy(PAIRS[case])
        self.observation_space.seed(0)
        self.signals = [self.observation_space.sample() for _ in range(2)]
        self.length = int(Path(__file__).with_name("length.txt").read_text())
        self.index = rlsweep.instance_index()
        self.log("open")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        low, high = bounds(self.action_space)
        height = float(np.mean((action - low) / (high - low)))
        reward = (height if self.wants_high else 1 - height) + self.np_random.normal(0, 0.01)
        self.steps += 1
        return self.show(), reward, self.steps == self.length, False, {}

    def close(self):
        self.log("close")

    def show(self):
        self.wants_high = int(self.np_random.integers(2))
        return self.signals[self.wants_high]

    def log(self, event):
        with Path(os.environ.get("SIGNAL_LOG", os.devnull)).open("a") as log:
            print(event, self.index, os.getpid(), file=log)


class Configured(Signal):
    def __init__(self, config):
        super().__init__(config["case"])


class Negated(gym.ObservationWrapper):
    def observation(self, observation):
        return -observation


def make(case):
    return Signal(case)


gym.register("Signal-v0", entry_point="signals:Signal")
