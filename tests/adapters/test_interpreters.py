"""Old gym envs, and envs in another Python."""

import sqlite3
import sys
from contextlib import closing

import psutil
import pytest
from jobs import assert_same_trial, episodes_of, make_job

from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest
from rlsweep.errors import InputError

PPO = {"algorithm": "ppo", "num_envs": 4, "steps": 256}
PPO |= {"params": {"steps_per_round": 64, "minibatch_size": 32, "hiddens": [8]}}
PPO["evaluation"] = {"episodes": 2, "final_episodes": 2}
OLD = """\
import gym, numpy as np
class Old(gym.Env):
    observation_space = gym.spaces.Dict({"x": gym.spaces.Box(0, 9, (1,))})
    action_space = gym.spaces.Discrete(2)
    def seed(self, seed=None):
        self.rng = np.random.RandomState(seed)
    def reset(self):
        self.t, self.length = 0, self.rng.randint(2, 7)
        return {"x": np.float32([self.length])}
    def step(self, action):
        self.t += 1
        info = {"TimeLimit.truncated": self.length == 2}
        return {"x": np.float32([self.t])}, float(action), self.t == self.length, info
gym.register("Old-v0", entry_point=Old, max_episode_steps=4)
def classic():
    return gym.make("CartPole-v1")
"""
NEW = """\
import enum, os, time
import gymnasium as gym, numpy as np, rlsweep
from helper import PAY
class New(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 9, (1,)), gym.spaces.Box(-1, 1, (2,))
    def __init__(self, fault=""):
        self.fault, self.index = fault, rlsweep.instance_index()
        print("built")
    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.float32([0]), {}
    def step(self, action):
        self.t += 1
        if self.fault == "raise": 1 / 0
        if self.fault == "hang": time.sleep(60)
        if self.fault == "exit": os._exit(7)
        info = {"outcome": enum.Enum("End", "won").won, "env": self}
        return np.float32([self.t]), np.float64(PAY), self.t == 3, False, info
    def close(self):
        print("closed")
"""


@pytest.fixture
def files(tmp_path):
    for name, text in {"old.py": OLD, "new.py": NEW, "helper.py": "PAY = 2\n"}.items():
        (tmp_path / name).write_text(text)
    return tmp_path


@pytest.mark.parametrize("env", ["old.py:Old", "Old-v0", "old.py:classic"])
@pytest.mark.slow
def test_an_old_gym_env_passes_the_check_with_a_note(files, env):
    report = check_env(EnvRequest(env, files, imports=("old.py",)))
    assert report.obeys_seed and report.warnings == []
    assert "written for the old gym package" in report.resolved.notes[0]


def test_an_old_envs_time_outs_are_no_terminations(trainer, files):
    settings = PPO | {"env": "Old-v0", "imports": [str(files / "old.py")]}
    trainer.train(job := make_job(files / "out", settings))
    ends = episodes_of(job).groupby("episode_length")["terminated"].agg(set).to_dict()
    assert ends == {2: {False}, 3: {True}, 4: {True, False}}


def test_another_python_trains_the_same_even_across_a_resume(trainer, tmp_path, python38):
    trainer.train(here := make_job(tmp_path / "here", PPO))
    settings = PPO | {"env_python": python38}
    trainer.train(make_job(tmp_path / "there", settings, stop_at=128))
    there = make_job(tmp_path / "there", settings)
    assert trainer.train(there).summary.exact
    assert_same_trial(here, there)
    assert there.resolved.versions["env python"].startswith("3.8.")
    assert there.resolved.versions["env numpy"].startswith("1.")


def test_its_prints_infos_and_code_come_across_and_it_ends(trainer, files, python38, capsys):
    settings = PPO | {"env": f"{files}/new.py:New", "env_python": python38}
    others, job = psutil.Process().children(), make_job(files / "out", settings)
    (files / "helper.py").write_text("PAY = 5\n")
    capsys.readouterr()
    trainer.train(job)
    trainer.close()
    assert capsys.readouterr().out == "built\n" * 5 + "closed\n" * 5
    assert {*episodes_of(job)["episode_return"], *episodes_of(job)["outcome"]} == {6.0, "won"}
    assert make_job(files, settings).resolved.content_hash != job.resolved.content_hash
    assert set(psutil.Process().children()) <= set(others)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"(?s)new.py:14: .* raised ZeroDivisionError.*1 / 0"),
        ("hang", "new.py:15: step did not return within 3 s"),
        ("exit", "ended with status 7"),
    ],
)
@pytest.mark.slow
def test_its_faults_are_named(files, python38, fault, message):
    request = EnvRequest("new.py:New", files, config={"fault": fault}, env_python=python38)
    resolved = resolve(EnvRequest("new.py:New", files, env_python=python38))
    resolved.factory.config["fault"] = fault
    with pytest.raises(InputError, match=message):
        check_env(request, 3.0 if fault == "hang" else None, resolved)


def test_a_missing_interpreter_or_package_is_named(files, python38):
    with pytest.raises(InputError, match="cannot be run"):
        resolve(EnvRequest("CartPole-v1", files, env_python=str(files / "python")))
    with pytest.raises(InputError, match=r"(?s)old.py:1: .*'gym'.*Install it in .*python3\.8"):
        resolve(EnvRequest("old.py:Old", files, env_python=python38))


def test_a_database_that_it_reads_counts_and_its_log_does_not(tmp_path):
    with closing(sqlite3.connect(tmp_path / "prices.db")) as database:
        database.execute("create table prices (price)")
    (tmp_path / "priced.py").write_text(
        "import pathlib, sqlite3, gymnasium\n"
        "def make():\n"
        "    here = pathlib.Path(__file__).parent\n"
        "    sqlite3.connect(f'file:{here}/prices.db?mode=ro', uri=True).close()\n"
        "    (here / 'run.log').write_text('built')\n"
        "    return gymnasium.make('CartPole-v1')\n"
    )
    env = resolve(EnvRequest("priced.py:make", tmp_path, env_python=sys.executable))
    assert list(env.snapshot.data) == ["prices.db"]
