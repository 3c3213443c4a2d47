"""Fits to the runs: throughput at other worker counts, and the critical batch size.

Seconds per env step at w workers and E envs, with the batch held:

    serial + (a + b * ceil(E / w) / E) + (c + d * w)
             sampling                    sending, absent at w = 0

Each bracket is fitted to its own measured time, with no negative term. With overlap, learning
and sampling count as the longer of the two.

Rounds to target are taken to follow R = R_min + E_min / B for B env steps a round, so env steps
to target are E_min + R_min * B. At the critical batch, E_min / R_min, each is twice its least.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rlsweep.analysis.scaling.families import Family, largest_share, samplers
from rlsweep.analysis.scaling.timing import contended, overlaps, seconds_per_step
from rlsweep.analysis.variants import VariantResults, distinct, grouped

SPACING = 1.4


@dataclass(frozen=True)
class ThroughputForecast:
    like: VariantResults
    """A measured variant with the same batch."""
    workers: int
    steps_per_s: float


def forecasts(family: Family, counts: Sequence[int] = ()) -> list[ThroughputForecast]:
    """Forecasts for ``counts``; by default, for some larger counts that share the envs evenly."""
    return [found for series in family.series for found in _forecasts(series, family, counts)]


def fit_line(x: Sequence[float], y: Sequence[float]) -> tuple[float, float]:
    """Intercept and slope, neither negative, with the least squared relative error.

    Points at a single x are taken as proportional.
    """
    from scipy.optimize import nnls  # Slow to import, and `table` has no need of it.

    xs, ys = np.array(x, dtype=float), np.array(y, dtype=float)
    if not ys.all():
        return float(ys.mean()), 0.0
    terms = np.stack([(len(set(x)) > 1) / ys, xs / ys], axis=1)
    intercept, slope = nnls(terms, np.ones(len(ys)))[0]
    return float(intercept), float(slope)


def _forecasts(
    series: list[VariantResults], family: Family, counts: Sequence[int]
) -> list[ThroughputForecast]:
    envs = series[0].variant.num_envs
    points = [
        (result.variant.workers, split)
        for result in series
        if (split := seconds_per_step(result)) and not contended(result, family)
    ]
    if len({largest_share(envs, workers) for workers, _ in points}) < 2:
        return []
    remote = [(workers, split["sync"]) for workers, split in points if workers]
    a, b = fit_line(
        [largest_share(envs, workers) / envs for workers, _ in points],
        [split["sample"] for _, split in points],
    )
    c, d = fit_line(*zip(*remote, strict=True))
    learn, other = (
        float(np.mean([split[key] for _, split in points])) for key in ("learn", "other")
    )
    together = max if any(map(overlaps, series)) else operator.add
    run = {result.variant.workers for result in series}
    return [
        ThroughputForecast(
            series[0],
            w,
            1 / (together(learn, a + b * largest_share(envs, w) / envs) + other + c + d * w),
        )
        for w in sorted(set(counts) or _even_counts(envs, samplers(max(run))))
        if w not in run and w <= envs
    ]


def _even_counts(envs: int, beyond: int) -> list[int]:
    counts = [envs]
    for workers in range(envs // 2, beyond, -1):
        if envs % workers == 0 and workers * SPACING <= counts[-1]:
            counts.append(workers)
    return counts


@dataclass(frozen=True)
class CriticalBatch:
    steps_per_round: float
    """Infinite if larger batches cost no steps at all."""
    smallest: int
    largest: int
    sizes: int

    @property
    def within(self) -> float | None:
        """The estimate, unless it lies outside the batches that were run."""
        inside = self.smallest <= self.steps_per_round <= self.largest
        return self.steps_per_round if inside else None


def critical_batch(relatives: list[VariantResults]) -> CriticalBatch | None:
    """It takes three batch sizes, at equal updates a round, whose every seed reached the target."""
    complete = distinct([s for s in relatives if s.reached and not s.censored])
    by_updates = grouped(complete, lambda result: result.variant.gradient_steps_per_round)
    by_size = max(
        (grouped(same, lambda s: s.variant.steps_per_round) for same in by_updates.values()),
        key=len,
        default={},
    )
    if len(by_size) < 3:
        return None
    steps = [
        float(np.mean([result.values("steps_to_target").mean() for result in same]))
        for same in by_size.values()
    ]
    least_steps, least_rounds = fit_line(list(by_size), steps)
    critical = least_steps / least_rounds if least_rounds else np.inf
    return CriticalBatch(critical, min(by_size), max(by_size), len(by_size))
