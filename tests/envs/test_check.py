import itertools
import re
import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from rlsweep.envs.checks import behaviour, play
from rlsweep.envs.checks.check import check_env
from rlsweep.errors import InputError

DICT = {
    "init": "self.observation_space = gym.spaces.Dict(arm=self.observation_space)",
    "reset": "obs = {'arm': obs}",
}
GAME = "MOVES = {'up': 1, 'down': -1}"
IGNORES = "def move(way):\n    if way == 'up': return 1"
REFUSES = IGNORES + "\n    raise ValueError(way)"
OLD_RESET = "def old_reset(self): return np.zeros(2)\nWalk.reset = old_reset"
FATAL = [
    ({"step_result": "obs, reward, done, info"}, "return obs, reward", "four values"),
    ({"reset_result": "obs # bare"}, "# bare", "a bare observation"),
    ({"reset_result": "None"}, "return None", "reset returned nothing"),
    ({"bottom": OLD_RESET}, "def old_reset", "does not take seed"),
    ({"top": IGNORES, "step": "obs[1] = move(action) or 0"}, "== 'up'", "compared with 'up'"),
    ({"top": REFUSES, "step": "move(action)"}, "== 'up'", "Number the moves"),
    ({"step": "action.lower()"}, "lower", "Number the moves"),
    ({"top": GAME, "step": "MOVES[action]"}, "MOVES[", "Number the moves"),
    ({"step": "obs = np.zeros(3)"}, "return obs, reward", "shape (3,), but its space has (2,)"),
    ({"step": "obs = 'north'"}, "return obs, reward", "observation is 'north'"),
    ({"step": "obs = [[1], [2, 3]]"}, "return obs, reward", "its space holds numbers"),
    ({**DICT, "step": "obs = {}"}, "return obs, reward", "observation['arm'] is missing"),
    (
        {**DICT, "step": "obs = {'arm': obs + [0, np.nan if self.t == 3 else 0]}"},
        "return obs, reward",
        "observation['arm'][1] is nan (episode 0, step 3)",
    ),
    (
        {"init": "self.observation_space = gym.spaces.Discrete(3)", "reset": "obs = 3"},
        "return obs, {}",
        "observation is 3, outside its space's 0..2",
    ),
    ({"step": "reward = None"}, "return obs, reward", "the reward is None, not a number"),
    ({"step": "reward = '1'"}, "return obs, reward", "the reward is '1', not a number"),
    ({"step": "reward = np.ones(2)"}, "return obs, reward", "not a number"),
    ({"step": "reward = np.inf"}, "return obs, reward", "the reward is inf"),
    ({"step": "done = None"}, "return obs, reward", "terminated is None"),
    ({"step": "info = None"}, "return obs, reward", "info is None"),
    (
        {"step": "1 / (self.t - 4)"},
        "1 /",
        "ZeroDivisionError: division by zero (episode 0, step 4)",
    ),
    ({"clock": "", "init": "self.t = 0"}, "def reset", "state behind (self.t not reset)"),
]
WARNED = [
    ({"step": "obs[0] = np.random.rand()"}, "np.random.rand", "global random"),
    ({"step": "reward = random.random()"}, "random.random", "global random"),
    ({"reset": "random.seed(seed)", "step": "reward = random.random()"}, "m.random", "global"),
    ({"step": "reward = np.random.default_rng().random()"}, "default_rng", "ignores its seed"),
    (
        {"init": "self.rng = np.random.default_rng(0)", "step": "reward = self.rng.random()"},
        "default_rng",
        "ignores its seed",
    ),
    (
        {"init": "self.pay = np.random.default_rng().random()", "step": "reward = self.pay"},
        "default_rng",
        "constructor's randomness",
    ),
    (
        {"init": "self.gold = 0", "step": "self.gold += 1; reward = self.gold"},
        "def reset",
        "state behind (self.gold not reset)",
    ),
]


def test_a_sound_env_is_measured_and_draws_no_comment(project):
    report = check_env(project.walk(step="reward = 0.5"))
    assert (report.warnings, report.fixes, report.obeys_seed) == ([], [], True)
    assert (report.random_return, report.mean_episode_length) == (2.5, 5)


@pytest.mark.parametrize("limit", [None, 50], ids=["bare", "wrapped"])
@pytest.mark.parametrize(("pieces", "line", "message"), FATAL, ids=[case[2] for case in FATAL])
@pytest.mark.slow
def test_a_fatal_fault_is_named_with_its_line(project, pieces, line, message, limit):
    project.walk(**pieces)
    with pytest.raises(InputError) as caught:
        check_env(project.request(max_episode_steps=limit))
    assert message in str(caught.value) and caught.value.remedy
    assert caught.value.place.endswith(project.line(line))


@pytest.mark.parametrize(("pieces", "line", "message"), WARNED, ids=[case[2] for case in WARNED])
@pytest.mark.slow
def test_an_env_that_cannot_repeat_is_a_warning(project, pieces, line, message):
    report = check_env(project.walk(**pieces))
    [warning] = report.warnings
    assert message in warning and f"{project.line(line)}:" in warning and not report.obeys_seed


def test_a_constant_seed_is_a_warning(project):
    [warning] = check_env(project.walk(reset="super().reset(seed=42)")).warnings
    assert "every episode is seeded with 42" in warning


def test_out_of_bounds_names_the_key_index_and_step(project):
    request = project.walk(**DICT, step="obs = {'arm': obs * np.float32([4, 1])}")
    [warning] = check_env(request).warnings
    assert "observation['arm'][0] is 12" in warning and "[-10, 10] (episode 0, step 3)" in warning


def test_float64_and_a_reused_array_are_put_right(project):
    request = project.walk(init="self.obs = np.zeros(2)", step="self.obs[:] = obs; obs = self.obs")
    report = check_env(request)
    assert report.warnings == [] and report.obeys_seed
    assert "float64" in report.fixes[0] and "reused" in report.fixes[1]


@pytest.mark.parametrize(
    "body",
    [
        "way = ['up', 'down'][way]; return way == 'up'",
        "return way == 'up' or way == 1",
        "return way in ('up', 1)",
        "return way == {'up': 1}['up']",
    ],
)
@pytest.mark.slow
def test_an_env_that_understands_numbers_may_also_speak_of_strings(project, body):
    request = project.walk(top=f"def move(way): {body}", step="reward = move(action)")
    assert check_env(request).warnings == []


def test_actions_that_change_nothing_are_a_warning(project):
    [warning] = check_env(project.walk(top=GAME, step="obs[1] = MOVES.get(action, 0)")).warnings
    assert "other actions changed no observation and no reward" in warning


def test_an_endless_episode_needs_a_time_limit(project, monkeypatch):
    for module in (play, behaviour):
        monkeypatch.setattr(module, "ENDLESS_STEPS", 10_000)
    monkeypatch.setattr(play, "_BUDGET_WITHOUT_AN_END_S", 60)
    with pytest.raises(InputError, match=r"(?s)did not end in 10,000 steps.*max_episode_steps"):
        check_env(project.walk(step="done = False"))
    assert check_env(project.request(max_episode_steps=9)).mean_episode_length == 9


@pytest.mark.slow
def test_a_slow_env_gets_a_bounded_check(project, monkeypatch):
    monkeypatch.setattr(play, "_BUDGET_WITHOUT_AN_END_S", 0.05)
    report = check_env(project.walk(step="time.sleep(0.02); done = False"))
    assert report.steps == 3 and report.random_return is None
    assert report.step_waits and report.step_cost_s >= 0.02
    assert "as many as the check had time for" in report.warnings[0]


@pytest.mark.parametrize("draw", ["self.np_random", "np.random"])
@pytest.mark.slow
def test_the_random_return_is_the_same_on_any_machine_or_is_left_out(project, monkeypatch, draw):
    request = project.walk(step=f"reward = {draw}.random() + action")

    def figures(step_s):
        ticks = itertools.count()
        clock = SimpleNamespace(
            perf_counter=lambda: next(ticks) * step_s, process_time=time.process_time
        )
        monkeypatch.setattr(play, "time", clock)
        report = check_env(request)
        return report.random_return, report.random_std, report.steps

    assert figures(1e-6) == figures(0.003) and figures(0.003)[0] == pytest.approx(5, abs=0.3)
    *slow, steps = figures(0.02)
    assert slow == [None, None] and steps <= 31


@pytest.mark.slow
def test_computing_is_told_from_waiting(project, monkeypatch):
    monkeypatch.setattr(play, "_BUDGET_S", 0.05)
    monkeypatch.setattr(play, "_BUDGET_FOR_A_BASELINE_S", 0.05)
    burn = "end = time.thread_time() + 0.002\n        while time.thread_time() < end: pass"
    report = check_env(project.walk(step=burn))
    assert not report.step_waits and 0.001 < report.step_cost_s < 0.004


@pytest.mark.parametrize("piece", ["init", "reset", "step"])
def test_a_hang_is_named(project, piece):
    with pytest.raises(InputError, match=r"did not return within 0\.2 s") as caught:
        check_env(project.walk(**{piece: "time.sleep(60)"}), timeout_s=0.2)
    assert caught.value.place.endswith(project.line("sleep"))


def test_a_misspelt_info_key_gets_a_suggestion(project):
    project.walk(step="info = {'score': 1}")
    [warning] = check_env(project.request(record_info=("score", "scroe"))).warnings
    assert "Did you mean score?" in warning


@pytest.mark.parametrize("step", ["", "1 / (self.t - 3)"])
def test_every_copy_of_a_lone_env_is_closed_before_the_next_is_made(project, step):
    log = project.folder / "log"
    note = f"open({str(log)!r}, 'a').write"
    with suppress(InputError):
        check_env(project.walk(init=f"{note}('(')", close=f"{note}(')')", step=step), alone=True)
    assert re.fullmatch(r"(\(\)){2,}", log.read_text())
