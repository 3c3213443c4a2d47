"""Whether variants differ by more than their seeds do. docs/tables.md gives the error rates.

One variant beats another only if two tests agree, since each covers the other's weakness.
Welch's test allows for unequal spreads, but three seeds that all fail against three that all
succeed look certain to it. The permutation test asks how often the same scores, dealt out afresh,
would split as cleanly: that holds for scores of any shape, but takes the spreads as equal.

Scores are signed so that more is better, and every group has two seeds or more. The formulas are
written out because scipy.stats takes longer to import than ``table`` takes to run.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from rlsweep.analysis.estimates import ALPHA, variance
from rlsweep.results.trends import Moments

POWER = 0.8
MOST_SEEDS = 1000
Groups = Sequence[np.ndarray]
_ALL = slice(None)
_PAIRS_AT_ONCE = 2**18


def beats(groups: Groups, level: float = ALPHA) -> np.ndarray:
    """Whether each group beats each other, corrected for all pairs: [better, worse]."""
    return _corrected(_p_values_if_split(groups, level), len(groups)) < level


def exceeds(a: Moments, b: Moments, tests: int = 1) -> bool:
    """``beats`` for two groups of episodes. Both tests see only counts, means and variances."""
    if min(a.n, b.n) < 2 or a.mean <= b.mean:
        return False

    def values(group: Moments) -> np.ndarray:
        found = np.full(group.n, group.mean, float)
        found[:2] += np.array([1, -1]) * math.sqrt(group.variance * (group.n - 1) / 2)
        return found

    return bool(beats([values(a), values(b)], ALPHA / tests)[0, 1])


def beaten(groups: Groups, level: float = ALPHA) -> np.ndarray:
    """Whether each group is shown not to be the best.

    The correction is for all pairs, as the best is picked by looking. Groups that are beaten no
    longer count in it, so the rest are tested again (a step-down, like Holm's).
    """
    p, left = _p_values_if_split(groups, level), np.ones(len(groups), dtype=bool)
    while True:
        least = np.fmin.reduce(p, axis=0, where=left[:, None], initial=1.0)
        out = left & (_corrected(least, int(left.sum())) < level)
        if not out.any():
            return ~left
        left &= ~out


def _corrected(p: np.ndarray, groups: int) -> np.ndarray:
    """For all pairs of so many groups. One group has no pair, and must not beat itself."""
    return p * max(1, math.comb(groups, 2))


def _p_values_if_split(groups: Groups, level: float) -> np.ndarray:
    """Welch's, [better, worse], where the permutation test passes, and else 1.

    The tests take a dozen arrays of that shape, so many groups are taken some rows at a time.
    """
    p, step = np.empty((len(groups), len(groups))), math.ceil(_PAIRS_AT_ONCE / len(groups))
    for first in range(0, len(groups), step):
        rows = slice(first, first + step)
        p[rows] = welch_p_values(groups, rows, permutation_p_values(groups, rows) < level)
    return p


def welch_p_values(
    groups: Groups, rows: slice = _ALL, where: np.ndarray | bool = True
) -> np.ndarray:
    """Welch's two-sided test, [group, group]. With no spread it is its limit for a tiny one."""
    gap, error, degrees = _pairs(groups, rows)
    p, tested = np.ones_like(gap), where & (gap > 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        p[tested] = 2 * special.stdtr(degrees[tested], -gap[tested] / error[tested])
    return p


def permutation_p_values(groups: Groups, rows: slice = _ALL) -> np.ndarray:
    """For [better, worse], the test that those two and all ranked between them are alike.

    The statistic is the share of their seeds' variance that lies between groups. Over all ways
    to deal out N seeds, N - 1 times that share is close to chi-squared. The share is at most 1, so
    a few seeds can never be more than a little evidence, however cleanly they split.
    """
    n, mean, spread = _moments(groups)
    order = np.argsort(-mean, kind="stable")
    n, mean, spread, place = n[order], mean[order], spread[order], np.argsort(order)
    # Row i sums over the groups from i on, about the mean of i, which keeps the sums precise.
    included, offset = np.arange(len(n)) >= place[rows, None], mean - mean[place[rows], None]
    count, seeds, first, second, within = (
        np.cumsum(included * term, axis=1)
        for term in (1, n, n * offset, n * offset**2, (n - 1) * spread)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        between = second - first**2 / seeds
        statistic = (seeds - 1) * between / (between + within)
    p, tested = np.ones_like(offset), (offset < 0) & (between > 0)
    p[tested] = special.chdtrc(count[tested] - 1, statistic[tested])
    return p[:, place]


def widest_gap(groups: Groups, level: float) -> float:
    """An upper confidence bound on the difference between any two of the groups' means."""
    gap, error, degrees = _pairs(groups)
    tail = level / 2 / math.comb(len(groups), 2)
    bounds = gap + special.stdtrit(degrees, 1 - tail) * error
    return float(bounds[np.triu_indices(len(groups), 1)].max())


def more_seeds(a: np.ndarray, b: np.ndarray, pairs: int) -> int | None:
    """The further seeds each that would tell two groups apart four times in five.

    It takes the observed gap and spreads as true, and the level as ``ALPHA / pairs``.
    None if no number up to ``MOST_SEEDS`` would do.
    """
    gap, level = _pairs([a, b])[0][0, 1], ALPHA / pairs
    spread_a, spread_b = variance(a), variance(b)
    n = np.arange(min(len(a), len(b)) + 1, MOST_SEEDS + 1)
    # Even a clean split needs this many.
    enough = (special.chdtrc(1, 2 * n - 1) < level) & (gap > 0)
    if spread_a + spread_b:
        degrees = (n - 1) * (spread_a + spread_b) ** 2 / (spread_a**2 + spread_b**2)
        needed = special.stdtrit(degrees, 1 - level / 2) + special.stdtrit(degrees, POWER)
        enough &= gap * np.sqrt(n / (spread_a + spread_b)) >= needed
    return int(enough.argmax()) + 1 if enough.any() else None


def _moments(groups: Groups) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Seed counts, means and variances."""
    n, values = np.array([len(group) for group in groups]), np.concatenate(groups)
    starts = np.cumsum(n) - n
    mean = np.add.reduceat(values, starts) / n
    return n, mean, np.add.reduceat((values - np.repeat(mean, n)) ** 2, starts) / (n - 1)


def _pairs(groups: Groups, rows: slice = _ALL) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair's gap, its standard error and Welch's degrees of freedom: [group, group]."""
    n, mean, spread = _moments(groups)
    gap, own = np.abs(mean[rows, None] - mean), spread / n
    joint = own[rows, None] + own
    share = np.divide(own, joint, out=np.full_like(joint, 0.5), where=joint > 0)
    degrees = 1 / (share**2 / (n - 1) + (1 - share) ** 2 / (n[rows, None] - 1))
    # Means that differ only by the order of their sums are equal.
    return np.where(gap > 1e-9 * np.abs(mean), gap, 0.0), np.sqrt(joint), degrees
