import gc
import pickle
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.seeds import Stream
from rlsweep.errors import EnvTimeoutError, InputError, TrialError
from rlsweep.results.summary import score_figures


# Loading plays episodes with small seeds, which the faults below spare.
def slot_for(request, timeout_s=None):
    return SeededEnv(resolve(request), 0, Stream.TRAIN, 3, timeout_s)


def play(slot, episode=7):
    slot.reset(episode)
    while not slot.step(1)[2]:
        pass


def test_an_episode_depends_on_its_index_and_not_on_history(project):
    slot = slot_for(project.walk())
    first, row = slot.reset(4), np.empty(2, np.float32)
    play(slot)
    assert (slot.episode_index, slot.episode_return, slot.episode_length) == (7, 5, 5)
    assert slot.reset(4, row) is row and np.array_equal(row, first)
    assert not np.array_equal(slot.reset(5), first)


def test_numpy_results_and_info_become_plain_values(project):
    info = "{'is_success': np.float32(1), 'outcome': 2, 'n': np.int8(3), 'on': np.True_, 'x': 0}"
    project.walk(step=f"reward, done, info = np.ones(1), np.bool_(done), {info}")
    slot = slot_for(project.request(record_info=("n", "on", "absent")))
    slot.reset(0)
    assert [type(value) for value in slot.step(0)[1:]] == [float, bool, bool]
    assert repr(slot.recorded()) == "{'is_success': True, 'outcome': '2', 'n': 3.0, 'on': True}"


@pytest.mark.parametrize("fault", ["raise KeyError('oops')", "sys.exit('oops')"])
def test_a_fault_shows_the_envs_own_traceback_and_the_step(project, fault):
    with pytest.raises(TrialError, match="env 3, episode 7, step 4") as caught:
        play(slot_for(project.walk(step=f"if self.t == 4: {fault}")))
    assert fault in str(caught.value) and str(caught.value).count('File "') == 1


def test_a_reward_of_nan_fails_with_its_step(project):
    with pytest.raises(TrialError, match=r"the reward is nan \(env 3, episode 7, step 2\)"):
        play(
            slot_for(
                project.walk(step="if self.t == 2 and self.np_random_seed > 9999: reward = np.nan")
            )
        )


def test_ctrl_c_passes_through(project):
    with pytest.raises(KeyboardInterrupt):
        play(
            slot_for(
                project.walk(
                    step="if self.t == 2 and self.np_random_seed > 9999: raise KeyboardInterrupt"
                )
            )
        )


def test_close_reaches_the_env_once_and_never_raises(project):
    slot = slot_for(project.walk(init="self.closed = 0", close="self.closed += 1; 1 / 0"))
    slot.close()
    slot.close()
    assert slot.env.closed == 1


@pytest.mark.parametrize(
    "hang",
    [
        "if self.t == 2 and self.np_random_seed > 9999: time.sleep(60)",
        "while self.t == 2 and self.np_random_seed > 9999:\n"
        "            try: time.sleep(60)\n            except Exception: pass",
    ],
)
def test_a_hang_is_stopped_and_its_line_named(project, hang):
    slot = slot_for(project.walk(step=hang), timeout_s=0.1)
    with pytest.raises(EnvTimeoutError, match=rf"{project.line('sleep')}: .*step 2\)"):
        play(slot)
    slot.close()


def test_a_busy_loop_is_stopped_outside_the_main_thread(project):
    resolved = resolve(project.walk(step="while self.t == 2 and self.np_random_seed > 9999: pass"))
    with ThreadPoolExecutor(1) as pool, pytest.raises(EnvTimeoutError):
        pool.submit(lambda: play(SeededEnv(resolved, 0, Stream.TRAIN, 0, 0.1))).result(30)


@pytest.mark.slow
def test_neither_slow_steps_nor_idle_time_add_up_to_a_timeout(project):
    slot = slot_for(project.walk(step="time.sleep(0.1)"), timeout_s=0.3)
    play(slot)
    time.sleep(0.5)
    assert slot.episode_return == 5
    slot.close()


def test_a_hang_that_keeps_the_gil_ends_the_process_with_its_line(project):
    script = """
if __name__ == "__main__":
    from pathlib import Path
    from rlsweep.envs import seeds, watchdog
    from rlsweep.envs.adapters import seeded as slot
    from rlsweep.envs.loading import resolve as loading
    from rlsweep.envs.request import EnvRequest
    resolved = loading.resolve(EnvRequest("walk.py:Walk", Path()))
    watchdog._GRACE_S = 0.5
    watchdog.may_end_process()
    env = slot.SeededEnv(resolved, 0, seeds.Stream.TRAIN, 0, 0.1)
    env.reset(0), env.step(0), env.step(0)
"""
    project.walk(
        step="if self.t == 2 and self.np_random_seed > 9999: sum(range(10**14))", bottom=script
    )
    command = [sys.executable, "walk.py"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert f"line {project.line('sum(').partition(':')[2]} in step" in done.stderr


@pytest.mark.parametrize(
    "fault",
    [
        "obs = obs[:1]",
        "obs = 'north'",
        "reward = None",
        "obs[1] = np.nan",
        "return obs, 0, 0, {}",
        "1 / 0",
    ],
)
def test_a_fault_in_training_gets_the_words_of_the_check(project, fault):
    request = project.walk(step=f"if self.t == 2: {fault}")
    with pytest.raises(InputError) as checked:
        check_env(request)
    slot = slot_for(request)
    slot.reset(7)
    slot.step(0)
    with pytest.raises(TrialError) as trained:
        slot.require_finite(slot.step(0)[0])
    expected = re.sub(r"step\(1\)", "step(0)", str(checked.value))
    assert str(trained.value) == expected.replace("episode 0", "env 3, episode 7")


def final_episode(resolved, action, stream=Stream.FINAL):
    with closing(SeededEnv(resolved, 0, stream, 0)) as slot:
        slot.reset(0)
        while not any(slot.step(action)[2:]):
            pass
        return slot.episode_length, slot.recorded()


@pytest.mark.parametrize(
    ("step", "stream", "expected"),
    [
        ("done = False", Stream.FINAL, (100, {"cut": True})),
        ("done = self.t == 350", Stream.TRAIN, (350, {})),
        ("obs[0], done = self.t / 1000, self.t == 350", Stream.FINAL, (350, {})),
        ("reward, done = self.t / 7, self.t == 350", Stream.SELECT, (350, {})),
        ("obs[0], done = self.t / 1000, False", Stream.FINAL, (1000, {"cut": True})),
    ],
)
def test_evaluation_cuts_an_episode_that_circles_or_never_ends(project, step, stream, expected):
    resolved = replace(resolve(project.walk(step=step)), patience=100)
    assert final_episode(resolved, 1, stream) == expected


def test_a_year_with_nothing_new_in_it_is_neither_refused_nor_cut(project, monkeypatch):
    monkeypatch.setattr("rlsweep.envs.checks.play._BUDGET_WITHOUT_AN_END_S", 60)
    report = check_env(project.walk(step="done = self.t == 35_040"))
    assert (report.warnings, report.random_return) == ([], 35_040)
    assert final_episode(report.resolved, 1) == (35_040, {})


def test_the_share_of_cut_episodes_is_summed_up():
    rows = [{"episode_return": 0, "cut": True}, *[{"episode_return": 1}] * 3]
    assert score_figures(rows, ())["cut_rate"] == 0.25


def test_the_users_signal_handler_is_put_back(project):
    def mine(*arguments):
        pass

    gc.collect()  # Envs that other tests left open are still watched until then.
    before = signal.signal(signal.SIGUSR2, mine)
    try:
        check_env(project.walk())
        assert signal.getsignal(signal.SIGUSR2) is mine
    finally:
        signal.signal(signal.SIGUSR2, before)


def test_a_worker_needs_no_heavy_library(project, tmp_path):
    (tmp_path / "env").write_bytes(pickle.dumps(resolve(project.walk())))
    code = (
        "import pickle, sys; from rlsweep.envs.adapters.seeded import SeededEnv;"
        "SeededEnv(pickle.load(open('env', 'rb')), 0, 1, 0, 5).reset(0);"
        "assert not {'pandas', 'scipy', 'torch', 'pydantic', 'ray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
