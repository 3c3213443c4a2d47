"""A search stored in format 1, which is replayed from its record and trains nothing."""

import shutil
from pathlib import Path

import optuna
import pytest

import rlsweep
from rlsweep import RlsweepError
from rlsweep.api import stored_policy
from rlsweep.results.search import read_search
from rlsweep.results.store import Store
from rlsweep.running import prepare
from rlsweep.spec.reading import read_experiment
from rlsweep.sweep.session import Session

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "data" / "format-1-search"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("rlsweep.report.page.write_report", lambda stored: "")
    return shutil.copytree(STORED, tmp_path / "search")


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that were asked for. Each seems to end well, but its result never shows."""
    asked = []
    monkeypatch.setattr(Session, "run", lambda self, given: asked.extend(given))
    return asked


def rerun(folder, **overrides):
    return rlsweep.run(folder / "experiment.yaml", out=folder, overrides=overrides)


def test_it_keeps_its_candidates_whatever_optuna_would_propose(folder, jobs, monkeypatch):
    before, trials = read_search(Store(folder)), rlsweep.load(folder).trials
    another_version = optuna.samplers.RandomSampler(seed=1)
    monkeypatch.setattr(optuna.samplers, "TPESampler", lambda **_: another_version)
    for _ in range(2):
        again = rerun(folder).trials
        assert jobs == []
        assert list(again["trial"]) == list(trials["trial"])
        assert read_search(Store(folder)).candidates == before.candidates


def test_stops_before_anything_had_learned_are_pointed_out(folder, jobs, capsys):
    rerun(folder)
    # The first rung is at 22 steps, but a round takes 64.
    assert "stopped at 64 steps, before the training return" in capsys.readouterr().err
    assert read_search(Store(folder)).blind_stops == [22, 64]


def test_a_result_that_does_not_show_yet_settles_nothing(folder, jobs):
    trial = rlsweep.load(folder).trials.query("variant == 'candidate-05'")["trial"].item()
    manifest = folder / "trials" / trial / "manifest.json"
    hidden = manifest.rename(folder / "hidden.json")
    with pytest.raises(RlsweepError, match="could not be read back"):
        rerun(folder)
    assert not manifest.exists()
    assert {c.status for c in read_search(Store(folder)).candidates} == {"running"}
    hidden.rename(manifest)
    jobs.clear()
    assert len(rerun(folder).trials) == 14
    assert jobs == []


def test_the_baseline_can_win(folder, jobs):
    store = Store(folder)
    baseline = rlsweep.load(folder).trials.query("variant == 'baseline'")["trial"].tolist()
    for trial in baseline:
        manifest = store.manifest(trial)
        summary = manifest.summary.model_copy(update={"final_return": 400.0})
        text = manifest.model_copy(update={"summary": summary}).model_dump_json()
        (folder / "trials" / trial / "manifest.json").write_text(text)
    rerun(folder)
    assert read_search(store).winner == "baseline"
    assert stored_policy(store, None, "best")[0] in baseline
    (best,) = read_experiment(folder / "best.yaml").variants()
    (own,) = prepare(folder / "experiment.yaml", None, folder)[0].variants
    assert best.settings.params == own.settings.params


def test_its_best_yaml_is_replaced_unless_it_was_edited(folder, jobs):
    best, stored = folder / "best.yaml", (STORED / "best.yaml").read_text()
    rerun(folder)
    assert "rlsweep replaces this file" in best.read_text()
    for ours in stored, best.read_text():
        for edited in ours.replace("steps: 192", "steps: 1M"), f"{ours}# Mine\n":
            best.write_text(edited)
            rerun(folder)
            assert best.read_text() == edited
    names = {path.name for path in folder.glob("best*")}
    assert names == {"best.yaml", "best-2.yaml", "best-old.yaml"}
