import shutil

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from commands import rlsweep_command, write_experiment
from jobs import TOYS

import rlsweep
from rlsweep import InputError, running
from rlsweep.results.records import Summary
from rlsweep.results.search import read_search
from rlsweep.results.seeds import read_seeds
from rlsweep.results.store import Store
from rlsweep.spec.reading import read_experiment
from rlsweep.sweep.search.candidates import Candidate, by_promise, rose, sort_key, stoppable
from rlsweep.sweep.search.proposals import Proposals

pytestmark = pytest.mark.slow

BASE = "env: CartPole-v1\nalgorithm: ppo\nsteps: 9k\nsearch:\n  space:\n"
BASE += "    params.gamma: {uniform: [0.9, 1]}\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("    params.lr: {uniform: [1e-2, 1e-5]}", "Write [1e-05, 0.01]"),
        ("    params.lr: {log_uniform: [0, 1]}", "reaches zero"),
        ("    params.lr: {loguniform: [1, 2]}", "Did you mean log_uniform?"),
        ("    params.lr: 1", "needs one kind of range"),
        ("    params.lr: {uniform: [1]}", "two bounds"),
        ("    params.lr: {choice: []}", "choices that differ"),
        ("    params.learning_rate: {uniform: [1, 2]}", "Did you mean params.lr?"),
        ("    params.num_epochs: {uniform: [1, 10]}", "Use int"),
        ("    params.num_epochs: {int: [1.5, 10]}", "whole number"),
        ("    params.gae_lambda: {uniform: [2, 3]}", "at most 1"),
        ("    steps: {int: [1, 10]}", "cannot vary in a search"),
        ("    params.lr: {uniform: [1, 2]}\nsweep: {params.lr: [1]}", "searched here and swept"),
        ("  method: grid", "Choose from random, tpe"),
        ("  candidate: 4", "Did you mean candidates?"),
        ("  confirm: {seeds: [2, 50]}", "cannot confirm it"),
        ("  objective: final_return\nevaluation: false", "needs evaluation"),
        ("  objective: -info.illegal", "Add illegal to record_info"),
        ("  objective: succes_rate", "Did you mean success_rate?"),
        ("  confirm: {seeds: {by: auc}}", "set search.objective"),
        ("seeds: auto", "confirm: {seeds: auto}"),
        ("  candidates: 50k", "the limit is 100,000"),
    ],
)
def test_a_bad_search_is_refused_with_its_line(tmp_path, line, words):
    (file := tmp_path / "e.yaml").write_text(f"{BASE}{line}\n")
    with pytest.raises(InputError) as caught:
        running.prepare(file, None, tmp_path / "out")
    assert caught.value.place.endswith("e.yaml:7")
    assert words in str(caught.value)


def test_tpe_homes_in():
    space = {"params.gamma": {"uniform": [0, 1]}, "params.gae_lambda": {"uniform": [0, 1]}}
    proposals = Proposals(read_experiment({"search": {"space": space}}).search)
    gaps = []
    for first in range(0, 45, 9):
        gaps += [abs(proposals.ask()["params.gamma"] - 0.2) for _ in range(9)]
        for number in range(first, first + 9):
            proposals.tell(number, [-gaps[number]], finished=False)
    assert pd.Series(gaps[-18:]).median() < pd.Series(gaps[:9]).median() / 2


def test_a_seed_that_misses_the_target_counts_against_its_candidate():
    def key(*steps):
        return sort_key(
            [Summary(env_steps=100, steps_to_target=n, auc=0) for n in steps], "steps_to_target"
        )

    assert key(10, 20) > key(90, 90) > key(10, None) > key(None, None)


def test_any_column_can_be_the_objective_either_way_up():
    few, many = (Summary(final_info={"illegal": n}, auc=0) for n in (0, 12))
    assert sort_key([few], "-info.illegal") > sort_key([many], "-info.illegal")
    assert sort_key([few], "info.illegal") < sort_key([many], "info.illegal")
    assert sort_key([Summary(success_rate=0.5), Summary()], "success_rate")[0] == 0.25


def promising(objective, **figures):
    candidates = [
        Candidate(name, {}, rung_keys=[(score, 0)], score=score, train_return=training)
        for name, (score, training) in figures.items()
    ]
    return [candidate.name for candidate in by_promise(candidates, objective)]


def test_a_lucky_greedy_score_does_not_beat_a_candidate_that_is_learning():
    figures = {"idle": (100, -53), "learning": (40, -6), "wild": (-60, -20), "poor": (-80, -47)}
    assert promising("final_return", **figures) == ["learning", "idle", "wild", "poor"]
    assert promising("auc", **figures) == ["idle", "learning", "wild", "poor"]


def test_the_objective_decides_ties_and_when_a_training_return_is_missing():
    assert promising("final_return", a=(1, 9), b=(2, 8)) == ["b", "a"]
    assert promising("final_return", a=(2, 9), b=(3, None), c=(1, 0)) == ["b", "a", "c"]
    assert promising("final_return") == []


def test_a_training_curve_rises_only_beyond_its_noise():
    def episodes(returns):
        return [pd.DataFrame({"episode_return": returns, "env_index": 0})]

    noise = np.random.default_rng(0).normal(size=(200, 90))
    assert np.mean([rose(episodes(returns), tests=9) for returns in noise]) <= 0.01
    assert all(rose(episodes(returns + np.linspace(0, 4, 90)), tests=9) for returns in noise)


def test_short_episodes_that_end_first_are_no_rise():
    lengths = np.random.default_rng(0).geometric(0.05, (256, 20))
    ends, env = lengths.cumsum(axis=1), np.indices(lengths.shape)[0]
    columns = {"end": ends, "episode_return": lengths, "env_index": env}
    episodes = pd.DataFrame({k: v[ends < 40] for k, v in columns.items()}).sort_values("end")
    assert rose([episodes.assign(env_index=0)]) and not rose([episodes])


def test_a_candidate_that_ties_or_has_not_begun_to_learn_is_not_stopped():
    def candidate(score, updated=True):
        return Candidate("", {}, rung_keys=[(score, 0)], updated=updated)

    worse, tied, waiting = candidate(1), candidate(9), candidate(1, updated=False)
    assert stoppable([worse, tied, waiting], kept=[candidate(9), candidate(9)]) == [worse]


@pytest.mark.parametrize(
    "learning",
    [
        {"algorithm": "ppo", "params": {"steps_per_round": 60, "num_epochs": 1, "hiddens": [4]}},
        {"algorithm": "dqn", "params": {"learning_starts": 300, "hiddens": [4]}},
    ],
)
def test_no_candidate_is_stopped_while_scores_are_chance(tmp_path, monkeypatch, learning):
    monkeypatch.setattr("rlsweep.report.page.write_report", lambda stored: "")
    space = {"params.lr": {"log_uniform": [1e-8, 1e-7]}}
    experiment = {
        **{"env": "CartPole-v1", "steps": 540, "seeds": 1, "num_envs": 2, **learning},
        "evaluation": {"episodes": 1, "final_episodes": 2},
        "search": {"candidates": 3, "space": space, "confirm": {"top": 1, "seeds": 1}},
    }
    rlsweep.run(experiment, out=tmp_path, in_process=True)
    assert [c.status for c in read_search(Store(tmp_path)).candidates] == ["finished"] * 3


class Levers(gym.Env):
    """One of eight pays."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), float(action == 5), True, False, {}


def test_candidates_that_learn_nothing_are_stopped_once_another_has(tmp_path, monkeypatch):
    monkeypatch.setattr("rlsweep.report.page.write_report", lambda stored: "")
    space = {"params.lr": {"choice": [1e-8, 0.1]}, "params.gamma": {"uniform": [0.9, 0.99]}}
    experiment = {
        **{"env": Levers, "algorithm": "ppo", "steps": 1152, "seeds": 1, "num_envs": 4},
        "params": {"steps_per_round": 32, "minibatch_size": 32, "num_epochs": 2, "hiddens": [4]},
        "evaluation": {"episodes": 1, "final_episodes": 10, "greedy": False},
        "search": {"candidates": 6, "space": space, "confirm": {"top": 1, "seeds": 1}},
    }
    rlsweep.run(experiment, out=tmp_path, in_process=True)
    ended = {(c.settings["params.lr"], c.status) for c in read_search(Store(tmp_path)).candidates}
    assert ended >= {(1e-8, "pruned"), (0.1, "finished")} and (1e-8, "finished") not in ended


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    shutil.copy(TOYS, folder)
    (folder / "note.txt").write_text("A file beside the experiment, which best.yaml must find too.")
    (folder / "noted.py").write_text(
        "import pathlib, toys\ndef make(notes):\n    pathlib.Path(notes[1]).read_text()\n"
        "    return toys.Drift()\n"
    )
    space = {
        "params.lr": {"log_uniform": [1e-4, 1e-1]},
        "params.minibatch_size": {"choice": [25, 50, 9999]},
        "params.vf_loss_coeff": {"choice": [0.5, 1, 1e38]},
    }
    confirm = {"top": 2, "seeds": 2}
    file = write_experiment(
        folder / "e.yaml",
        **{"env": "noted:make", "algorithm": "ppo", "steps": 900, "seeds": 2, "num_envs": 2},
        env_config={"notes": {1: "note.txt"}},
        params={"steps_per_round": 100, "num_epochs": 2},
        evaluation={"episodes": 1, "final_episodes": 4},
        # Nothing learns this env so soon.
        search={"candidates": 11, "space": space, "confirm": confirm, "wait_for_signal": False},
    )
    file.write_text(file.read_text().replace('"1":', "1:"))  # JSON has no such key.
    return file, rlsweep.run(file, out=folder / "out", in_process=True)


def test_candidates_are_stopped_together_and_confirmed_on_fresh_seeds(searched):
    _, results = searched
    search, trials = read_search(Store(results.path)), results.trials
    assert {c.status for c in search.candidates} == {"finished", "pruned", "invalid", "failed"}
    for candidate in search.candidates:
        rows = trials[trials["variant"] == candidate.variant]
        if candidate.status in ("finished", "pruned"):
            assert set(rows["status"]) == {candidate.status}
            assert set(rows["env_steps"]) == {candidate.env_steps}
            assert candidate.score == pytest.approx(rows["final_return"].mean())
    confirmed = trials[trials["variant"].isin([f.variant for f in search.finalists])]
    assert len(confirmed) == 6 and "baseline" in set(confirmed["variant"])
    assert not set(confirmed["seed"]) & set(trials.drop(confirmed.index)["seed"])
    means = confirmed.groupby("variant")["final_return"].mean()
    assert search.winner == means.idxmax()


def test_best_yaml_reproduces_the_confirmed_result(searched, tmp_path):
    _, results = searched
    again = rlsweep.run(f"{results.path}/best.yaml", out=tmp_path, in_process=True).trials
    winner = results.trials[results.trials["variant"] == read_search(Store(results.path)).winner]
    for column in ("seed", "fingerprint", "final_return"):
        assert list(again[column]) == list(winner[column])


def test_finalists_can_be_confirmed_in_waves(searched, tmp_path):
    file, results = searched
    shutil.copytree(results.path, tmp_path / "out")
    overrides = {"search.confirm.seeds": {"min": 2, "max": 3}}
    again = rlsweep.run(file, out=tmp_path / "out", overrides=overrides, in_process=True)
    (test,) = read_seeds(Store(again.path)).races
    assert (test.seeds, test.left[0]) == (3, read_search(Store(again.path)).winner)
    assert set(results.trials["trial"]) < set(again.trials["trial"])
    assert read_experiment(tmp_path / "out" / "best.yaml").base.data["seeds"] == [1000, 1001, 1002]


@pytest.mark.ray
def test_a_search_that_is_cut_short_and_extended_is_the_same_search(searched, tmp_path):
    """A shorter search, less one trial, stands for a kill; Ray then finishes it."""
    file, results = searched
    rlsweep.run(
        file,
        out=tmp_path,
        overrides={"search.candidates": 5, "search.confirm.top": 1},
        in_process=True,
    )
    lost = rlsweep.load(tmp_path).trials.query("status == 'finished'")["trial"].iloc[0]
    shutil.rmtree(tmp_path / "trials" / lost)
    rlsweep_command("run", file, "--out", tmp_path, "--max-concurrent", "1")
    assert read_search(Store(tmp_path)) == read_search(Store(results.path))
