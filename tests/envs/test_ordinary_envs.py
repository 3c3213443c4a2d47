"""Envs as users write them train, or get a message whose remedy works."""

import io
import sys
import time

import gymnasium as gym
import numpy as np
import pytest

from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.errors import InputError
from rlsweep.spec.reading import read_experiment
from rlsweep.sweep.plan import make_plan

PORT = "import socket\nwith socket.create_server(('127.0.0.1', 0)) as s: PORT = s.getsockname()[1]"


def checked(project, in_process=True, **settings):
    base = {"env": f"{project.folder}/walk.py:Walk", "algorithm": "ppo", "steps": 4000}
    plan = make_plan(read_experiment(base | settings, None), None, in_process=in_process)
    return next(iter(plan.checked().checks.values()))


def test_a_factory_that_returns_one_object_is_refused(project):
    project.walk(bottom="ENV = Walk()\ndef make(): return ENV")
    with pytest.raises(InputError, match="returns the same object each time"):
        check_env(project.request("walk.py:make", max_episode_steps=9))


def test_copies_that_share_state_are_refused(project):
    request = project.walk(
        top="LOG = []", reset="LOG.clear()", step="LOG.append(0); reward = len(LOG)"
    )
    with pytest.raises(InputError, match=r"copies of the env share walk\.LOG"):
        check_env(request)
    assert check_env(request, alone=True).warnings == []


def test_one_simulator_only(project):
    init = "self.link = socket.create_server(('127.0.0.1', PORT))"
    project.walk(top=PORT, init=init, close="self.link.close()")
    with pytest.raises(InputError, match=r"(?s)not a second.*instance_index.*evaluation: false"):
        checked(project, num_envs=1)
    assert checked(project, num_envs=1, evaluation=False).warnings == []


def test_a_table_is_no_camera_unless_the_user_says_so(project):
    window = "obs = np.resize(obs, (8, 10, 4))"
    box = "self.observation_space = gym.spaces.Box(-1e4, 1e4, (8, 10, 4))"
    project.walk(init=box, reset=window, step=window)
    [warning] = checked(project, cameras=True).warnings
    assert "turns every value into 0.5 ± 0.0001" in warning and "`cameras: false`" in warning
    report = checked(project)
    assert report.warnings == [] and not report.resolved.facts.has_images
    with pytest.raises(InputError, match="cameras names rgb"):
        checked(project, cameras=["rgb"])


@pytest.mark.slow
def test_a_note_says_what_is_read_as_a_camera(project):
    board = "obs = np.resize(obs > 0, (8, 8, 12))"
    box = "self.observation_space = gym.spaces.Box(0, 1, (8, 8, 12), np.int8)"
    project.walk(init=box, reset=board, step=board)
    [note] = checked(project).resolved.notes
    assert "a camera of 8 by 8 with 12 channels" in note
    assert checked(project, cameras=True).resolved.notes == ()


def test_training_and_evaluation_must_agree_on_having_a_mask(project):
    init = "if masked: self.action_masks = lambda: [1, 1]"
    project.walk(arguments=", masked=True", init=init)
    with pytest.raises(InputError, match="action mask only in training"):
        checked(project, evaluation={"env_config": {"masked": False}})


def test_a_trial_in_which_no_episode_can_end_is_a_warning(project):
    project.walk()
    [warning] = checked(project, num_envs=1536, params={"steps_per_round": 4000}).warnings
    assert "takes 3 steps per round, and only 3 in the whole trial" in warning


@pytest.mark.parametrize(
    "init",
    [
        "assert config is None",
        "config.get('size', 3)",
        "config.set_defaults({'n': 1}); assert config.copy_with_overrides(remote=True)['n']",
        "config.num_workers, config.remote, config.recreated_worker, config.vector_index",
    ],
)
def test_a_default_config_stands_unless_the_env_expects_rllibs(project, init):
    resolve(project.walk(arguments=", config=None", init=init)).make("rgb_array")


@pytest.mark.parametrize("config", [{}, {"df": "prices.csv"}])
@pytest.mark.parametrize("use", ["df.loc[0]", "df['close']"])
def test_a_table_argument_is_shown_a_factory(project, config, use):
    project.walk(arguments=", df", init=use)
    with pytest.raises(InputError, match=r"def make\(\):\s+return \w+\(df=pandas.read_csv"):
        resolve(project.request(config=config))


@pytest.mark.parametrize("env", ["walk.py:Walk", "walk.py:Walk-v0", "walk.py:make"])
@pytest.mark.slow
def test_reset_needs_no_options(project, env):
    bottom = (
        "full = Walk.reset\nWalk.reset = lambda self, seed=None: full(self, seed=seed)\n"
        "gym.register('Walk-v0', Walk)\ndef make(): return gym.wrappers.TimeLimit(Walk(), 9)"
    )
    project.walk(bottom=bottom)
    assert check_env(project.request(env, max_episode_steps=50)).warnings == []


def test_the_experiments_limit_replaces_one_inside_a_factory(project):
    project.walk(bottom="def make(): return gym.make('MountainCar-v0')")
    report = check_env(project.request("walk.py:make", max_episode_steps=300))
    assert report.mean_episode_length == report.resolved.time_limit == 300


@pytest.mark.parametrize("limit", [None, 3, 5, 50])
@pytest.mark.slow
def test_a_limit_inside_the_env_that_cuts_first_is_a_warning(project, limit):
    project.walk(step_result="obs, reward, False, done, info")
    warnings = check_env(project.request(max_episode_steps=limit)).warnings
    assert len(warnings) == (limit == 50)
    assert all("is 50, but the env truncates its episodes itself after 5" in w for w in warnings)


def test_a_wrapper_that_skips_frames_is_no_inner_limit(project):
    project.walk(step="done = False")
    skip = (("gymnasium.wrappers:MaxAndSkipObservation", {"skip": 4}),)
    report = check_env(project.request(max_episode_steps=20, wrappers=skip))
    assert report.mean_episode_length == 5 and report.warnings == []


@pytest.mark.slow
def test_a_scripts_factory_finds_an_id_that_only_the_script_knows(project, monkeypatch):
    def make():
        return gym.make("ShortPole-v0")

    def hash_with(limit):
        entry = gym.spec("CartPole-v1").entry_point
        spec = gym.envs.registration.EnvSpec("ShortPole-v0", entry, max_episode_steps=limit)
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return resolve(project.request(make)).facts.source_hash

    assert hash_with(4) != hash_with(3)
    assert checked(project, in_process=False, env=make).mean_episode_length == 3


def test_the_memory_of_one_copy_is_measured(project):
    report = check_env(project.walk(init="self.map = np.ones(10**7)"))
    assert report.env_bytes == pytest.approx(np.ones(10**7).nbytes, rel=0.2)


@pytest.mark.parametrize(
    ("pieces", "message"),
    [
        ({"init": "ctypes.CDLL(None).exit(0)"}, r"Walk crashed the interpreter, with status 0"),
        (
            {"step": "if self.np_random_seed > 9999: ctypes.string_at(0)"},
            r"walk.py:19: Walk crashed .*signal 11",
        ),
    ],
)
@pytest.mark.slow
def test_a_crash_is_named_and_spares_this_process(project, pieces, message):
    project.walk(top="import ctypes", **pieces)
    with pytest.raises(InputError, match=message):
        checked(project, in_process=False)


def test_a_chatty_env_is_cut_short(project, capsys):
    resolved = resolve(project.walk(step="print('step')"))
    capsys.readouterr()
    check_env(project.request(), resolved=resolved)
    out, err = capsys.readouterr()
    assert out == "" and err.count("step\n") == 20 and err.count("The env prints more") == 1


@pytest.mark.slow
def test_a_breakpoint_gives_a_prompt_with_the_watchdog_off(project, monkeypatch, capsys):
    class SlowUser(io.StringIO):
        def readline(self):
            time.sleep(0.5)
            return super().readline()

    monkeypatch.setattr(sys, "stdin", SlowUser("p 6 * 7\nc\n"))
    # pytest replaces pdb.set_trace, which breakpoint() calls.
    stop = "if self.np_random_seed > 9999 and STOP: STOP.pop()().set_trace()"
    step = f"print('x\\n' * 30)\n        {stop}"
    check_env(project.walk(top="import pdb\nSTOP = [pdb.Pdb]", step=step), 0.3)
    assert "(Pdb) 42" in capsys.readouterr().err


def test_a_limit_inside_an_env_with_many_agents_is_a_warning(project):
    spread = "mpe2.simple_spread_v4:parallel_env"
    request = project.request(spread, config={"max_cycles": 5}, max_episode_steps=9)
    [warning] = check_env(request).warnings
    assert "truncates its episodes itself after 5 steps" in warning
