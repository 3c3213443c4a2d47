"""Means with intervals. The unit is always the seed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import special

from rlsweep.analysis.wording import Cell, number, percent, plus_minus

Limits = tuple[float, float]
ALPHA = 0.05
_GAP_IN_RANGES = {4: 8, 5: 4}
"""By the number of seeds, 3 from six on. One normal group shows such a gap under 1 time in 20."""


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds. ``half_width`` is None for one seed, and for seeds that all agree."""

    seeds: int
    mean: float
    half_width: float | None
    bounds: Limits = (-math.inf, math.inf)
    """The least and the most that a seed can score. The interval ends there."""
    in_percent: bool = False

    @property
    def low(self) -> float | None:
        return None if self.half_width is None else max(self.mean - self.half_width, self.bounds[0])

    @property
    def high(self) -> float | None:
        return None if self.half_width is None else min(self.mean + self.half_width, self.bounds[1])

    @property
    def cell(self) -> Cell:
        show, mean = percent if self.in_percent else number, self.mean
        if self.half_width is None:
            return Cell(show(mean), mean, remark="every seed" * (self.seeds > 1))
        if self.low in self.bounds or self.high in self.bounds:
            ends = f"CI {show(self.low or 0)} to {show(self.high or 0)}"
            return Cell(show(mean), mean, "CI", remark=ends)
        if self.in_percent:
            return Cell(f"{percent(mean)} ± {percent(self.half_width)}", mean, "±")
        return Cell(plus_minus(mean, self.half_width), mean, "±")

    def __str__(self) -> str:
        return str(self.cell)


def limits_of(seen: Iterable[float]) -> Limits:
    """Envs state no range for a return or a metric. It shows as a 0 or a 1 that nothing passes."""
    values = [value for value in seen if math.isfinite(value)] or [-math.inf, math.inf]
    least, most = min(values), max(values)
    unit = least >= -1 and most <= 1
    return (
        0.0 if least >= 0 else -1.0 if unit else -math.inf,
        0.0 if most <= 0 and least < 0 else 1.0 if unit else math.inf,
    )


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


def two_groups(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The high and the low seeds, where a mean between them would describe neither.

    The gap must be wide both beside each group's own range and beside the scores themselves. Of
    three seeds, two always lie closer together, so three show no groups.
    """
    if len(values) < 4:
        return None
    ordered = np.sort(values)
    low, high = np.split(ordered, [np.diff(ordered).argmax() + 1])
    ranges = _GAP_IN_RANGES.get(len(values), 3) * max(np.ptp(low), np.ptp(high))
    least = max(ranges, np.abs(ordered).max() / 4)
    return (high, low) if high[0] - low[-1] > least else None


def _flat(values: np.ndarray) -> np.ndarray:
    return np.ptp(values, axis=0) <= 1e-9 * np.abs(values).max(axis=0)
