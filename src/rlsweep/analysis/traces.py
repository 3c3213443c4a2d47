"""One trial's records, reduced to a fixed number of points whatever their length."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd

from rlsweep.analysis.variants import Row
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import Kind
from rlsweep.results.summary import CURVE_COLUMNS, smooth
from rlsweep.results.trends import successes
from rlsweep.spec.metrics import reward_free

Axis = Literal["env_steps", "wall_time_s", "gradient_steps"]
Source = Literal["training", "evaluation"]
AXES: tuple[Axis, ...] = ("env_steps", "wall_time_s", "gradient_steps")
SOURCES: tuple[Source, ...] = ("training", "evaluation")
RETURN = "episode_return"
POINTS = 100
OUTCOME_BINS = 20
SUCCESS, OTHER = "success", "other"


@dataclass(frozen=True)
class Curve:
    x: np.ndarray
    y: np.ndarray


class TrialCurves:
    """Reads each kind of record at most once, and keeps only what is drawn."""

    def __init__(self, stored: StoredSweep, trial: Row, planned_steps: int) -> None:
        self._read = partial(stored.trial_rows, trial["trial"])
        self._trial, self._planned_steps = trial, planned_steps
        self._curves: dict[tuple[Source, str], Curve | None] = {}

    def curve(self, source: Source, axis: Axis, y: str = RETURN) -> Curve | None:
        if (source, y) not in self._curves:
            make = self._evaluation if source == "evaluation" else self._recorded
            self._curves[source, y] = make(y)
        found = self._curves[source, y]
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
        episodes = self._read("episodes", columns)
        if episodes.empty:
            return None, {}
        steps = episodes["env_steps"].to_numpy(dtype=float)
        heights = smooth(episodes["episode_return"].to_numpy())
        end = max(steps[-1], self._trial["env_steps"])
        return _thinned(steps, heights, end), _outcomes(episodes, steps / self._planned_steps)

    def _recorded(self, y: str) -> Curve | None:
        if y == RETURN:
            return self._training[0]
        kind: Kind = "episodes" if of_episodes(y) else "iterations"
        steps, values = _values(self._read(kind, ["env_steps", _column(y)]), y)
        if not len(steps):
            return None
        heights = smooth(values) if kind == "episodes" else values
        return _thinned(steps, heights, max(steps[-1], self._trial["env_steps"]))

    def _evaluation(self, y: str) -> Curve | None:
        rows = self._read("evaluations", ["env_steps", "kind", _column(y)])
        # The best policy's rescoring is left out: it was picked for being a peak.
        steps, values = _values(rows[rows["kind"] != "best"] if len(rows) else rows, y)
        steps, at = np.unique(steps, return_inverse=True)
        return Curve(steps, np.bincount(at, values) / np.bincount(at)) if len(steps) else None

    @cached_property
    def _clocks(self) -> dict[Axis, Curve]:
        rows = self._read("iterations", list(AXES))
        if rows.empty:
            return {}
        known = {axis: np.array([0, *rows[axis]], dtype=float) for axis in AXES}
        return {axis: Curve(known["env_steps"], known[axis]) for axis in AXES}


def of_episodes(y: str) -> bool:
    return y in (RETURN, "episode_length") or reward_free(y)


def _column(y: str) -> str:
    if y.startswith("outcome."):
        return "outcome"
    return "is_success" if y == "success_rate" else y.removeprefix("info.")


def _values(rows: pd.DataFrame, y: str) -> tuple[np.ndarray, np.ndarray]:
    """The env steps and the value of each row that has one."""
    if rows.empty:
        return np.array([]), np.array([])
    column = rows.get(_column(y), pd.Series(None, rows.index, object))
    if y == "success_rate":
        values = np.zeros(len(rows)) if (hits := successes(rows)) is None else hits
    elif y.startswith("outcome."):
        values = (column.astype(str) == y.removeprefix("outcome.")).to_numpy(float)
    else:
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    known = np.isfinite(values)
    return rows["env_steps"].to_numpy(float)[known], values[known]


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
