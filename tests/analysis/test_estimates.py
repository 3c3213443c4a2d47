import numpy as np
import pytest
from scipy import stats

from rlsweep.analysis.across_envs import improvement, iqm, iqm_estimate
from rlsweep.analysis.estimates import corrected_p_values, estimate, more_seeds, p_values
from rlsweep.analysis.ranking import judge


def test_interval_is_students():
    values = np.array([1.0, 2, 4, 8, 9])
    found = estimate(values)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )
    assert str(found) == "4.8 ± 4.4"


def test_one_seed_and_agreeing_seeds_get_no_interval():
    assert str(estimate(np.array([12.0]))) == "12"
    assert str(estimate(np.full(5, 500.0))) == "5 of 5 at 500"
    assert estimate(np.array([0.1 + 0.2, 0.3, 0.3])).low is None
    assert estimate(np.array([])) is None


@pytest.mark.parametrize("seeds", [3, 5])
def test_intervals_cover_the_mean(seeds):
    found = [estimate(row) for row in np.random.default_rng(0).normal(7, 3, (3000, seeds))]
    assert 0.93 <= np.mean([e.low <= 7 <= e.high for e in found]) <= 0.97


def test_p_values_are_welchs_and_corrected_by_holm():
    groups = [np.array(g, float) for g in ([1, 2, 3, 4], [3, 5, 9], [20, 21, 25, 22, 24])]
    pairs = [(0, 2), (1, 2), (0, 1)]
    raw = [stats.ttest_ind(groups[i], groups[j], equal_var=False).pvalue for i, j in pairs]
    assert raw == sorted(raw)
    assert [p_values(groups)[pair] for pair in pairs] == pytest.approx(raw)
    corrected = corrected_p_values(groups)
    assert [corrected[j, i] for i, j in pairs] == pytest.approx([3 * raw[0], 2 * raw[1], raw[2]])


def test_groups_with_no_spread_are_only_as_sure_as_their_seeds_allow():
    assert judge([np.full(2, 50.0), np.zeros(2)])[1] == ("undecided", 1)
    assert judge([np.full(3, 50.0), np.zeros(3)])[1] == ("worse", None)
    assert judge([np.full(5, 50.0), np.full(5, 50.0)])[1] == ("tied", None)


def claims_a_difference(groups):
    ordered = sorted(groups, key=lambda group: -group.mean())
    return any(verdict == "worse" for verdict, _ in judge(ordered))


def test_identical_variants_are_rarely_told_apart():
    sweeps = np.random.default_rng(0).normal(size=(4000, 10, 5))
    assert np.mean([(corrected_p_values(sweep) < 0.05).any() for sweep in sweeps]) <= 0.06


def test_identical_variants_whose_seeds_succeed_or_fail_are_rarely_told_apart():
    sweeps = np.where(np.random.default_rng(0).random((300, 10, 5)) < 0.5, 500.0, 20.0)
    assert np.mean([claims_a_difference(sweep) for sweep in sweeps]) <= 0.06


def test_a_real_difference_is_found():
    sweeps = np.random.default_rng(0).normal([[0], [0], [4]], size=(200, 3, 5))
    assert np.mean([claims_a_difference(sweep) for sweep in sweeps]) >= 0.95


def test_the_advised_seeds_decide_about_four_times_in_five():
    unit = np.array([-2, -1, 0, 1, 2]) / np.std([-2, -1, 0, 1, 2], ddof=1)
    seeds = 5 + more_seeds(unit + 1, unit, pairs=1)
    reruns = np.random.default_rng(0).normal([[1], [0]], size=(1500, 2, seeds))
    assert 0.76 <= np.mean([p_values(rerun)[0, 1] < 0.05 for rerun in reruns]) <= 0.87
    assert more_seeds(unit + 1, unit, pairs=45) > seeds - 5
    assert more_seeds(unit + 1e-3, unit, pairs=1) is None


def test_interquartile_mean_weighs_envs_equally():
    a, b = np.array([0.0, 1, 2, 100]), np.array([3.0, 4, 5, -50])
    assert iqm([a, b]) == pytest.approx(stats.trim_mean([*a, *b], 0.25))
    assert iqm([np.zeros(2), np.ones(20)]) == pytest.approx(0.5)


def test_interquartile_mean_intervals_cover():
    rng, means = np.random.default_rng(0), [0.2, 0.5, 0.8]
    found = [iqm_estimate([rng.normal(mean, 0.2, 5) for mean in means]) for _ in range(600)]
    assert np.mean([e.low <= 0.5 <= e.high for e in found]) >= 0.93


def test_probability_of_improvement_counts_ties_as_half():
    a, b = [np.array([1.0, 3]), np.array([5.0])], [np.array([1.0, 2]), np.array([0.0])]
    assert improvement(a, b) == pytest.approx((2.5 / 4 + 1) / 2)
