"""One trial's records, reduced to a fixed number of points whatever their length."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from rlsweep.analysis.variants import Row
from rlsweep.results.store import Store
from rlsweep.results.summary import CURVE_COLUMNS, smooth

Axis = Literal["env_steps", "wall_time_s", "gradient_steps"]
Source = Literal["training", "evaluation"]
AXES: tuple[Axis, ...] = ("env_steps", "wall_time_s", "gradient_steps")
SOURCES: tuple[Source, ...] = ("training", "evaluation")
POINTS = 100
OUTCOME_BINS = 20
SUCCESS, OTHER = "success", "other"


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    y: np.ndarray


class TrialCurves:
    """Reads each kind of record at most once, and keeps only what is drawn."""

    def __init__(self, store: Store, trial: Row, planned_steps: int) -> None:
        self._store, self._trial, self._planned_steps = store, trial, planned_steps

    def curve(self, source: Source, axis: Axis) -> Curve | None:
        found = self._training[0] if source == "training" else self._evaluation
        if found is None or axis == "env_steps":
            return found
        clock = self._clocks.get(axis)
        return clock and Curve(np.interp(found.x, clock.x, clock.y), found.y)

    @property
    def outcomes(self) -> dict[str, np.ndarray]:
        """For each way of ending, the episodes in each twentieth of the planned steps."""
        return self._training[1]

    @cached_property
    def _training(self) -> tuple[Curve | None, dict[str, np.ndarray]]:
        columns = [*CURVE_COLUMNS, "outcome", "is_success"]
        episodes = self._store.rows(self._trial["trial"], "episodes", columns)
        if episodes.empty:
            return None, {}
        steps = episodes["env_steps"].to_numpy(dtype=float)
        heights = smooth(episodes["episode_return"].to_numpy())
        end = max(steps[-1], self._trial["env_steps"])
        return _thinned(steps, heights, end), _outcomes(episodes, steps / self._planned_steps)

    @cached_property
    def _evaluation(self) -> Curve | None:
        columns = ["env_steps", "kind", "episode_return"]
        rows = self._store.rows(self._trial["trial"], "evaluations", columns)
        if rows.empty:
            return None
        # The best policy's rescoring is left out: it was picked for being a peak.
        kept = rows["kind"].to_numpy() != "best"
        steps, at = np.unique(rows["env_steps"].to_numpy(dtype=float)[kept], return_inverse=True)
        totals = np.bincount(at, rows["episode_return"].to_numpy(dtype=float)[kept])
        return Curve(steps, totals / np.bincount(at)) if len(steps) else None

    @cached_property
    def _clocks(self) -> dict[Axis, Curve]:
        rows = self._store.rows(self._trial["trial"], "iterations", list(AXES))
        if rows.empty:
            return {}
        known = {axis: np.array([0, *rows[axis]], dtype=float) for axis in AXES}
        return {axis: Curve(known["env_steps"], known[axis]) for axis in AXES}


def _thinned(steps: np.ndarray, heights: np.ndarray, end: float) -> Curve:
    """The curve's mean height over each hundredth of the run, from its first episode on."""
    if end <= steps[0]:
        return Curve(steps[-1:], heights[-1:])
    marks = np.linspace(0, end, POINTS + 1)
    edges = np.array([steps[0], *marks[marks > steps[0]]])
    knots = np.append(steps, end)
    area = np.interp(edges, knots, np.append(0, np.cumsum(heights * np.diff(knots))))
    # Dividing sums blurs the last digits, and seeds that all score 500 should still agree.
    means = np.clip(np.diff(area) / np.diff(edges), heights.min(), heights.max())
    return Curve(edges[1:], means)


def _outcomes(episodes: pd.DataFrame, progress: np.ndarray) -> dict[str, np.ndarray]:
    if "outcome" in episodes and episodes["outcome"].notna().any():
        codes, found = pd.factorize(episodes["outcome"])
        names = [str(name) for name in found]
    else:
        hits = episodes["is_success"].eq(True).fillna(False) if "is_success" in episodes else False
        codes, names = np.where(hits, 0, np.full(len(episodes), -1)), [SUCCESS]
    bins = np.clip(np.ceil(progress * OUTCOME_BINS).astype(int) - 1, 0, OUTCOME_BINS - 1)
    counts: dict[str, np.ndarray] = {}
    for code in np.unique(codes):
        name = names[code] if code >= 0 else OTHER
        counts[name] = counts.get(name, 0) + np.bincount(
            bins[codes == code], minlength=OUTCOME_BINS
        )
    return counts
