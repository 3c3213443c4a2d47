"""Learning curves across seeds."""

import difflib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rlsweep.analysis.estimates import half_widths
from rlsweep.analysis.traces import (
    OTHER,
    OUTCOME_BINS,
    RETURN,
    Axis,
    Curve,
    Source,
    TrialCurves,
    of_episodes,
)
from rlsweep.analysis.variants import VariantResults, distinct, grouped
from rlsweep.errors import InputError
from rlsweep.results.frames import StoredSweep
from rlsweep.spec.metrics import reward_free


@dataclass(frozen=True)
class Band:
    """The mean over seeds and its pointwise interval, which is NaN where there is none."""

    x: np.ndarray
    mean: np.ndarray
    half_width: np.ndarray
    seeds: list[Curve]


class Curves:
    def __init__(self, stored: StoredSweep) -> None:
        self._stored = stored
        self._traces: dict[str, TrialCurves] = {}

    def traces(self, result: VariantResults) -> list[tuple[int, TrialCurves]]:
        """The finished seeds. A variant that has none yet shows those that have begun."""
        trials = result.finished or [trial for trial in result.trials if trial["env_steps"]]
        return [
            (
                t["seed"],
                self._traces.setdefault(
                    t["trial"], TrialCurves(self._stored, t, result.variant.steps)
                ),
            )
            for t in trials
        ]

    def band(
        self, results: list[VariantResults], source: Source, axis: Axis, y: str = RETURN
    ) -> Band | None:
        """Several variants are first averaged within each seed, as the seed is the unit."""
        pool = results if axis == "wall_time_s" else distinct(results)
        found = [
            (seed, curve)
            for result in pool
            for seed, trace in self.traces(result)
            if (curve := trace.curve(source, axis, y))
        ]
        seeds = []
        for pairs in grouped(found, lambda pair: pair[0]).values():
            x, heights = _aligned([curve for _, curve in pairs])
            if len(x):
                seeds.append(Curve(x, heights.mean(axis=0)))
        if not seeds:
            return None
        x, heights = _aligned(seeds)
        return Band(x, heights.mean(axis=0), half_widths(heights), seeds)

    def columns(self) -> list[str]:
        """All that can be drawn along training. One trial of each algorithm shows its figures."""
        trials = self._stored.trials
        if trials.empty:
            return [RETURN]
        found = [c for c in trials if reward_free(c) and trials[c].notna().any()]
        longest = trials.sort_values("env_steps").drop_duplicates(["algorithm", "env"], keep="last")
        for trial in longest["trial"]:
            found += [c for c in self._stored.trial_rows(trial, "iterations") if c != "env_steps"]
        return list(dict.fromkeys([RETURN, "episode_length", *found]))

    def resolve(self, y: str, source: Source, place: str) -> str:
        """A key of ``record_info`` may be given without its ``info.``."""
        known = [c for c in self.columns() if source == "training" or of_episodes(c)]
        if found := [column for column in (y, f"info.{y}") if column in known]:
            return found[0]
        close = difflib.get_close_matches(y, known, 1)
        remedy = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
        raise InputError(place, f"{y} was not recorded in {source}.", remedy)

    def outcomes(self, result: VariantResults) -> dict[str, np.ndarray]:
        """Each outcome's share along training, averaged over seeds; NaN where no episode ended."""
        seeds = [trace.outcomes for _, trace in self.traces(result) if trace.outcomes]
        names = list(dict.fromkeys(name for seed in seeds for name in seed))
        if not set(names) - {OTHER}:
            return {}
        none = np.zeros(OUTCOME_BINS)
        counts = np.array([[seed.get(name, none) for name in names] for seed in seeds])
        ended = counts.sum(axis=1, keepdims=True)
        with np.errstate(invalid="ignore"):
            shares = np.nansum(counts / ended, axis=0) / (ended > 0).sum(axis=0)
        return dict(zip(names, shares, strict=True))

    def frame(
        self, results: list[VariantResults], source: Source, axis: Axis, y: str = RETURN
    ) -> pd.DataFrame:
        columns = ["variant", axis, "seeds", *(f"{y}{e}" for e in ("", "_low", "_high"))]
        rows = [
            (result.name, x, len(band.seeds), mean, mean - half, mean + half)
            for result in results
            if (band := self.band([result], source, axis, y))
            for x, mean, half in zip(band.x, band.mean, band.half_width, strict=True)
        ]
        return pd.DataFrame(rows, columns=columns)


def _aligned(curves: list[Curve]) -> tuple[np.ndarray, np.ndarray]:
    """Common x [point] and heights [curve, point], only where every curve has a value.

    Going on past the shortest would average a changing set of seeds.
    """
    start, end = max(curve.x[0] for curve in curves), min(curve.x[-1] for curve in curves)
    x = np.unique(np.clip(curves[0].x, start, end)) if start <= end else np.array([])
    return x, np.array([np.interp(x, curve.x, curve.y) for curve in curves])
