"""Which stored trial each trial of an edited experiment gets."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from pydantic import Field, create_model

from rlsweep import api
from rlsweep.planning.identity import evaluation_record, training_record
from rlsweep.planning.trials import digest, trials_of
from rlsweep.results.records import Summary
from rlsweep.results.versions import open_sweeps
from rlsweep.results.writer import TrialWriter
from rlsweep.sweep.index import Index
from rlsweep.sweep.options import RunOptions
from rlsweep.sweep.progress import Display
from rlsweep.sweep.trial_runner import TrialRunner

FORMAT_1 = Path(__file__).parents[1] / "data/format-1"
BASE = {"env": "CartPole-v1", "algorithm": "ppo", "seeds": 1}


def run(folder, *, stop_at=None, **settings):
    """With a stand-in for training. Returns each variant's id, and the steps that were trained."""
    plan, store = api.prepare(BASE | settings, None, folder)
    trained = {}

    def train(jobs):
        for job in jobs:
            writer, steps = TrialWriter(store, job.trial), stop_at or job.stop_at
            trained[job.variant] = steps - writer.manifest.summary.env_steps
            writer.commit(
                checkpoint=(steps, [b"state"]),
                status="interrupted" if stop_at else "finished",
                steps=job.settings.steps,
                summary=Summary(env_steps=steps, target_return=job.target_return),
                evaluation=evaluation_record(job.settings),
            )

    index, session = Index(store, plan, None), SimpleNamespace(run=train)
    runner = TrialRunner(store, plan, RunOptions(), index, session, Display())
    return {t.planned.name: t.id for t in runner.complete(trials_of(plan.variants))}, trained


@pytest.mark.parametrize("later", [[2048, 4096], [4096, 2048]])
def test_another_value_of_steps_takes_nothing_from_the_first(tmp_path, later):
    before, _ = run(tmp_path / "a", sweep={"steps": [2048]})
    after, trained = run(tmp_path / "a", sweep={"steps": later})
    assert trained == {"steps=4096": 4096}
    assert before.items() < after.items()
    assert run(tmp_path / "b", sweep={"steps": later})[0] == after


def test_twins_come_and_go_and_are_renamed_without_retraining(tmp_path):
    first, _ = run(tmp_path, steps=2048, groups={"b": {}})
    both, trained = run(tmp_path, steps=2048, groups={"a": {}, "b": {}})
    assert (list(trained), both["b"]) == (["a"], first["b"])
    assert run(tmp_path, steps=2048, groups={"a": {}}) == ({"a": both["a"]}, {})
    renamed, trained = run(tmp_path, steps=2048, groups={"c": {}, "d": {}})
    assert (set(renamed.values()), trained) == (set(both.values()), {})


def test_twins_of_format_1_keep_their_ids(tmp_path):
    settings = {"sweep": {"steps": [2048, 4096]}}
    ids, _ = run(tmp_path, **settings)
    index = json.loads((tmp_path / "sweep.json").read_text())
    for variant, trial in zip(index["variants"], index["trials"], strict=True):
        old = digest([variant.pop("identity"), 0, variant["name"]])
        (tmp_path / "trials" / trial["id"]).rename(tmp_path / "trials" / old)
        trial["id"] = ids[variant["name"]] = old
    (tmp_path / "sweep.json").write_text(json.dumps(index))
    assert run(tmp_path, steps=4096) == ({"ppo": ids["steps=4096"]}, {})
    assert run(tmp_path, **settings) == (ids, {})


@pytest.mark.parametrize("stop_at", [2048, 6144])
def test_raising_steps_hides_no_finished_result(tmp_path, stop_at):
    ids, _ = run(tmp_path, steps=2048)
    assert run(tmp_path, steps="100M", stop_at=stop_at) == (ids, {"ppo": stop_at - 2048})
    shown = open_sweeps([tmp_path], earlier=True).trials[["status", "env_steps"]]
    assert shown.values.tolist() == [["interrupted", stop_at], ["finished", 2048]]
    assert run(tmp_path, steps=2048)[1] == {}
    assert run(tmp_path, steps="100M", stop_at=8192) == (ids, {"ppo": 8192 - stop_at})


def test_a_fresh_folder_gives_the_ids_of_format_1(tmp_path):
    plan, _ = api.prepare(FORMAT_1 / "experiment.yaml", None, tmp_path)
    # The stored DQN trials have other ids, since their folder began with other defaults.
    wanted = ["958f68a77e24", "6cd6285fbc73", "0c13e00c2c04", "d6ecb899df50"]
    assert [trial.id for trial in trials_of(plan.variants)] == wanted


def test_a_later_setting_counts_only_away_from_its_default(tmp_path):
    old = api.prepare(BASE | {"steps": 1}, None, tmp_path)[0].variants[0].settings

    def grown(model, **values):
        new = create_model("New", __base__=type(model), later=(list, Field(default_factory=list)))
        return new.model_construct(**dict(model) | values)

    assert training_record(grown(old, params=grown(old.params))) == training_record(old)
    assert training_record(grown(old, later=[1])) != training_record(old)
    assert training_record(grown(old, params=grown(old.params, later=[1]))) != training_record(old)
