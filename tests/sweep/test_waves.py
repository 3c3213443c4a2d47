"""``seeds: auto``. Scripted trials stand in for training where the subject is the procedure."""

import io
import os
import sys

import numpy as np
import pytest

import rlsweep
from rlsweep import InputError, running
from rlsweep.planning.trials import evaluation_record
from rlsweep.results.records import Checkpoint, Manifest, Summary
from rlsweep.results.seeds import read_seeds
from rlsweep.results.store import Store
from rlsweep.spec.reading import read_experiment
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.session import Session, StoppedError

pytestmark = pytest.mark.slow

BASE = {"env": "CartPole-v1", "algorithm": "ppo", "steps": 1000, "seeds": "auto"}
GRID = BASE | {"sweep": {"params.num_epochs": [1, 198, 200]}}


class Script:
    """A trial scores its num_epochs, give or take 2. It stops the run after ``budget`` trials."""

    def __init__(self):
        self.trained, self.budget, self.backwards = [], np.inf, False

    def run(self, session, jobs):
        for job in reversed(jobs) if self.backwards else jobs:
            if len(self.trained) >= self.budget:
                raise StoppedError
            level, steps = job.settings.params.num_epochs, job.settings.steps
            score = np.random.default_rng([level, job.seed]).normal(level, 2)
            summary = Summary(
                env_steps=steps,
                final_return=score,
                auc=score,
                target_return=job.target_return,
                fingerprint=f"{level} {job.seed}",
            )
            manifest = Manifest(
                status="finished",
                summary=summary,
                steps=steps,
                checkpoint=Checkpoint(file="checkpoint", sha256="", env_steps=steps),
                workers=job.settings.workers,
                evaluation=evaluation_record(job.settings),
            )
            session.store.folder.write(f"trials/{job.trial}/checkpoint", b"")
            session.store.write_manifest(job.trial, manifest)
            self.trained.append(job.trial)


@pytest.fixture
def script(monkeypatch):
    found = Script()
    monkeypatch.setattr(Session, "run", lambda session, jobs: found.run(session, jobs))
    monkeypatch.setattr("rlsweep.report.page.write_report", lambda stored: "")
    monkeypatch.setattr(Plan, "checked", lambda plan: plan)
    return found


def test_losers_get_no_more_seeds_and_the_table_says_what_the_waves_did(script, tmp_path, capsys):
    table = rlsweep.run(GRID, out=tmp_path).table().set_index("params.num_epochs")
    (test,) = read_seeds(Store(tmp_path)).races
    assert table.loc[1, ["seeds", "verdict", "dropped_by"]].tolist() == [4, "worse", "final_return"]
    assert table.loc[200, "seeds"] == test.seeds > 4
    assert table[table["verdict"] != "worse"]["variant"].tolist() == test.left
    assert len(script.trained) == len(set(script.trained)) == table["seeds"].sum()
    said = capsys.readouterr().err
    assert "2 of 3 variants left" in said
    assert f"after {test.seeds} seeds" in said


def test_stopped_reordered_and_extended_it_ends_as_an_unbroken_run(script, tmp_path):
    whole = rlsweep.run(GRID, out=tmp_path / "whole").table()
    unbroken, script.trained, script.backwards = script.trained, [], True
    for script.budget, most in ((5, 30), (np.inf, 5), (17, 30), (np.inf, 30)):
        table = rlsweep.run(GRID, out=tmp_path / "cut", overrides={"seeds.max": most}).table()
        if script.budget == 5:
            assert table["verdict"].isna().all()
    assert sorted(script.trained) == sorted(unbroken)
    assert table.equals(whole)
    assert read_seeds(Store(tmp_path / "cut")) == read_seeds(Store(tmp_path / "whole"))


def test_fixed_seeds_afterwards_get_verdicts_of_their_own(script, tmp_path):
    rlsweep.run(GRID, out=tmp_path)
    table = rlsweep.run(GRID, out=tmp_path, overrides={"seeds": 2}).table()
    assert "dropped_by" not in table
    assert set(table["seeds"]) == {2}


def test_bit_identical_variants_run_one_wave_and_share_a_verdict(script, tmp_path):
    sweep = {"params.num_epochs": [198, 200], "workers": [0, 1]}
    table = rlsweep.run(BASE | {"sweep": sweep}, out=tmp_path).table()
    own, twins = (table[table["workers"] == workers] for workers in (0, 1))
    assert set(twins["seeds"]) == {4} and own["seeds"].min() > 4
    assert list(twins["verdict"]) == list(own["verdict"])


def test_lower_can_be_better(script, tmp_path):
    table = rlsweep.run(GRID | {"seeds": {"by": "-auc"}}, out=tmp_path).table()
    assert table.loc[0, ["params.num_epochs", "verdict"]].tolist() == [1, "best"]


def test_the_plan_gives_the_least_and_the_most_work(tmp_path):
    plan, _ = running.prepare(GRID, ["seeds={min: 5, max: 12}"], tmp_path)
    assert [len(p.variants[0].settings.seeds) for p in (plan, plan.at_most())] == [5, 12]
    assert plan.experiment.auto_seeds.waves == [5, 8, 12]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("seeds: {min: 1}", "seeds.min must be at least 2"),
        ("seeds: {min: 9, max: 5}", "above max"),
        ("seeds: {maximum: 9}", "Did you mean max?"),
        ("seeds: {margin: -1}", "at least 0"),
        ("seeds: {by: final_retrun}", "Did you mean final_return?"),
        ("seeds: {by: info.score}", "Add score to record_info"),
        ("seeds: {by: success_rate}\nevaluation: false", "needs evaluation"),
        ("groups: {a: {seeds: 3}}\nseeds: auto", "only at the top level"),
        ("groups: {a: {seeds: auto}}", "only at the top level"),
        ("sweep: {workers: [0, 1]}\nseeds: {max: 60k}", "the limit is 100,000"),
    ],
)
def test_bad_seeds_are_refused_with_their_line(tmp_path, line, words):
    (file := tmp_path / "e.yaml").write_text(f"env: CartPole-v1\nalgorithm: ppo\nsteps: 9\n{line}")
    with pytest.raises(InputError) as caught:
        read_experiment(file).variants()
    assert caught.value.place.endswith("e.yaml:4")
    assert words in str(caught.value)


def test_a_closed_pipe_does_not_stop_the_run(script, tmp_path, monkeypatch):
    reading, writing = os.pipe()
    os.close(reading)
    with io.TextIOWrapper(io.FileIO(writing, "w"), write_through=True) as closed:
        monkeypatch.setattr(sys, "stderr", closed)
        assert rlsweep.run(GRID, out=tmp_path).table().loc[0, "verdict"] == "best"


def test_raised_steps_show_the_longer_trials(script, tmp_path):
    for steps in 1000, 2000:
        results = rlsweep.run(GRID | {"steps": steps, "seeds": {"max": 2}}, out=tmp_path)
        assert results.trials["env_steps"].tolist() == [steps] * 6


def test_an_added_worker_count_gets_trials_of_its_own(script, tmp_path):
    rlsweep.run(BASE | {"seeds": 2, "sweep": {"workers": [0]}}, out=tmp_path)
    results = rlsweep.run(BASE | {"seeds": {"max": 2}, "sweep": {"workers": [0, 1]}}, out=tmp_path)
    assert results.trials["trial"].nunique() == len(script.trained) == 4
