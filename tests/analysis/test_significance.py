import itertools

import numpy as np
import pytest
from scipy import stats
from simulations import SHAPES, claims_by_kind, false_claims, run_waves

from rlsweep.analysis.ranking import verdicts_of
from rlsweep.analysis.sequential import conclusion, level_of
from rlsweep.analysis.significance import (
    beaten,
    beats,
    more_seeds,
    permutation_p_values,
    welch_p_values,
    widest_gap,
)

GROUPS = [np.array(g, float) for g in ([3, 5, 9], [1, 2, 3, 4], [20, 21, 25, 22, 24])]


def verdicts(*groups):
    return [verdict for verdict, _ in verdicts_of([np.array(group, float) for group in groups])]


def test_welchs_test_and_interval_are_scipys():
    for i, j in itertools.permutations(range(3), 2):
        theirs = stats.ttest_ind(GROUPS[i], GROUPS[j], equal_var=False)
        assert welch_p_values(GROUPS)[i, j] == pytest.approx(theirs.pvalue)
        bound = np.abs(theirs.confidence_interval()).max()
        assert widest_gap([GROUPS[i], GROUPS[j]], 0.05) == pytest.approx(bound)


def test_the_permutation_test_of_ranks_is_kruskal_and_wallis():
    ranks = np.split(stats.rankdata(np.concatenate(GROUPS)), [3, 7])
    found = permutation_p_values(ranks)
    assert found[2, 1] == pytest.approx(stats.kruskal(*GROUPS).pvalue)
    assert found[1, 2] == 1


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("variants", "seeds", "runs"), [(6, 3, 600), (10, 5, 400)])
def test_identical_variants_are_rarely_told_apart(shape, variants, seeds, runs):
    assert false_claims(SHAPES[shape](np.random.default_rng(0), (runs, variants, seeds))) <= 0.06


@pytest.mark.slow
def test_no_kind_of_claim_is_made_often_of_identical_variants():
    rng = np.random.default_rng(0)
    found = [claims_by_kind(SHAPES["50% fail"], rng, 3) for _ in range(50)]
    # Three of 50 is the 6%; the benchmark has the runs to measure it.
    assert all(sum(run[kind] for run in found) <= 3 for kind in found[0])


def test_a_gap_of_four_deviations_is_found():
    sweeps = np.random.default_rng(0).normal([[4], [0], [0], [0]], size=(300, 4, 5))
    assert np.mean([beaten(sweep)[1:].all() for sweep in sweeps]) >= 0.8


@pytest.mark.parametrize("seeds", [2, 3, 5])
@pytest.mark.parametrize("levels", [(500, 9), (500, 9, 9), (500, 500, 9), (500, 500, 500, 9, 9)])
def test_a_tiny_spread_changes_no_verdict(seeds, levels):
    flat = np.repeat(np.array(levels, float)[:, None], seeds, axis=1)
    for index in range(len(levels)):
        nudged = flat.copy()
        nudged[index, 0] -= 0.1
        assert verdicts(*nudged) == verdicts(*flat)


def test_a_clean_split_is_only_as_sure_as_its_seeds_allow():
    assert verdicts_of([np.full(2, 50.0), np.zeros(2)])[1] == ("undecided", 1)
    assert verdicts([500] * 3, [9, 9, 9.1], [9] * 3) == ["best", "worse", "worse"]
    # Where seeds often fail, some variant has no failure and some has nothing else.
    mixed = [[210, 211, -40], [209, 210, -38], [212, -41, -45], [208, -39, -36]]
    assert "worse" not in verdicts([210, 211, 209], *mixed, [-40, -42, -38])


def test_the_advised_seeds_decide_about_four_times_in_five():
    unit = np.array([-2, -1, 0, 1, 2]) / np.std([-2, -1, 0, 1, 2], ddof=1)
    seeds = 5 + more_seeds(unit + 1, unit, pairs=1)
    reruns = np.random.default_rng(0).normal([[1], [0]], size=(1000, 2, seeds))
    assert 0.76 <= np.mean([beaten(rerun)[1] for rerun in reruns]) <= 0.87
    assert more_seeds(unit + 1, unit, pairs=45) > seeds - 5
    assert more_seeds(unit + 1e-3, unit, pairs=1) is None


def test_all_looks_together_spend_no_more_than_the_error_rate():
    assert sum(map(level_of, range(40))) == pytest.approx(0.05)


@pytest.mark.parametrize("shape", ["normal", "50% fail"])
@pytest.mark.slow
def test_waves_rarely_drop_an_identical_variant(shape):
    sweeps = SHAPES[shape](np.random.default_rng(0), (200, 4, 30))
    assert np.mean([bool(run_waves(sweep)[0].dropped) for sweep in sweeps]) <= 0.06


def test_waves_drop_nearly_as_many_with_half_the_trials():
    sweeps = np.random.default_rng(0).normal(np.arange(10)[:, None], size=(100, 10, 30))
    tests, trials = zip(*map(run_waves, sweeps), strict=True)
    assert np.mean(trials) <= 150
    assert sum(len(r.dropped) for r in tests) >= 0.9 * sum(beaten(s).sum() for s in sweeps)


def test_waves_stop_within_the_margin_and_otherwise_say_what_is_left():
    scores = np.random.default_rng(0).normal([[100], [100], [0]], size=(3, 30))
    (close, few), (open_, many) = run_waves(scores, margin=3), run_waves(scores)
    assert (close.ending, open_.ending, many) == ("close", "max", 64)
    assert few < many and open_.gap < close.gap <= 3
    said = str(conclusion(open_))
    assert "after 30 seeds" in said and f"they differ by at most {open_.gap:.3g}" in said


def test_at_the_maximum_the_fastest_learner_wins():
    scores = np.full((3, 30), 500.0)
    scores[2] = np.linspace(300, 310, 30)
    aucs = np.random.default_rng(0).normal([[200], [300], [400]], 5, (3, 30))
    found, _ = run_waves(scores, aucs, solved_at=475)
    assert (found.left, found.dropped["0"].by) == (["1"], "auc")
    assert "maximum final return, 500" in str(conclusion(found))


def test_seeds_that_all_fail_alike_are_at_no_maximum():
    found, trials = run_waves(np.full((2, 30), -200.0), solved_at=-110)
    assert (found.maximum, found.ending, trials) == (None, "close", 8)


def test_the_last_group_left_is_not_beaten():
    groups = [mean + np.arange(8.0) for mean in (0, 200, 100)]
    assert beaten(groups).tolist() == [True, False, True]
    assert not beats(groups[:1]).any()
