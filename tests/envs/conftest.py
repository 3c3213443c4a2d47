import textwrap

import pytest

from rlsweep.envs.loading.importer import unload
from rlsweep.envs.request import EnvRequest

WALK = """\
import random, sys, time
import gymnasium as gym
import numpy as np
{top}
class Walk(gym.Env):
    def __init__(self{arguments}):
        self.observation_space = gym.spaces.Box(-10, 10, (2,), np.float32)
        self.action_space = gym.spaces.Discrete(2)
        {init}
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        {clock}
        obs = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        {reset}
        return {reset_result}
    def step(self, action):
        self.t += 1
        obs, reward, done, info = np.float32([self.t % 5, action]), 1.0, self.t >= 5, {{}}
        {step}
        return {step_result}
    def close(self):
        {close}
{bottom}
"""
PIECES = {
    **dict.fromkeys(["top", "arguments", "init", "reset", "step", "bottom"], ""),
    "clock": "self.t = 0",
    "reset_result": "obs, {}",
    "step_result": "obs, reward, done, False, info",
    "close": "pass",
}


class Project:
    """A user's folder, holding a five-step env that each test alters in one place."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def walk(self, file="walk.py", **pieces):
        self.write(file, WALK.format(**PIECES | pieces))
        return self.request(f"{file}:Walk")

    def request(self, env="walk.py:Walk", **settings):
        return EnvRequest(env, self.folder, places={"env": "exp.yaml:1"}, **settings)

    def line(self, text, file="walk.py"):
        """``file:line`` of the last line that holds ``text``."""
        lines = (self.folder / file).read_text().splitlines()
        return f"{file}:{max(n for n, line in enumerate(lines, 1) if text in line)}"

    def elsewhere(self, name):
        return Project(self.folder.parent / name)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    yield Project(tmp_path / "project")
    unload()
