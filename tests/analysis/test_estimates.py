import numpy as np
import pytest
from scipy import stats

from rlsweep.analysis.estimates import estimate, two_groups


def test_interval_is_students():
    values = np.array([1.0, 2, 4, 8, 9])
    found = estimate(values)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert str(found) == "4.8 ± 4.4"


def test_one_seed_and_agreeing_seeds_get_no_interval():
    assert str(estimate(np.array([12.0]))) == "12"
    assert str(estimate(np.full(5, 500.0))) == "500 (every seed)"
    assert estimate(np.array([0.1 + 0.2, 0.3, 0.3])).low is None
    assert estimate(np.array([])) is None


@pytest.mark.parametrize("seeds", [3, 5])
def test_intervals_cover_the_mean(seeds):
    found = [estimate(row) for row in np.random.default_rng(0).normal(7, 3, (3000, seeds))]
    assert 0.93 <= np.mean([e.low <= 7 <= e.high for e in found]) <= 0.97


@pytest.mark.parametrize(
    ("values", "low"),
    [
        ([211, -38, 209, -44, 210], [-44, -38]),
        ([500, 500, 9], None),
        ([500, 500, 500, 9], [9]),
        ([-150, -1200, -160, -140], [-1200]),
        ([500, 500, 500, 490], None),
        ([10, 100, 200, 300, 400], None),
        ([500, 9], None),
    ],
)
def test_seeds_fall_into_groups_only_across_a_wide_gap(values, low):
    found = two_groups(np.array(values, float))
    assert (found and found[1].tolist()) == low


@pytest.mark.parametrize("seeds", [3, 4, 5, 6, 10])
def test_seeds_of_one_normal_spread_seldom_fall_into_groups(seeds):
    sweeps = np.random.default_rng(0).normal(size=(3000, seeds))
    assert np.mean([two_groups(values) is not None for values in sweeps]) < 0.05
