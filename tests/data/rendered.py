"""Envs whose frames show their state, and whose render can go wrong in each way."""

import ctypes
import os
import random
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

MARKUP = "</script><img src=x onerror=alert(1)>"


class Counter(gym.Env):
    """The return is the episode's luck. A picture's red is the step, and its green the luck."""

    observation_space = gym.spaces.Box(0, 255, (2,))
    action_space = gym.spaces.Discrete(2, start=5)

    def __init__(self, modes=("rgb_array",), fault="", length=6, render_mode=None):
        self.metadata = {"render_modes": list(modes), "render_fps": 10}
        self.fault, self.length, self.render_mode = fault, length, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.luck = 0, int(self.np_random.integers(200)) + self.length % 50
        return self.see(), {}

    def see(self):
        return np.array([self.t % 256, self.luck], np.float32)

    def step(self, action):
        self.t += 1
        if self.fault == "slow" and self.render_mode:
            time.sleep(0.05)
        ends = self.t == self.length
        return self.see(), float(ends * self.luck), ends, False, {}

    def render(self):
        if self.fault == "nothing":
            return None
        print("drawing")
        assert "DISPLAY" not in os.environ and os.environ["SDL_VIDEODRIVER"] == "dummy"
        if self.render_mode == "ansi":
            return (
                f"\x1b[41mstep {self.t}\x1b[0m luck {self.luck}\n{MARKUP}\napi_key=hunter2hunter2"
            )
        if self.fault == "raises":
            raise ValueError(MARKUP)
        if self.fault == "package":
            import a_painter  # noqa: F401
        if self.fault == "crashes":
            ctypes.string_at(0)
        if self.fault == "hangs":
            time.sleep(600)
        if self.fault == "draws":
            self.luck = random.randrange(250, 255)
        if self.fault == "reads":
            Path(__file__).with_name("sprite.txt").read_text()
        if self.fault == "noise":
            return np.random.default_rng(self.t).integers(256, size=(300, 500, 3), dtype=np.uint8)
        return np.full((8, 12, 3), [self.t % 256, self.luck, 0], np.uint8)


def vector(num_envs, render_mode=None):
    return gym.vector.SyncVectorEnv([lambda: Counter(render_mode=render_mode)] * num_envs)
