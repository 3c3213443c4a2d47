"""What a trial has seen so far, and the summary of it."""

import hashlib
from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from rlsweep.evaluation.rating import Rating, Result
from rlsweep.results.events import Point
from rlsweep.results.records import Kind, Summary
from rlsweep.results.summary import (
    CURVE_COLUMNS,
    FINAL_LESSON,
    SMOOTHING_EPISODES,
    score_figures,
    training_figures,
)
from rlsweep.results.writer import TrialWriter
from rlsweep.training.job import Job

TIMES = ("sample_time_s", "learn_time_s", "sync_time_s")
_ITERATION_COLUMNS = ["env_steps", "gradient_steps"]


@dataclass
class Totals:
    """The running totals that a checkpoint carries."""

    startup_time_s: float = 0.0
    train_time_s: float = 0.0
    eval_time_s: float = 0.0
    times: dict[str, float] = field(default_factory=lambda: dict.fromkeys(TIMES, 0.0))
    times_reported: dict[str, float] = field(default_factory=lambda: dict.fromkeys(TIMES, 0.0))
    reported_at: int = 0
    reported_time_s: float = 0.0
    evaluated_at: int = 0
    best_policy: bytes | None = None
    """The one with the highest periodic evaluation. It has yet to prove better than the last."""
    best_score: float = 0.0
    best_episodes: list[list[float]] = field(default_factory=list)
    best_env_steps: int | None = None
    results: list[Result] = field(default_factory=list)
    """In a game, those of the matches behind ``ratings``."""
    ratings: list[Rating] = field(default_factory=list)
    earlier_policies: list[tuple[int, bytes]] = field(default_factory=list)
    """With their env steps: those that the next policy to be rated will play."""
    scoring: str | None = None
    """That of the job under which ``best_policy`` was chosen."""
    resumed: bool = False
    exact: bool = True
    inexact_reason: str | None = None
    oversubscribed: bool = False


class Recorder:
    """Queues rows for the store, and keeps three numbers an episode for the summary."""

    def __init__(self, job: Job, writer: TrialWriter, totals: Totals) -> None:
        self._job, self._writer, self.totals = job, writer, totals
        names = [n for n in CURVE_COLUMNS if n != FINAL_LESSON or job.settings.curriculum]
        self._curve = _columns(writer.stored("episodes", names), names)
        self._updates = _columns(
            writer.stored("iterations", _ITERATION_COLUMNS), _ITERATION_COLUMNS
        )
        self._recent: deque[dict[str, Any]] = deque(maxlen=SMOOTHING_EPISODES)
        self.points: list[Point] = []
        # Against an opponent that learns too, the return says nothing of progress.
        self._returns_count = not job.resolved.facts.competitive

    def add_episodes(self, rows: list[dict[str, Any]]) -> None:
        for row in rows:
            row["wall_time_s"] = self.totals.train_time_s
            for name, column in self._curve.items():
                column.append(row[name])
        self._writer.pending["episodes"] += rows
        self._recent += rows

    def add_report(self, env_steps: int, gradient_steps: int, losses: dict[str, float]) -> None:
        totals = self.totals
        spent = {name: totals.times[name] - totals.times_reported[name] for name in TIMES}
        row = {"env_steps": env_steps, "gradient_steps": gradient_steps}
        self._writer.pending["iterations"].append(
            {**row, "wall_time_s": totals.train_time_s, **spent, **losses}
        )
        for name, column in self._updates.items():
            column.append(row[name])
        scalars = {f"loss/{name}": value for name, value in losses.items()}
        if seconds := totals.train_time_s - totals.reported_time_s:
            scalars["speed/steps_per_s"] = (env_steps - totals.reported_at) / seconds
        if (recent := self.recent_return()) is not None:
            scalars["return/training"] = recent
        if self._recent:
            scalars |= self._info_means(list(self._recent), "training")
            if self._job.settings.curriculum:
                scalars["curriculum/lesson"] = self._recent[-1]["lesson"]
        self.points.append((env_steps, scalars))
        totals.reported_at, totals.times_reported = env_steps, dict(totals.times)
        totals.reported_time_s = totals.train_time_s

    def add_evaluation(
        self, env_steps: int, kind: str, rows: list[dict[str, Any]], mean: float
    ) -> None:
        self._writer.pending["evaluations"] += [
            {"env_steps": env_steps, "kind": kind, **row} for row in rows
        ]
        if kind == "periodic":
            scalars = {"return/evaluation": mean, **self._info_means(rows, "evaluation")}
            self.points.append((env_steps, scalars))

    def _info_means(self, rows: list[dict[str, Any]], when: str) -> dict[str, float]:
        figures = score_figures(rows, self._job.settings.record_info)
        means = {f"info.{key}/{when}": mean for key, mean in figures["final_info"].items()}
        if "success_rate" in figures:
            means[f"success_rate/{when}"] = figures["success_rate"]
        return means

    def recent_return(self) -> float | None:
        recent = self._curve["episode_return"][-SMOOTHING_EPISODES:]
        return sum(recent) / len(recent) if recent and self._returns_count else None

    def rows(self, kind: Kind, columns: list[str]) -> pd.DataFrame:
        """Those up to the checkpoint, and those that wait for the next commit."""
        parts = self._writer.stored(kind, columns), pd.DataFrame(self._writer.pending[kind])
        return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)

    def fingerprint(self, policy: bytes) -> str:
        parts = (
            self._curve["env_steps"].tobytes(),
            self._curve["episode_return"].tobytes(),
            policy,
        )
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]

    def show(self, env_steps: int, gradient_steps: int, early: list[dict[str, Any]]) -> None:
        """Let readers see the rows so far, and the ``early`` episodes of an unfinished round."""
        if live := self._writer.live:
            for row in early:
                row.setdefault("wall_time_s", self.totals.train_time_s)
            early = sorted(early, key=lambda row: row["env_steps"])
            figures = self._progress(early[-1]["env_steps"] if early else env_steps, gradient_steps)
            live.show(figures | {"episodes": len(self._curve["env_steps"]) + len(early)}, early)

    def summary(self, env_steps: int, gradient_steps: int, **scores: Any) -> Summary:
        totals = self.totals
        curve, updates = (
            pd.DataFrame({n: np.array(c) for n, c in t.items()})
            for t in (self._curve, self._updates)
        )
        training = training_figures(curve, updates, env_steps, self._job.target_return)
        if not self._returns_count:
            training = {name: training[name] for name in ("episodes", "target_return")}
        return Summary(
            startup_time_s=totals.startup_time_s,
            oversubscribed=totals.oversubscribed,
            resumed=totals.resumed,
            exact=totals.exact,
            inexact_reason=totals.inexact_reason,
            **{**self._progress(env_steps, gradient_steps), **training, **scores},
        )

    def _progress(self, env_steps: int, gradient_steps: int) -> dict[str, Any]:
        """The ``Summary`` fields that cost no more as the episodes add up."""
        totals = self.totals
        return {
            "env_steps": env_steps,
            "gradient_steps": gradient_steps,
            "train_time_s": totals.train_time_s,
            "eval_time_s": totals.eval_time_s,
            "steps_per_s": env_steps / totals.train_time_s if totals.train_time_s else None,
            "ratings": list(totals.ratings),
            "rating": totals.ratings[-1][1] if totals.ratings else None,
            **totals.times,
        }


def _columns(frame: pd.DataFrame, names: list[str]) -> dict[str, "array[float]"]:
    return {name: array("d", frame.get(name, ())) for name in names}
