import numpy as np
import pytest
from synthetic import Variant, grid, write_sweep

from rlsweep.analysis.curves import Curves
from rlsweep.analysis.variants import variant_results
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
    assert curve["episode_return"].mean() == pytest.approx(results.table()["auc"][0], rel=0.005)
    assert (curve["episode_return_low"] < curve["episode_return"]).all()
    assert results.curves(x="gradient_steps")["gradient_steps"].max() == 3200
    shortest = results.trials.query("status == 'finished'")["train_time_s"].min()
    assert results.curves(x="wall_time_s")["wall_time_s"].max() == pytest.approx(shortest)
    assert list(results.curves(source="evaluation")["env_steps"]) == list(range(2400, 24_001, 2400))
    assert len(results.episodes) == 5 * 240
    with pytest.raises(InputError, match="wall_time_s"):
        results.curves(x="time")


def test_seeds_that_agree_have_no_band(tmp_path):
    results = Results(write_sweep(tmp_path, [Variant("a", level=500, spread=0, pace=1e-3)]))
    assert set(results.curves()["episode_return"]) == {500}
    assert results.curves()["episode_return_low"].isna().all()


def test_pooled_variants_do_not_multiply_the_seeds(tmp_path):
    stored = write_sweep(tmp_path, grid([1e-3], [1, 2, 4], seeds=(0, 1)))
    assert len(Curves(stored).band(variant_results(stored), "training", "env_steps").seeds) == 2


def test_outcome_shares_add_up_and_follow_learning(tmp_path):
    stored = write_sweep(
        tmp_path, [Variant("a", outcomes=("goal", "miss")), Variant("b", seeds=(0,))]
    )
    with_outcomes, without = map(Curves(stored).outcomes, variant_results(stored))
    assert np.allclose(sum(with_outcomes.values()), 1)
    assert with_outcomes["goal"][0] < 0.4 < 0.9 < with_outcomes["goal"][-1]
    assert without == {}
