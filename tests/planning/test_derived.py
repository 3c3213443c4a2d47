"""Defaults that follow from the task, ``algorithm: auto``, and what a folder keeps of both."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from rlsweep import running
from rlsweep.algorithms.base import Derived
from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.analysis.caveats import caveats
from rlsweep.analysis.remedies import nothing_learned
from rlsweep.analysis.table import Table
from rlsweep.envs.loading.random_play import random_play
from rlsweep.errors import InputError
from rlsweep.planning.trials import trials_of
from rlsweep.results.frames import StoredSweep
from rlsweep.sweep.index import Index
from rlsweep.sweep.options import RunOptions, defaults_notes
from rlsweep.sweep.preview import plan_notes
from rlsweep.sweep.progress import Display
from rlsweep.sweep.run import run_sweep

PENDULUM = {"env": "Pendulum-v1", "algorithm": "auto"}


def by_budget(task):
    return {
        "params.num_epochs": Derived(task.steps // 1000, "of the budget"),
        "params.gamma": Derived(1 - 1 / task.random_play().episode_length, "of the episodes"),
    }


@pytest.fixture
def planned(tmp_path, monkeypatch):
    def planned(derive=by_budget, out="out", **settings):
        monkeypatch.setitem(ALGORITHMS, "ppo", replace(ALGORITHMS["ppo"], derive=derive))
        file = {"env": "MountainCar-v0", "algorithm": "ppo", "steps": 4000} | settings
        plan, store = running.prepare(file, None, tmp_path / out)
        Index(store, plan, None).write(trials_of(plan.variants))
        return plan

    return planned


def epochs(plan):
    return [variant.settings.params.num_epochs for variant in plan.variants]


def test_plan_gives_each_derived_value_its_reason_and_the_users_own_wins(planned):
    plan = planned(params={"num_epochs": 7})
    assert epochs(plan) == [7]
    notes = plan_notes(plan)
    assert "  params.gamma: 0.995, since of the episodes." in notes
    assert not any("num_epochs" in note for note in notes)


def test_raising_steps_keeps_the_trials_and_says_what_a_new_folder_would_get(planned):
    first, raised = planned(), planned(steps=9000)
    assert first.variants[0].identity == raised.variants[0].identity
    assert not defaults_notes(first)
    assert "params.num_epochs 4 (today 9)" in defaults_notes(raised)[0]
    assert epochs(planned(steps=9000, out="new")) == [9]


def test_a_short_trial_run_does_not_set_the_real_run_s_defaults(planned):
    budgets = 4000, 16_000, 17_000, 4000
    assert [epochs(planned(steps=steps)) for steps in budgets] == [[4], [4], [17], [4]]


def test_later_rules_change_nothing_in_a_folder(planned):
    first = planned()
    later = planned(lambda task: {"params.lr": Derived(0.5, "of a new rule")})
    assert first.variants[0].settings == later.variants[0].settings
    assert "(today 0.5)" in defaults_notes(later)[0]


def test_each_swept_budget_and_env_gets_its_own(planned):
    assert epochs(planned(sweep={"steps": [4000, 6000]})) == [4, 6]
    assert epochs(planned(sweep={"steps": [4000, 6000, 8000]})) == [4, 6, 8]
    plan = planned(sweep={"max_episode_steps": [10, 100]})
    assert [variant.settings.params.gamma for variant in plan.variants] == [0.9, 0.99]


def test_a_candidate_has_what_was_derived_for_the_baseline(planned):
    plan = planned(search={"space": {"params.lr": {"log_uniform": [1e-4, 1e-2]}}})
    params = plan.candidate("one", {"params.lr": 2e-3}).settings.params
    assert (params.lr, params.num_epochs) == (2e-3, 4)


def test_a_folder_cannot_derive_code_to_run(planned):
    plan = planned(lambda task: {"imports": Derived(["evil"], "a stranger says so")})
    assert plan.variants[0].settings.imports == ()


def test_random_play_shows_sparse_rewards_and_how_episodes_end(planned):
    def play(env):
        plan = planned(env=env)
        return random_play(plan.resolved(plan.variants[0]), 400, None)

    car, pole, pendulum = map(play, ("MountainCar-v0", "CartPole-v1", "Pendulum-v1"))
    assert (car.steps, car.episodes, car.episode_length, car.terminated) == (400, 2, 200, 0)
    assert (car.reward_mean, car.reward_density) == (-1, 0)
    assert pole.terminated == pole.episodes > 10
    assert pendulum.reward_density > 0.9
    assert play("CartPole-v1") == pole


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"algorithm": None}, "dqn"),
        ({"algorithm": None, "steps": "2M"}, "ppo"),
        ({"algorithm": None, "steps": "2M", "params": {"double_q": False}}, "dqn"),
        (PENDULUM, "sac"),
        (PENDULUM | {"steps": "2M"}, "ppo"),
        (PENDULUM | {"engine": "stock"}, "ppo"),
        (PENDULUM | {"params": {"num_epochs": 3}}, "ppo"),
        (PENDULUM | {"params": {"policy_delay": 3}}, "td3"),
        (PENDULUM | {"steps": "2M", "params": {"n_step": 2}}, "sac"),
        (PENDULUM | {"search": {"space": {"params.clip_param": {"uniform": [0.1, 0.3]}}}}, "ppo"),
    ],
)
def test_auto_follows_the_actions_the_budget_and_the_users_keys(planned, settings, expected):
    plan = planned(**settings)
    assert plan.variants[0].name == plan.variants[0].settings.algorithm == expected
    assert any(note.startswith(f"  algorithm: {expected}, since") for note in plan_notes(plan))


def test_a_folder_keeps_the_choice_while_it_fits_the_settings(planned):
    planned(**PENDULUM, steps="50k")
    raised = planned(**PENDULUM, steps="200k")
    assert raised.variants[0].settings.algorithm == "sac"
    assert "algorithm sac (today ppo)" in defaults_notes(raised)[0]
    assert planned(**PENDULUM, params={"num_epochs": 3}).variants[0].settings.algorithm == "ppo"


def test_auto_can_be_swept_beside_its_own_choice(planned):
    plan = planned(steps="200k", sweep={"algorithm": ["auto", "ppo"]})
    assert [variant.name for variant in plan.variants] == ["algorithm=auto", "algorithm=ppo"]


def test_keys_of_an_algorithm_that_cannot_take_the_actions_are_explained(planned):
    with pytest.raises(InputError, match="SAC needs Box actions"):
        planned(algorithm=None, params={"initial_temperature": 1})


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_an_older_folder_derives_nothing(planned, tmp_path, name):
    shutil.copytree(Path(__file__).parents[1] / "data" / name, tmp_path / "out")
    for _ in range(2):  # The second reads the index that the first wrote.
        plan = planned()
        assert epochs(plan) == [10]
        assert "params.num_epochs 10 (today 4)" in defaults_notes(plan)[0]


def test_the_table_names_the_choice_and_a_later_stage_inherits_it(planned, tmp_path):
    file = {"env": "CliffWalking-v1", "steps": 64, "seeds": 1, "evaluation": False}
    plan, store = running.prepare(file | {"params": {"n_step": 1}}, None, tmp_path / "first")
    run_sweep(plan, store, RunOptions(in_process=True), Display())
    table = Table.of(StoredSweep.open(store))
    assert table.results[0].settings["params.normalize_observations"] is False
    assert "normalize_observations" not in " ".join(nothing_learned(table.results[0]))
    said = [finding.text for finding in caveats(table)]
    assert any(text.startswith("`algorithm: auto` chose DQN, since") for text in said)
    later = planned(**file | {"steps": "2M"}, algorithm=None, start_from=str(tmp_path / "first"))
    assert later.variants[0].settings.algorithm == "dqn"


def test_a_default_that_the_stock_engine_lacks_does_not_split_a_sweep_over_engines(planned):
    groups = {"theirs": {"rllib": {"use_kl_loss": True}}, "plain": {}}
    plan = planned(lambda task: {"params.target_kl": Derived(0.1, "of a rule")}, groups=groups)
    found = [(variant.engine, variant.settings.params.target_kl) for variant in plan.variants]
    assert found == [("stock", None)] * 2


@pytest.mark.parametrize(
    "settings",
    [
        PENDULUM | {"sweep": {"engine": ["fast", "stock"]}},
        {"env": "CartPole-v1", "algorithm": None, "sweep": {"vectorize": [False, True]}},
    ],
)
def test_a_rerun_chooses_each_variant_s_algorithm_as_the_first_run_did(planned, settings):
    first, again = ([v.settings.algorithm for v in planned(**settings).variants] for _ in range(2))
    assert first == again and len(set(first)) == 2


def test_a_later_stage_keeps_the_discount_and_can_still_adapt(tmp_path):
    file = {"env": "Pendulum-v1", "algorithm": "ppo", "steps": 64, "seeds": 1, "evaluation": False}
    plan, store = running.prepare(file | {"params": {"gamma": 0.9}}, None, tmp_path / "first")
    run_sweep(plan, store, RunOptions(in_process=True), Display())
    later, _ = running.prepare(
        file | {"start_from": str(tmp_path / "first")}, None, tmp_path / "later"
    )
    params = later.variants[0].settings.params
    assert (params.gamma, params.lr) == (0.9, 5e-4)


@pytest.mark.parametrize("written", [{}, {"gamma": 0.9, "gae_lambda": 0.9}])
def test_the_table_says_when_compared_envs_got_other_defaults(tmp_path, written):
    file = {"env": "Pendulum-v1", "algorithm": "ppo", "steps": 64, "seeds": 1, "evaluation": False}
    file |= {"params": written, "sweep": {"max_episode_steps": [20, 600]}}
    plan, store = running.prepare(file, None, tmp_path)
    run_sweep(plan, store, RunOptions(in_process=True), Display())
    said = " ".join(finding.text for finding in caveats(Table.of(StoredSweep.open(store))))
    assert ("also differ in params.gae_lambda and params.gamma" in said) == (not written)
