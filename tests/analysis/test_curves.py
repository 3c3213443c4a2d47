from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from synthetic import Variant, grid, write_sweep, write_trial

import rlsweep
from rlsweep.analysis.curves import Curve, Curves, SeedTraces
from rlsweep.analysis.loading import variant_results
from rlsweep.errors import InputError
from rlsweep.view import Results


def test_curves_follow_the_learner_on_every_axis(tmp_path):
    results = Results(write_sweep(tmp_path, [Variant("a", statuses={4: "failed"})]))
    curve = results.curves()
    assert list(curve) == [
        "variant",
        "env_steps",
        "seeds",
        "episode_return",
        "episode_return_low",
        "episode_return_high",
    ]
    assert set(curve["seeds"]) == {4}
    raw, row = results.curves(smoothing=0), results.table().iloc[0]
    truth = 200 * (1 - np.exp(-raw["env_steps"] / 4000))
    assert np.abs(raw["episode_return"] - truth).mean() < 6
    for end in ("", "_low", "_high"):
        assert curve[f"episode_return{end}"].iloc[-1] == pytest.approx(row[f"train_return{end}"])
    assert (curve["episode_return_low"] < curve["episode_return"]).all()
    assert results.curves(x="gradient_steps")["gradient_steps"].max() == 3200
    assert results.curves(x="wall_time_s")["wall_time_s"].max() == pytest.approx(
        row["train_time_s"]
    )
    assert list(results.curves(source="evaluation")["env_steps"]) == list(range(2400, 24_001, 2400))
    assert len(results.episodes) == 5 * 240
    with pytest.raises(InputError, match="wall_time_s"):
        results.curves(x="time")
    with pytest.raises(InputError, match="from 0 to 1"):
        results.curves(smoothing=20)


def test_unfinished_seeds_are_drawn_only_as_far_as_all_have_come(tmp_path):
    variant = Variant("a", seeds=(0, 1), statuses=dict.fromkeys((0, 1), "interrupted"))
    stored = write_sweep(tmp_path, [variant])
    write_trial(stored.store, replace(variant, steps=6000), 1)
    results = rlsweep.load(tmp_path)
    end = results.curves().iloc[-1]
    late = results.episodes.query("1800 < env_steps <= 2000")
    assert (end["env_steps"], end["seeds"]) == (2000, 2)
    assert end["episode_return"] == pytest.approx(
        late.groupby("trial")["episode_return"].mean().mean(), rel=0.2
    )


def test_episodes_that_end_in_one_step_of_the_envs_make_one_point(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", seeds=(0,), num_envs=16, steps=5056)])
    [result] = variant_results(stored)
    [traces] = Curves(stored).trials(result).values()
    # One burst lies across the edge of a hundredth, and one across that of the last tenth.
    steps = np.array([*range(3185, 3201), *range(4545, 4561)])
    counts = traces._binned(pd.DataFrame({"env_steps": steps}), {"y": 1.0 * steps})["y"].counts
    assert counts[63] == 16
    assert counts[90:].sum() == (steps > 0.9 * 5056).sum()


@pytest.mark.parametrize("folder", ["format-1", "format-1-engines", "format-2"])
def test_real_curves_end_at_the_tables_figures(folder):
    results = rlsweep.load(Path(__file__).parents[1] / "data" / folder)
    table = results.table().set_index("variant")
    for source, column in {"training": "train_return", "evaluation": "final_return"}.items():
        ends = results.curves(source=source).groupby("variant")["episode_return"].last()
        assert ends.to_dict() == pytest.approx(table[column].to_dict())


def test_a_window_reaches_back_for_few_episodes_but_not_beyond_its_share():
    def last_values(count):
        traces = SeedTraces(
            [0], np.arange(1, 11), np.arange(1.0, 11)[None], np.full((1, 10), count)
        )
        return traces.smoothed(0.4)[0, [4, 9]].tolist()

    assert last_values(20) == [(4 + 5) / 2, (7 + 8 + 9 + 10) / 4]
    assert last_values(1) == [(2 + 3 + 4 + 5) / 4, (7 + 8 + 9 + 10) / 4]


def test_a_curve_has_a_point_only_where_episodes_ended(tmp_path):
    results = Results(write_sweep(tmp_path, [Variant("a", episodes=4)]))
    assert list(results.curves()["env_steps"]) == [6000, 12_000, 18_000, 24_000]


def test_each_kind_of_band():
    curve = Curve([0, 1, 2, 3], np.zeros(1), np.array([[1.0], [1], [1], [5]]))
    edges = {kind: np.ravel(curve.band(kind)) for kind in ("range", "sd", "se", "ci")}
    assert [edges[kind].tolist() for kind in ("range", "sd", "se")] == [[1, 5], [0, 4], [1, 3]]
    assert edges["ci"] == pytest.approx([2 - 3.182, 2 + 3.182], abs=1e-3)


def test_seeds_whose_times_do_not_overlap_still_have_a_curve_against_time(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", seeds=(0, 1))])
    write_trial(stored.store, Variant("a", sample_s=1), 1)
    assert len(rlsweep.load(tmp_path).curves(x="wall_time_s", source="evaluation")) == 10


def test_seeds_that_agree_have_no_band(tmp_path):
    results = Results(write_sweep(tmp_path, [Variant("a", level=500, spread=0, pace=1e-3)]))
    assert set(results.curves()["episode_return"]) == {500}
    assert results.curves()["episode_return_low"].isna().all()


def test_pooled_variants_do_not_multiply_the_seeds(tmp_path):
    stored = write_sweep(tmp_path, grid([1e-3], [1, 2, 4], seeds=(0, 1)))
    assert len(Curves(stored).curve(variant_results(stored), "training", "env_steps").seeds) == 2


def test_outcome_shares_add_up_and_follow_learning(tmp_path):
    stored = write_sweep(
        tmp_path, [Variant("a", outcomes=("goal", "miss")), Variant("b", seeds=(0,))]
    )
    goal, miss = (
        Results(stored).curves(y=y).query("variant == 'a'")[y].to_numpy()
        for y in ("outcome.goal", "outcome.miss")
    )
    assert np.allclose(goal + miss, 1)
    assert goal[0] < 0.4 < 0.9 < goal[-1]
    curves, (_, without) = Curves(stored), variant_results(stored)
    assert "outcome.goal" not in curves.recorded([without], "training")
