"""One trial's records, reduced to a fixed number of points whatever their length."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np
import pandas as pd

from rlsweep.analysis.wording import is_share
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import VariantRecord
from rlsweep.results.trends import successes

Axis = Literal["env_steps", "wall_time_s", "gradient_steps"]
Source = Literal["training", "evaluation"]
AXES: tuple[Axis, ...] = ("env_steps", "wall_time_s", "gradient_steps")
SOURCES: tuple[Source, ...] = ("training", "evaluation")
RETURN = "episode_return"
RATING = "rating"
POINTS = 100


@dataclass(frozen=True)
class Trace:
    """A figure's mean at each point, and the number of records behind it. No record gives NaN."""

    env_steps: np.ndarray
    means: np.ndarray
    counts: np.ndarray


class TrialTraces:
    """Reads each kind of record at most once, and keeps only what is drawn.

    In training, a point stands for the records of one hundredth of ``end`` env steps. Any
    after ``end`` are left out.
    """

    def __init__(
        self, stored: StoredSweep, trial: str, end: float, variant: VariantRecord, is_game: bool
    ) -> None:
        self._read = partial(stored.trial_rows, trial)
        self.end, self._num_envs = end, variant.num_envs
        self._info = list(variant.settings.get("record_info") or [])
        self._ratings = stored.manifests[trial].summary.ratings
        self._is_game = is_game

    def trace(self, source: Source, y: str) -> Trace | None:
        found = self.evaluations if source == "evaluation" else self.episodes
        if is_share(y) and y not in found and (ended := found.get(RETURN)):
            # Envs report a success or an outcome only when it happens.
            return Trace(ended.env_steps, ended.means * 0, ended.counts)
        if source == "evaluation" or of_episodes(y):
            return found.get(y)
        return self.iterations.get(y)

    def clock(self, axis: Axis, env_steps: np.ndarray) -> np.ndarray:
        """The time or the gradient steps that it had taken at these env steps."""
        clocks = self._iterations[1]
        return np.interp(env_steps, clocks["env_steps"], clocks[axis])

    @cached_property
    def episodes(self) -> dict[str, Trace]:
        rows = self._read("episodes", self._columns)
        found = self._binned(rows, self._figures(rows)) if len(rows) else {}
        if self._is_game:
            # Against oneself, the return and the wins stay level however much is learned.
            return {y: t for y, t in found.items() if y != RETURN and not y.startswith("outcome.")}
        return found

    @property
    def iterations(self) -> dict[str, Trace]:
        return self._iterations[0]

    @cached_property
    def evaluations(self) -> dict[str, Trace]:
        rows = self._read("evaluations", [*self._columns, "kind"])
        if rows.empty:
            return {}
        steps, kind = rows["env_steps"].to_numpy(float), rows["kind"].to_numpy(object)
        # The last point is the table's final score. The best policy was picked for being a peak.
        kept = (kind == "final") | ((kind != "best") & ~np.isin(steps, steps[kind == "final"]))
        marks, index = np.unique(steps[kept], return_inverse=True)
        found = _traces(marks, index, {y: v[kept] for y, v in self._figures(rows).items()})
        if not self._ratings:
            return found
        rated_at, ratings, _ = np.array(self._ratings).T
        return {RATING: Trace(rated_at, ratings, np.ones(len(ratings), int))} | found

    @cached_property
    def _iterations(self) -> tuple[dict[str, Trace], dict[Axis, np.ndarray]]:
        rows = self._read("iterations")
        figures = {str(y): _numbers(column) for y, column in rows.items()}
        clocks = {axis: np.append(0.0, figures.get(axis, [])) for axis in AXES}
        figures.pop("env_steps", None)
        return (self._binned(rows, figures) if len(rows) else {}), clocks

    @property
    def _columns(self) -> list[str]:
        known = ["env_steps", RETURN, "episode_length", "is_success", "outcome"]
        return list(dict.fromkeys([*known, *self._info]))

    def _figures(self, episodes: pd.DataFrame) -> dict[str, np.ndarray]:
        figures = {y: _numbers(episodes[y]) for y in (RETURN, "episode_length")}
        if (hits := successes(episodes)) is not None:
            figures["success_rate"] = hits
        if "outcome" in episodes:
            codes, names = pd.factorize(episodes["outcome"])
            figures |= {f"outcome.{name}": 1.0 * (codes == n) for n, name in enumerate(names)}
        return figures | {f"info.{k}": _numbers(episodes[k]) for k in self._info if k in episodes}

    def _binned(self, rows: pd.DataFrame, figures: dict[str, np.ndarray]) -> dict[str, Trace]:
        steps = rows["env_steps"].to_numpy(float)
        # Episodes that end in one step of the envs share a point, or a few of them would make one
        # of their own. The last tenth keeps those that make the table's train_return.
        together = np.ceil(steps / self._num_envs) * self._num_envs
        last = np.where(steps > 0.9 * self.end, POINTS, POINTS * 9 // 10)
        index = np.clip(np.ceil(together * POINTS / self.end), 1, last).astype(int) - 1
        figures = {y: np.where(steps <= self.end, values, np.nan) for y, values in figures.items()}
        return _traces(self.end * np.arange(1, POINTS + 1) / POINTS, index, figures)


def of_episodes(y: str) -> bool:
    return y in (RETURN, RATING, "episode_length") or y.startswith("info.") or is_share(y)


def _numbers(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "fiub":
        return column.to_numpy(float)
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _traces(
    env_steps: np.ndarray, index: np.ndarray, figures: dict[str, np.ndarray]
) -> dict[str, Trace]:
    """``index`` gives each record's point. A figure without a finite value is left out."""
    found = {}
    for y, values in figures.items():
        if (known := np.isfinite(values)).any():
            counts = np.bincount(index[known], minlength=len(env_steps))
            sums = np.bincount(index[known], values[known], len(env_steps))
            found[y] = Trace(env_steps, sums / np.where(counts, counts, np.nan), counts)
    return found
