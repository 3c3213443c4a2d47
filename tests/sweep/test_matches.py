"""Whole runs of games: ratings, the choice of a policy, and the games after training."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from jobs import Trainer, make_job
from onnxruntime import InferenceSession

import rlsweep
from rlsweep import running
from rlsweep.errors import InputError
from rlsweep.networks.policy_file import read_policy, write_policy
from rlsweep.results import matches
from rlsweep.results.frames import StoredSweep
from rlsweep.results.store import Store
from rlsweep.sweep.evaluate import evaluate_all
from rlsweep.sweep.options import RunOptions
from rlsweep.sweep.progress import Display
from rlsweep.sweep.rescoring import Rescoring
from rlsweep.sweep.run import run_sweep

pytestmark = pytest.mark.slow
DATA = Path(__file__).parents[1] / "data"
GAMES = DATA / "known_games.py"
BASE = {
    "env": f"{GAMES}:Race",
    "env_config": {"goal": 9},
    "algorithm": "ppo",
    "steps": 120,
    "seeds": 2,
    "num_envs": 2,
    "params": {"steps_per_round": 40, "minibatch_size": 40, "hiddens": [16]},
    "evaluation": {"every": 40, "episodes": 4, "final_episodes": 16},
}
TWO = {"params.gamma": [0.9, 0.99]}


def ran(folder, **settings):
    plan = running.prepare(BASE | settings, {}, folder, in_process=True)[0]
    outcome = run_sweep(plan, Store(folder), RunOptions(in_process=True), Display())
    assert not outcome.failed and not outcome.unscored
    return StoredSweep.open(Store(folder))


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.*")}


def pairings(stored):
    games = stored.matches.dropna(subset="opponent_trial")
    return games.groupby(["trial", "opponent_trial"]).size()


def test_every_trial_plays_every_other_and_only_what_is_missing(tmp_path):
    stored = ran(tmp_path, sweep=TWO)
    assert list(pairings(stored)) == [4] * 12
    trials = stored.trials.set_index("trial")
    games = stored.matches.dropna(subset="opponent_trial").groupby("trial")
    assert trials["match_return"].to_dict() == games["episode_return"].mean().to_dict()
    assert trials[["train_return", "auc"]].isna().all(axis=None)
    before = files(tmp_path / "scores") | files(tmp_path / "trials")

    more = {"baselines": {"perfect": f"{GAMES}:perfect"}, "test": {"episodes": 6}}
    stored = ran(tmp_path, sweep={"params.gamma": [0.9, 0.99, 0.8]}, **more)
    assert before.items() <= (files(tmp_path / "scores") | files(tmp_path / "trials")).items()
    assert len(pairings(stored)) == 30
    games = stored.matches.query("opponent == 'perfect'")
    assert set(games.query("side == 'second'")["outcome"]) == {"loss"}
    # Both players are deterministic, so each set is one game from each side.
    counts = games.groupby(["split", "repeated"]).size() / 6
    assert list(counts) == [2, 4, 2, 14]
    assert not stored.matches.query("opponent == 'random'")["repeated"].any()
    assert set(stored.scores["baseline"].dropna()) == {"perfect", "random"}

    part = rlsweep.load(tmp_path).where(gamma=0.8).trials
    whole = stored.trials[stored.trials["trial"].isin(part["trial"])]
    assert list(part["match_return"]) == list(whole["match_return"])


def test_evaluate_lets_the_trials_play_each_other_anew(tmp_path):
    stored = ran(tmp_path, sweep=TWO, baselines={"perfect": f"{GAMES}:perfect"})
    rescored, _ = evaluate_all(Rescoring(stored.store, [], False, 24, 0), "best")
    assert list(pairings(rescored)) == [6] * 12 and rescored.ranked_by == "match_return"
    assert len(rescored.matches.query("opponent == 'perfect'")) == 4 * 24
    figures = rescored.trials[["match_return", "return.first", "random_return.first"]]
    assert figures.notna().all(axis=None)


def test_a_large_sweep_meets_one_panel_that_has_every_variant(tmp_path, monkeypatch):
    monkeypatch.setattr(matches, "PANEL_SIZE", 2)
    stored = ran(tmp_path, sweep=TWO, seeds=3)
    games = stored.matches.dropna(subset="opponent_trial")
    assert games["opponent"].nunique() == games["opponent_trial"].nunique() == 2
    assert len(pairings(stored)) == 6 * 2 - 2


def test_one_policy_for_both_seats_can_play_one_for_each(tmp_path):
    assert list(pairings(ran(tmp_path, seeds=1, sweep={"roles": ["shared", "separate"]}))) == [4, 4]


def test_three_sides_each_learn_to_beat_random_play(tmp_path):
    params = BASE["params"] | {"lr": 0.02}
    settings = {"env": f"{GAMES}:Highest", "env_config": {}, "seeds": 1, "params": params}
    stored = ran(tmp_path, **settings, steps=600, evaluation={"final_episodes": 150})
    [trial] = stored.trials.to_dict("records")
    for side in "abc":
        assert trial[f"return.{side}"] > 1.2 > 0.6 > abs(trial[f"random_return.{side}"])
    assert trial["rating"] > 200


def test_cooperating_roles_are_set_beside_random_play(tmp_path):
    env = {"env": f"{DATA}/small_games.py:Quiz", "env_config": {}}
    stored = ran(tmp_path, **env, seeds=1, sweep=TWO)
    summary = next(iter(stored.manifests.values())).summary
    assert summary.returns.keys() == summary.random_returns.keys() == {"namer", "pointer"}
    assert summary.returns["namer"] == pytest.approx(summary.final_return)
    assert summary.auc is not None and summary.rating is None and stored.matches.empty


@pytest.mark.parametrize(
    ("game", "settings", "greedy"),
    [
        ("Race", {}, True),
        ("Kuhn", {}, False),
        ("Race", {"evaluation": False}, True),
        ("Kuhn", {"evaluation": False}, False),
        ("Kuhn", {"evaluation": {"greedy": True, "final_episodes": 4}}, True),
        ("Kuhn", {"algorithm": "dqn", "params": {"hiddens": [8]}}, True),
    ],
)
def test_a_policy_samples_where_the_game_hides_something(tmp_path, game, settings, greedy):
    ran(tmp_path, env=f"{GAMES}:{game}", env_config={}, seeds=1, **settings)
    for checkpoint in ("best", "last"):
        assert rlsweep.load_policy(tmp_path, checkpoint=checkpoint).greedy is greedy


def test_a_mixed_strategy_stays_mixed_when_saved_exported_or_trained_further(tmp_path):
    kuhn = {"env": f"{GAMES}:Kuhn", "env_config": {}, "seeds": 1}
    ran(tmp_path / "first", **kuhn)
    saved = rlsweep.load_policy(tmp_path / "first").save(tmp_path / "kuhn.zip")
    ran(tmp_path / "second", start_from=str(saved), **kuhn)
    for source in (saved, tmp_path / "second"):
        assert set(rlsweep.load_policy(source)(np.zeros(100, int))) == {0, 1}
    model = InferenceSession(rlsweep.load(tmp_path / "second").export(tmp_path / "kuhn.onnx"))
    [actions] = model.run(None, {model.get_inputs()[0].name: np.zeros(100, int)})
    assert set(actions) == {0, 1}


def naming(data, number):
    """A policy file for Highest that always names this number."""
    policy = read_policy(data)
    *hidden, last = policy.network.layers
    bias = 50.0 * (pd.RangeIndex(5) == number).astype("float32")
    layers = (*hidden, replace(last, weight=0 * last.weight, bias=bias))
    return write_policy(replace(policy, network=replace(policy.network, layers=layers)))


@pytest.mark.parametrize(
    ("numbers", "best"), [((1, 4, 3), 200), ((1, 3, 4), 300), ((4, 4, 4), 300)]
)
def test_an_earlier_policy_is_best_only_if_it_beats_the_last(tmp_path, numbers, best):
    settings = BASE | {"env": f"{GAMES}:Highest", "env_config": {"sides": [["a"], ["b"]]}}
    settings["evaluation"] = {"episodes": 40, "final_episodes": 16}
    trainer = Trainer(in_process=True)
    run = trainer.open(make_job(tmp_path, settings))
    policies = [naming(run._policy_file(), number) for number in numbers]
    for steps, data in zip((100, 200), policies, strict=False):
        run._evaluator.periodic(data, steps)
    _, figures = run._evaluator.final(policies[-1], 300)
    trainer.close()
    assert figures["best_env_steps"] == best
    rated = [rating for _, rating, _ in run._totals.ratings]
    assert len(set(numbers)) == 1 or list(pd.Series(rated).rank()) == list(
        pd.Series(numbers).rank()
    )


def test_auto_seeds_drop_the_variant_that_loses_its_matches(tmp_path):
    settings = {"env": f"{GAMES}:Highest", "env_config": {"sides": [["a"], ["b"]]}, "steps": 400}
    settings |= {"evaluation": {"episodes": 2, "final_episodes": 80}, "seeds": {"min": 3, "max": 5}}
    stored = ran(tmp_path, **settings, sweep={"params.lr": [1e-6, 0.02]})
    [test] = stored.auto_seeds.races
    assert (test.by, test.ending, test.left) == ("match_return", "winner", ["lr=0.02"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": {"space": {"params.lr": {"choice": [0.1, 0.01]}}}}, "Use a grid"),
        ({"sweep": TWO, "seeds": {"max": 3, "by": "auc"}}, "compete, so auc says nothing"),
    ],
)
def test_nothing_is_chosen_by_a_figure_that_misleads(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        ran(tmp_path, **settings)


def test_a_search_may_aim_at_beating_random_play(tmp_path):
    search = {"space": {"params.lr": {"choice": [0.1, 0.01]}}, "objective": "final_return"}
    search |= {"candidates": 2, "confirm": {"top": 1, "seeds": 2}}
    stored = ran(tmp_path, search=search, seeds=1)
    assert stored.search.winner and len(pairings(stored)) == 12
