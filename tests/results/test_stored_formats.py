"""What a release stored opens, whole, in every later one. Never regenerate these folders."""

import shutil
from pathlib import Path

import pytest

import rlsweep
from rlsweep import api
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.seeds import Stream
from rlsweep.evaluation.scoring import score
from rlsweep.planning.trials import trials_of
from rlsweep.results.records import FORMAT_VERSION
from rlsweep.sweep.missing import standings

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def folder(request, tmp_path):
    return shutil.copytree(DATA / f"format-{request.param}", tmp_path / "results")


def test_every_record_opens(folder):
    results = rlsweep.load(folder)
    trials = results.trials.set_index("trial")
    assert list(trials["status"]) == ["finished"] * 4
    assert results.episodes.groupby("trial").size().to_dict() == trials["episodes"].to_dict()
    assert (
        results.iterations.groupby("trial")["env_steps"].max().to_dict()
        == trials["env_steps"].to_dict()
    )
    final = results.evaluations.query("kind == 'final'").groupby("trial")["episode_return"].mean()
    assert final.to_dict() == pytest.approx(trials["final_return"].to_dict())
    assert set(results.table()["variant"]) == {"ppo", "dqn"}
    assert Path(results.report()).exists()


def test_its_trials_are_still_recognised_and_its_policies_score_as_recorded(folder):
    plan, store = api.prepare(folder / "experiment.yaml", None, folder)
    found = standings(store, trials_of(plan.variants))
    assert [standing.state for standing in found] == ["kept"] * 4
    for standing in found:
        trial = standing.trial
        slot = SeededEnv(plan.resolved(trial.planned), trial.seed, Stream.FINAL, 0)
        rows = score(rlsweep.load_policy(folder, trial.id, "last"), slot, range(3))
        slot.close()
        mean = sum(row["episode_return"] for row in rows) / 3
        assert mean == pytest.approx(standing.manifest.summary.final_return)
