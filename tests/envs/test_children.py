import json
import sys

import pytest
from commands import rlsweep_command, write_experiment

ENV = """
import sys, gymnasium
def make():
    assert not sys.flags.hash_randomization
    return gymnasium.make("CartPole-v1")
"""


@pytest.mark.slow
def test_strings_hash_alike_wherever_an_env_runs(tmp_path, monkeypatch):
    from rlsweep import running

    monkeypatch.setenv("PYTHONHASHSEED", "random")
    (file := tmp_path / "hashed.py").write_text(ENV)
    settings = {"env": f"{file}:make", "algorithm": "ppo", "steps": 32, "seeds": 1, "num_envs": 1}
    settings |= {"evaluation": False, "params": {"steps_per_round": 32, "minibatch_size": 32}}
    running.prepare(settings, None, tmp_path / "out")
    running.prepare(
        settings | {"env_python": sys.executable}, None, tmp_path / "out", in_process=True
    )
    experiment = write_experiment(tmp_path / "hashed.yaml", **settings)
    done = rlsweep_command("run", experiment, "--in-process", "--format=json", cwd=tmp_path)
    assert len(json.loads(done.stdout)) == 1
