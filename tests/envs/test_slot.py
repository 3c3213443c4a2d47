import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.seeds import Stream
from rlsweep.errors import EnvTimeoutError, TrialError


# Loading plays an episode with the seed 0, which the faults below spare.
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
        play(slot_for(project.walk(step="if self.t == 2 and self.np_random_seed: reward = np.nan")))


def test_ctrl_c_passes_through(project):
    with pytest.raises(KeyboardInterrupt):
        play(
            slot_for(
                project.walk(step="if self.t == 2 and self.np_random_seed: raise KeyboardInterrupt")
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
        "if self.t == 2 and self.np_random_seed: time.sleep(60)",
        "while self.t == 2 and self.np_random_seed:\n            try: time.sleep(60)\n            except Exception: pass",
    ],
)
def test_a_hang_is_stopped_and_its_line_named(project, hang):
    slot = slot_for(project.walk(step=hang), timeout_s=0.1)
    with pytest.raises(EnvTimeoutError, match=rf"{project.line('sleep')}: .*step 2\)"):
        play(slot)
    slot.close()


def test_a_busy_loop_is_stopped_outside_the_main_thread(project):
    resolved = resolve(project.walk(step="while self.t == 2 and self.np_random_seed: pass"))
    with ThreadPoolExecutor(1) as pool, pytest.raises(EnvTimeoutError):
        pool.submit(lambda: play(SeededEnv(resolved, 0, Stream.TRAIN, 0, 0.1))).result(30)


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
    project.walk(step="if self.t == 2 and self.np_random_seed: sum(range(10**14))", bottom=script)
    command = [sys.executable, "walk.py"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert f"line {project.line('sum(').partition(':')[2]} in step" in done.stderr
