"""Means with intervals, and tests between them. The unit is always the seed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from rlsweep.analysis.wording import number, plus_minus

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 1000


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds. ``half_width`` is None for one seed, and for seeds that all agree."""

    seeds: int
    mean: float
    half_width: float | None

    @property
    def low(self) -> float | None:
        return None if self.half_width is None else self.mean - self.half_width

    @property
    def high(self) -> float | None:
        return None if self.half_width is None else self.mean + self.half_width

    def __str__(self) -> str:
        if self.half_width is not None:
            return plus_minus(self.mean, self.half_width)
        agreeing = f"{self.seeds} of {self.seeds} at " if self.seeds > 1 else ""
        return agreeing + number(self.mean)


def t_quantile(degrees: float) -> float:
    return float(special.stdtrit(degrees, 1 - ALPHA / 2))


def variance(values: np.ndarray) -> float:
    """The sample variance, and exactly 0 where the values differ only by rounding."""
    return 0.0 if _flat(values) else float(values.var(ddof=1))


def half_widths(values: np.ndarray) -> np.ndarray:
    """Half of Student's 95% interval for each column of [seed, column]; NaN with no spread."""
    seeds = len(values)
    if seeds < 2:
        return np.full(values.shape[1], np.nan)
    spread = np.where(_flat(values), np.nan, values.std(axis=0, ddof=1))
    return t_quantile(seeds - 1) * spread / math.sqrt(seeds)


def estimate(values: np.ndarray) -> Estimate | None:
    """The mean with its interval; None for no values."""
    if not len(values):
        return None
    half_width = float(half_widths(values[:, None])[0])
    return Estimate(len(values), float(values.mean()), None if np.isnan(half_width) else half_width)


def p_values(groups: Sequence[np.ndarray]) -> np.ndarray:
    """Welch's two-sided test between all pairs of groups of two or more seeds: [group, group].

    Welch's test is undefined where neither group has any spread. There the p-value is the
    greatest chance that one two-valued distribution splits n and m seeds so cleanly:
    2 q^n (1 - q)^m at q = n / (n + m).
    """
    n = np.array([len(group) for group in groups], dtype=float)
    mean = np.array([group.mean() for group in groups])
    error = np.array([variance(group) for group in groups]) / n
    joint = error[:, None] + error
    with np.errstate(divide="ignore", invalid="ignore"):
        part = error**2 / (n - 1)
        t = np.abs(mean[:, None] - mean) / np.sqrt(joint)
        welch = 2 * special.stdtr(joint**2 / (part[:, None] + part), -t)
    q = n[:, None] / (n[:, None] + n)
    clean_split = 2 * q ** n[:, None] * (1 - q) ** n
    equal = np.isclose(mean[:, None], mean, rtol=1e-9, atol=0)
    return np.where(equal, 1.0, np.where(joint > 0, welch, clean_split))


def corrected_p_values(groups: Sequence[np.ndarray]) -> np.ndarray:
    """``p_values`` after Holm's correction over all pairs.

    Correcting only for the pairs with the observed best would ignore that it was picked by looking.
    """
    rows, columns = np.triu_indices(len(groups), 1)
    raw = p_values(groups)[rows, columns]
    order = np.argsort(raw)
    stepped = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    corrected = np.ones((len(groups), len(groups)))
    corrected[rows[order], columns[order]] = np.minimum(stepped, 1)
    return np.minimum(corrected, corrected.T)


def more_seeds(a: np.ndarray, b: np.ndarray, pairs: int) -> int | None:
    """The further seeds each that would tell two groups apart four times in five.

    It takes the observed gap and spreads as true, and the level as ``ALPHA / pairs``.
    None if no number up to ``MOST_SEEDS`` would do.
    """
    gap, level = abs(a.mean() - b.mean()), ALPHA / pairs
    spread_a, spread_b = variance(a), variance(b)
    n = np.arange(min(len(a), len(b)) + 1, MOST_SEEDS + 1)
    if spread_a + spread_b:
        degrees = (n - 1) * (spread_a + spread_b) ** 2 / (spread_a**2 + spread_b**2)
        needed = special.stdtrit(degrees, 1 - level / 2) + special.stdtrit(degrees, POWER)
        enough = gap * np.sqrt(n / (spread_a + spread_b)) >= needed
    else:
        enough = (2 * 0.25**n < level) & (gap > 0)
    return int(enough.argmax()) + 1 if enough.any() else None


def _flat(values: np.ndarray) -> np.ndarray:
    return np.ptp(values, axis=0) <= 1e-9 * np.abs(values).max(axis=0)
