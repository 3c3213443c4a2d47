"""Learning curves across seeds. The report's curves.js smooths and bands them the same way."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from statistics import fmean
from typing import Literal

import numpy as np
import pandas as pd

from rlsweep.analysis.estimates import Limits, half_widths, limits_of
from rlsweep.analysis.traces import RATING, RETURN, Axis, Source, TrialTraces, of_episodes
from rlsweep.analysis.variants import VariantResults, distinct, grouped
from rlsweep.errors import InputError
from rlsweep.results.frames import StoredSweep
from rlsweep.spelling import misspelling_of

SMOOTHING = 0.1
"""``train_return`` covers the last tenth of training too, so a curve ends at it."""
BandKind = Literal["ci", "se", "sd", "range", "none"]
FEWEST_FOR_CI = 5
FEWEST_RECORDS = 20
MOST_LESSONS = 50
"""More marks than this would hide the curve."""


@dataclass(frozen=True)
class SeedTraces:
    """One variant's seeds on common env steps. ``means`` and ``counts`` are [seed, point]."""

    seeds: list[int]
    env_steps: np.ndarray
    means: np.ndarray
    counts: np.ndarray

    def smoothed(self, share: float) -> np.ndarray:
        """At each point, the mean of the records in the last ``share`` of the steps so far.

        A few episodes would be only the short ones, so the window then reaches further back, up to
        ``share`` of the whole run. Where it has no record, the value before it holds.
        """
        ends = np.arange(1, len(self.env_steps) + 1)
        widths = np.maximum(1, np.ceil(share * ends - 1e-9))
        back = ends[:, None] - ends
        # [seed, point, earlier point]: the records after the earlier one, up to the point.
        total = self.counts.cumsum(axis=1)
        since = total[:, :, None] - total[:, None, :]
        needed = (back < widths[:, None]) | (since < FEWEST_RECORDS)
        weights = self.counts[:, None, :] * (needed & (back >= 0) & (back < widths[-1]))
        counts = weights.sum(axis=2)
        sums = (weights * np.nan_to_num(self.means)[:, None, :]).sum(axis=2)
        latest = np.maximum.accumulate(np.where(counts > 0, ends - 1, 0), axis=1)
        return np.take_along_axis(sums / np.where(counts, counts, np.nan), latest, axis=1)

    def merged(self, points: int) -> "SeedTraces":
        """With each ``points`` neighbours as one."""
        shape = len(self.seeds), -1, points
        counts = self.counts.reshape(shape).sum(axis=2)
        sums = (np.nan_to_num(self.means) * self.counts).reshape(shape).sum(axis=2)
        means = sums / np.where(counts, counts, np.nan)
        return SeedTraces(self.seeds, self.env_steps[points - 1 :: points], means, counts)


@dataclass(frozen=True)
class Curve:
    """``heights`` is [seed, point], and covers only the points at which every seed has a value."""

    seeds: list[int]
    x: np.ndarray
    heights: np.ndarray
    lessons: tuple[int, ...] = ()
    """The points at which a curriculum moved on."""

    @property
    def mean(self) -> np.ndarray:
        return np.asarray(self.heights.mean(axis=0))

    def band(self, kind: BandKind) -> tuple[np.ndarray, np.ndarray]:
        """Its lower and upper edge, which are NaN where there is none."""
        if kind == "range":
            return self.heights.min(axis=0), self.heights.max(axis=0)
        if kind == "none" or len(self.seeds) < 2:
            half = self.mean * np.nan
        elif kind == "ci":
            half = half_widths(self.heights)
        else:
            half = self.heights.std(axis=0, ddof=1)
            half /= math.sqrt(len(self.seeds)) if kind == "se" else 1
        return self.mean - half, self.mean + half


def default_band(seeds: list[int]) -> BandKind:
    """For curves with these numbers of seeds. An interval from a few can fill the whole panel."""
    return "ci" if np.median(seeds or [0]) >= FEWEST_FOR_CI else "range"


def are_games(results: list[VariantResults]) -> bool:
    return bool(results) and all(result.is_game for result in results)


class Curves:
    def __init__(self, stored: StoredSweep) -> None:
        self._stored = stored
        self._trials: dict[str, dict[int, TrialTraces]] = {}

    def trials(self, result: VariantResults) -> dict[int, TrialTraces]:
        """The finished seeds. A variant that has none yet shows those that have begun.

        Those are drawn as far as all have come, so that no mean holds a seed's stale value.
        """
        if result.name not in self._trials:
            trials = result.finished or [trial for trial in result.trials if trial["env_steps"]]
            manifests = self._stored.manifests
            drawn = [t for t in trials if manifests[t["trial"]].summary.episodes] or trials
            shortest = min((trial["env_steps"] for trial in drawn), default=0)
            self._trials[result.name] = {
                t["seed"]: TrialTraces(
                    self._stored,
                    t["trial"],
                    t["env_steps"] if result.finished else shortest,
                    result.variant,
                    result.is_game,
                )
                for t in trials
            }
        return self._trials[result.name]

    def recorded(self, results: list[VariantResults], source: Source) -> list[str]:
        """The figures that any of these variants has."""
        trials = [trial for result in results for trial in self.trials(result).values()]
        if source == "evaluation":
            return list(dict.fromkeys(y for trial in trials for y in trial.evaluations))
        return list(dict.fromkeys(y for t in trials for y in (*t.episodes, *t.iterations)))

    def resolve(
        self, results: list[VariantResults], source: Source, y: str, place: str
    ) -> tuple[Source, str]:
        """A key of ``record_info`` may be given without its ``info.``.

        In a game the rating stands in for the training return, and outcomes are of evaluation.
        """
        if are_games(results) and (y == RATING or (source, y) == ("training", RETURN)):
            return "evaluation", RATING
        if are_games(results) and y.startswith("outcome."):
            source = "evaluation"
        if y == RETURN:
            return source, y
        known = list(dict.fromkeys([RETURN, *self.recorded(results, source)]))
        # The table gives a share of 0 to what a trial never saw, even if none saw it here.
        never = "cut_rate", "match_points", RATING
        known += [y for y in self._stored.trials if of_episodes(y) and y not in (*known, *never)]
        if found := [column for column in (y, f"info.{y}") if column in known]:
            return source, found[0]
        raise InputError(place, *self._why_no_curve(results, source, y, known))

    def _why_no_curve(
        self, results: list[VariantResults], source: Source, y: str, known: list[str]
    ) -> tuple[str, str]:
        choices = f"Choose from {', '.join(known)}."
        other: Source = "training" if source == "evaluation" else "evaluation"
        if {y, f"info.{y}"} & set(self.recorded(results, other)):
            return f"{y} is recorded only in {other}.", f"Ask for the curves of {other}."
        if y == "success_rate":
            return "the env reported no success.", "Set is_success in its info, and run again."
        if y in self._stored.trials:
            return f"{y} has one value for each trial, and so no curve.", choices
        if meant := misspelling_of(y, known):
            return f"{y} is not a column of these results.", f"Did you mean {meant}?"
        if y.startswith("info."):
            remedy = f"Add {y.removeprefix('info.')} to record_info, and run again."
            return f"{y} was not recorded.", remedy
        return f"{y} is not a column of these results.", choices

    def seed_traces(self, result: VariantResults, source: Source, y: str) -> SeedTraces | None:
        found = {
            seed: t for seed, own in self.trials(result).items() if (t := own.trace(source, y))
        }
        if not found:
            return None
        traces = list(found.values())
        if source == "training":
            steps = np.mean([trace.env_steps for trace in traces], axis=0)
            means, counts = [trace.means for trace in traces], [trace.counts for trace in traces]
            return SeedTraces(list(found), steps, np.array(means), np.array(counts))
        # Finished seeds may end a few steps apart. Others are drawn as far as all have come.
        steps = (max if result.finished else min)(traces, key=lambda t: t.env_steps[-1]).env_steps
        scores = np.array(
            [np.interp(steps, t.env_steps[t.counts > 0], t.means[t.counts > 0]) for t in traces]
        )
        return SeedTraces(list(found), steps, scores, np.ones(scores.shape, int))

    def clock(self, results: list[VariantResults], axis: Axis, steps: np.ndarray) -> np.ndarray:
        """Where these env steps lie on an axis, on average over the seeds."""
        trials = [trial for result in results for trial in self.trials(result).values()]
        if axis == "env_steps":
            return steps
        return np.asarray(np.mean([trial.clock(axis, steps) for trial in trials], axis=0))

    def curve(
        self,
        results: list[VariantResults],
        source: Source,
        axis: Axis,
        y: str = RETURN,
        smoothing: float = SMOOTHING,
    ) -> Curve | None:
        """Several variants are first averaged within each seed, as the seed is the unit."""
        found = [s for result in distinct(results) if (s := self.seed_traces(result, source, y))]
        if not found:
            return None
        shortest = min(found, key=lambda traces: traces.env_steps[-1])
        # Envs that end their episodes together would otherwise draw a staircase.
        steps = shortest.env_steps[np.append(shortest.counts[:, :-1].any(axis=0), True)]
        lines = [
            (seed, np.interp(steps, traces.env_steps, line))
            for traces in found
            for seed, line in zip(
                traces.seeds,
                traces.smoothed(smoothing) if source == "training" else traces.means,
                strict=True,
            )
        ]
        seeds = grouped(lines, lambda pair: pair[0])
        heights = np.array([np.mean([line for _, line in own], axis=0) for own in seeds.values()])
        known = np.isfinite(heights).all(axis=0)
        if not known.any():
            return None
        begun = np.searchsorted(steps[known], self.lesson_steps(results))
        lessons = tuple(np.minimum(begun, known.sum() - 1).tolist())
        x = self.clock(results, axis, steps[known])
        return Curve(list(seeds), x, heights[:, known], lessons)

    def lesson_steps(self, results: list[VariantResults]) -> list[float]:
        """When each lesson after the first began, on average over the seeds that reached it."""
        manifests = self._stored.manifests
        trials = [t for result in results for t in result.finished or result.trials]
        own = [manifests[t["trial"]].summary.lessons[1:] for t in trials if t["env_steps"]]
        begun = [fmean(each[0] for each in same if each) for same in zip_longest(*own)]
        return begun[:: 1 + len(begun) // MOST_LESSONS]

    def frame(
        self, results: list[VariantResults], source: Source, axis: Axis, y: str, smoothing: float
    ) -> pd.DataFrame:
        columns = ["variant", axis, "seeds", *(f"{y}{e}" for e in ("", "_low", "_high"))]
        rows = [
            (result.name, x, len(curve.seeds), mean, low, high)
            for result in results
            if (curve := self.curve([result], source, axis, y, smoothing))
            for band in [np.clip(curve.band("ci"), *_limits(result, source, y, curve))]
            for x, mean, low, high in zip(curve.x, curve.mean, *band, strict=True)
        ]
        return pd.DataFrame(rows, columns=columns)


def _limits(result: VariantResults, source: Source, y: str, curve: Curve) -> Limits:
    low, high = limits_of([curve.heights.min(), curve.heights.max()])
    if y == RETURN:
        least, most = result.limits("train_return" if source == "training" else "final_return")
        return min(low, least), most if most >= curve.heights.max() else high
    return low, high
