"""Which stored trial each trial of an edited experiment gets."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from rlsweep import running
from rlsweep.planning.trials import evaluation_record, trials_of
from rlsweep.results.records import Summary
from rlsweep.results.versions import open_sweeps
from rlsweep.results.writer import TrialWriter
from rlsweep.spec.defaults import DEFAULTS
from rlsweep.spec.trial import digest
from rlsweep.sweep.index import Index
from rlsweep.sweep.options import RunOptions, defaults_notes
from rlsweep.sweep.progress import Display
from rlsweep.sweep.trial_runner import TrialRunner

pytestmark = pytest.mark.slow

BASE = {"env": "CartPole-v1", "algorithm": "ppo", "seeds": 1}


def run(folder, *, stop_at=None, **settings):
    """With a stand-in for training. Returns each variant's id, and the steps that were trained."""
    plan, store = running.prepare(BASE | settings, None, folder)
    trained = {}

    def train(jobs):
        for job in jobs:
            writer, steps = TrialWriter(store, job.trial), stop_at or job.stop_at
            trained[job.variant] = steps - writer.manifest.summary.env_steps
            writer.commit(
                checkpoint=(steps, [b"state"]),
                status="interrupted" if stop_at else "finished",
                steps=job.settings.steps,
                summary=Summary(env_steps=steps, train_time_s=1, target_return=job.target_return),
                evaluation=evaluation_record(job.settings),
            )

    index, session = Index(store, plan, None), SimpleNamespace(run=train)
    runner = TrialRunner(store, plan, RunOptions(), index, session, Display())
    return {t.variant.name: t.id for t in runner.complete(trials_of(plan.variants))}, trained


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
    longer, trained = run(tmp_path, steps=8192, stop_at=stop_at)
    assert trained == {"ppo": stop_at - 2048}
    shown = open_sweeps([tmp_path], earlier=True).trials[["trial", "status", "env_steps"]]
    assert shown.values.tolist() == [
        [longer["ppo"], "interrupted", stop_at],
        [ids["ppo"], "finished", 2048],
    ]
    assert run(tmp_path, steps=2048) == (ids, {})
    assert run(tmp_path, steps=8192, stop_at=8192) == (longer, {"ppo": 8192 - stop_at})


def test_another_worker_count_keeps_the_trial_but_not_its_timings(tmp_path):
    ids, _ = run(tmp_path, steps=2048)
    assert run(tmp_path / "fresh", steps=2048, workers=2)[0] == ids
    assert run(tmp_path, steps=2048, workers=2) == (ids, {})
    assert open_sweeps([tmp_path]).trials["train_time_s"].isna().all()
    assert run(tmp_path, steps=2048) == (ids, {})
    assert open_sweeps([tmp_path]).trials["train_time_s"].tolist() == [1.0]


def test_compared_worker_counts_are_each_timed(tmp_path):
    ids, _ = run(tmp_path, steps=2048, workers=2)
    swept, trained = run(tmp_path, steps=2048, sweep={"workers": [0, 2]})
    assert (swept["workers=2"], list(trained)) == (ids["ppo"], ["workers=0"])
    assert list(run(tmp_path, steps=2048, sweep={"workers": [4, 2]})[1]) == ["workers=4"]


def test_workers_that_scale_the_batch_make_new_trials(tmp_path):
    run(tmp_path, steps=4096, workers=1, batch_scaling="per_worker")
    assert run(tmp_path, steps=4096, workers=2, batch_scaling="per_worker")[1] == {"ppo": 4096}


def test_a_trial_whose_id_counted_its_workers_is_kept(tmp_path):
    [key] = run(tmp_path, steps=2048, workers=2)[0].values()
    plan, _ = running.prepare(BASE | {"steps": 2048, "workers": 2}, None, tmp_path)
    index = json.loads((tmp_path / "sweep.json").read_text())
    identity = index["variants"][0]["identity"] = plan.variants[0].identity_with(2)
    old = index["trials"][0]["id"] = digest([identity, 0])
    (tmp_path / "trials" / key).rename(tmp_path / "trials" / old)
    (tmp_path / "sweep.json").write_text(json.dumps(index))
    assert run(tmp_path, steps=2048, workers=2) == ({"ppo": old}, {})


def test_a_folder_keeps_its_defaults_and_says_where_todays_differ(tmp_path, monkeypatch):
    ids, _ = run(tmp_path / "old", steps=2048, evaluation=True)
    clip = DEFAULTS["ppo"]["params"]["clip_param"]
    monkeypatch.setitem(DEFAULTS["ppo"]["params"], "clip_param", 0.5)
    monkeypatch.setitem(DEFAULTS["ppo"]["evaluation"], "final_episodes", 7)
    assert run(tmp_path / "old", steps=2048, evaluation=True) == (ids, {})

    def planned(folder, **settings):
        return running.prepare(BASE | {"steps": 2048} | settings, None, tmp_path / folder)[0]

    [note] = defaults_notes(planned("old"))
    assert f"params.clip_param {clip} (today 0.5)" in note and "final_episodes 30 (today 7)" in note
    assert defaults_notes(planned("old", params={"clip_param": clip}, evaluation=False)) == []
    new = planned("new")
    assert (new.variants[0].settings.params.clip_param, defaults_notes(new)) == (0.5, [])


def test_a_later_run_leaves_the_random_baseline_alone(tmp_path):
    plan, store = running.prepare(BASE | {"steps": 2048}, None, tmp_path)
    plan = plan.checked()
    [(key, check)] = plan.checks.items()
    for checks in {key: check}, {key: replace(check, random_return=-1.0)}, {}:
        sweep = Index(store, replace(plan, checks=checks), None).write(trials_of(plan.variants))
        assert [env.random_return for env in sweep.envs.values()] == [check.random_return]


def test_a_copy_never_replaces_another_finished_trial(tmp_path):
    run(tmp_path, steps=2048)
    run(tmp_path, steps=6144, stop_at=4096)
    longest, _ = run(tmp_path, steps=8192)
    assert run(tmp_path, steps=6144)[0] != longest
    assert run(tmp_path, steps=8192) == (longest, {})
