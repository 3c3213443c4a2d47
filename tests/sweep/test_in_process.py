"""`run --in-process` as a user debugs with it. test_local_run.py compares its bits with Ray's."""

import os

import pytest
from commands import rlsweep_command, write_experiment

import rlsweep

pytestmark = pytest.mark.slow

DEBUGGED = """
import os, sys
import gymnasium as gym

class Debugged(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        if "ray.rllib" in sys.modules and os.environ.pop("STOP_ONCE", None):
            print("training, with Ray started:", sys.modules["ray"].is_initialized())
            breakpoint()
        return 0, float(action), self.steps == 5, False, {}
"""


def test_print_and_breakpoint_reach_the_terminal_in_training(tmp_path):
    (tmp_path / "debugged.py").write_text(DEBUGGED)
    settings = {"env": "debugged.py:Debugged", "algorithm": "ppo", "steps": 200, "seeds": 1}
    settings |= {"workers": 2, "num_envs": 2, "params": {"steps_per_round": 100}}
    settings |= {"recovery": {"env_timeout": 1, "restarts": 0}}
    file = write_experiment(tmp_path / "e.yaml", **settings)
    # The prompt stays open for longer than the env may take.
    typed = "!import time; time.sleep(2.5)\np 41 + self.steps\ncontinue\n"
    done = rlsweep_command(
        *("run", file, "--in-process", "--out", tmp_path / "out"),
        input=typed,
        env=os.environ | {"STOP_ONCE": "1"},
    )
    assert "training, with Ray started: False" in done.stderr
    assert "(Pdb) 42" in done.stderr
    assert "Pdb" not in done.stdout
    assert list(rlsweep.load(tmp_path / "out").trials["status"]) == ["finished"]
