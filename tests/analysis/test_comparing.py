"""Variants with different rewards, and several folders."""

import pytest
from synthetic import Variant, write_sweep

import rlsweep
from rlsweep.analysis.table import Table
from rlsweep.report import overlay_charts, tables
from rlsweep.report.canvas import Subject
from rlsweep.results.versions import open_sweeps


def designs(tmp_path, monkeypatch, **settings):
    monkeypatch.setattr("rlsweep.report.page.write_report", lambda stored: "")
    experiment = {"env": "FrozenLake-v1", "algorithm": "ppo", "steps": 128, "seeds": 2}
    experiment["params"] = {"steps_per_round": 128, "num_epochs": 1}
    experiment["num_envs"] = 1
    experiment["sweep"] = {"env_config.reward_schedule": [[1, 0, 0], [100, -9, -1]]}
    rlsweep.run(experiment | settings, out=tmp_path, in_process=True)
    return open_sweeps([tmp_path])


@pytest.mark.slow
def test_designs_scored_on_one_env_are_ranked_together_but_not_on_training(tmp_path, monkeypatch):
    common = {"env_config": {"reward_schedule": [1, 0, 0]}, "final_episodes": 3}
    stored = designs(tmp_path, monkeypatch, evaluation=common)
    table = Table.of(stored)
    [block] = tables.variant_blocks(table, extra=("auc",))
    assert "final return" in block.rows[0] and not {"train return", "auc"} & set(block.rows[0])
    assert len(Table.of(stored, "auc").rankings) == 2
    assert len(overlay_charts.curves(Subject(table, ("env_steps",)))[0].panels) == 2


@pytest.mark.slow
def test_without_a_common_env_returns_are_never_ranked_together(tmp_path, monkeypatch):
    stored = designs(tmp_path, monkeypatch, evaluation={"final_episodes": 3})
    assert len(Table.of(stored).rankings) == len(Table.of(stored, "final_return").rankings) == 2


def test_folders_with_the_same_trial_ids_are_read_as_one(tmp_path):
    write_sweep(tmp_path / "old", [Variant("a", level=50, learns_as="old", steps=12_000)])
    write_sweep(tmp_path / "new", [Variant("a")])
    results = rlsweep.load(tmp_path / "old", tmp_path / "new")
    rows = results.table()
    assert rows[["variant", "verdict"]].values.tolist() == [["new", "best"], ["old", "worse"]]
    assert rows["changed"][1] == "steps 12000 -> 24000"
    ends = results.episodes.groupby("trial")["env_steps"].max()
    assert sorted(ends) == [12_000] * 5 + [24_000] * 5
