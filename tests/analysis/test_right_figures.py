"""Figures that would mislead if they were worked out naively."""

from dataclasses import replace

import pandas as pd
import pytest
from synthetic import Variant, trial_id, write_sweep

import rlsweep
from rlsweep.analysis.caveats import caveats
from rlsweep.analysis.effects import effects
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import figure
from rlsweep.report.tables import trial_block, variant_blocks
from rlsweep.results.frames import StoredSweep
from rlsweep.results.summary import training_figures
from rlsweep.results.writer import TrialWriter

SEEDS = (0, 1, 2)


def amended(stored, name, **by_seed):
    """Each keyword is a field of the summary, with a value for each seed."""
    for seed in SEEDS:
        manifest = stored.store.manifest(trial := trial_id(name, seed))
        changes = {field: values[seed] for field, values in by_seed.items()}
        stored.store.amend(trial, summary=manifest.summary.model_copy(update=changes))
    return StoredSweep.open(stored.store)


def test_a_seed_whose_last_episode_outlasts_the_last_tenth_has_a_train_return():
    steps, returns = [100, 300, 790, 850], [100, 200, 490, 500]
    episodes = pd.DataFrame({"env_steps": steps, "episode_return": returns})
    assert training_figures(episodes, pd.DataFrame(), 1000, None)["train_return"] == 495
    assert training_figures(episodes, pd.DataFrame(), 900, None)["train_return"] == 500


def test_a_stored_seed_without_a_train_return_gets_it_from_its_episodes(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", seeds=SEEDS, spread=50)])
    right = list(stored.trials["train_return"])
    amended(stored, "a", train_return=[None, *right[1:]])
    assert rlsweep.load(tmp_path).table()["train_return"].item() == pytest.approx(sum(right) / 3)


def test_no_train_return_is_shown_that_leaves_a_seed_out(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", seeds=SEEDS)], records=False)
    table = Table.of(amended(stored, "a", train_return=[None, 5, 6], episodes=[0, 9, 9]))
    assert table.rows()[0]["train_return"] is None
    assert [finding.kind for finding in caveats(table)] == ["no_episodes"]


def test_three_seeds_get_an_interval_and_no_groups(tmp_path):
    table = Table.of(write_sweep(tmp_path, [Variant("a", seeds=SEEDS, finals=(100, 105, 160))]))
    assert figure(table.results[0], "final_return") == "122 ± 83" and not caveats(table)


def test_an_interval_of_speed_ends_at_zero_also_in_an_effect(tmp_path):
    variants = [Variant(name, seeds=SEEDS, swept={"params.lr": name}) for name in "ab"]
    stored = write_sweep(tmp_path, variants, records=False)
    table = Table.of(amended(stored, "a", steps_per_s=[100, 900, 2000]), "steps_per_s")
    assert {row["variant"]: row["steps_per_s_low"] for row in table.rows()}["a"] == 0
    assert effects(table)[0].levels[0].estimate.low == 0


@pytest.mark.parametrize(
    ("episodes", "interval"),
    [((0, 1), (0, 1)), ((0, 7), (0, 1.494)), ((-1, 1), (-0.494, 1)), ((-7, 7), (-0.494, 1.494))],
)
@pytest.mark.parametrize("column", ["final_return", "info.filled"])
def test_an_interval_passes_0_or_1_only_if_an_episode_did(tmp_path, column, episodes, interval):
    means = (0.1, 0.5, 0.9)
    stored = write_sweep(tmp_path, [Variant("a", seeds=SEEDS, finals=means)], records=False)
    for seed in SEEDS:
        writer = TrialWriter(stored.store, trial_id("a", seed))
        writer.pending["episodes"] = [{"episode_return": value} for value in episodes]
        writer.pending["evaluations"] = [{"filled": value} for value in episodes]
        writer.commit(status="finished", summary=writer.manifest.summary)
    [result] = Table.of(amended(stored, "a", final_info=[{"filled": m} for m in means])).results
    found = result.estimate(column)
    assert (found.low, found.high) == pytest.approx(interval, abs=1e-3)
    assert "%" not in str(found)


def test_the_band_of_a_share_stays_a_share(tmp_path):
    write_sweep(tmp_path, [Variant("a", seeds=SEEDS, outcomes=("goal", "miss"))])
    band = rlsweep.load(tmp_path).curves(y="outcome.goal")
    assert band["outcome.goal_low"].min() >= 0 and band["outcome.goal_high"].max() == 1


def test_the_table_says_how_each_seed_played(tmp_path):
    stored = write_sweep(tmp_path, [Variant(name, seeds=SEEDS) for name in "abc"], records=False)
    amended(stored, "a", greedy=[True, False, True])
    stored = amended(stored, "b", greedy=[False] * 3)
    *automatic, fixed = stored.sweep.variants
    variants = [*(variant.model_copy(update={"greedy": "auto"}) for variant in automatic), fixed]
    table = Table.of(replace(stored, sweep=stored.sweep.model_copy(update={"variants": variants})))
    [block] = variant_blocks(table)
    expected = {"a": "2 greedy, 1 sampled", "b": "sampled", "c": "greedy"}
    for rows in block.rows, table.rows():
        assert {row["variant"]: row["actions"] for row in rows} == expected
    own = [row["actions"] for row in trial_block(table).rows if row["variant"] == "a"]
    assert own == ["greedy", "sampled", "greedy"]


def test_an_inexact_resume_is_shown_with_its_reason(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", seeds=SEEDS, resumed=True)], records=False)
    exact = [True, False, True]
    reasons = [None, "the env counts its episodes", None]
    [said] = caveats(Table.of(amended(stored, "a", exact=exact, inexact_reason=reasons)))
    assert said.text.startswith('1 resumed trial of "a"') and reasons[1] in said.text
