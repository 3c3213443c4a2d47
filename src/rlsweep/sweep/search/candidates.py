"""A candidate in a search, and how its seeds together are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

import pandas as pd

from rlsweep.planning.trials import Trial
from rlsweep.results.frames import summary_columns
from rlsweep.results.records import Summary
from rlsweep.results.search import CandidateRecord
from rlsweep.spec.metrics import WHOLE_RUN, column_of, lower_wins

Merit = tuple[float, float]
_COUNTED_IN_STEPS = ("steps_to_target", "gradient_steps_to_target")


def score_of(summaries: Sequence[Summary], objective: str) -> float | None:
    """The objective's mean over seeds. One that missed the target counts as twice its run."""
    column = column_of(objective)
    figures: list[Any] = []
    for row in map(summary_columns, summaries):
        figure = row.get(column)
        if figure is None and column in WHOLE_RUN:
            figure = 2 * (row[WHOLE_RUN[column]] or 0)
        elif figure is None and (column == "success_rate" or column.startswith("outcome.")):
            figure = 0.0  # Many envs report a success only when there is one.
        figures.append(figure)
    return None if not figures or None in figures else fmean(figures)


def merit_of(summaries: Sequence[Summary], objective: str) -> Merit | None:
    """Higher is better. ``auc`` breaks ties, which are common before anything has learned."""
    score, auc = score_of(summaries, objective), score_of(summaries, "auc")
    if score is None:
        return None
    if column_of(objective) in _COUNTED_IN_STEPS and all(
        s.steps_to_target is None for s in summaries
    ):
        score = float("inf")  # Rounds of different sizes must not rank those that all missed.
    merit = -score if lower_wins(objective) else score
    return max(merit, -1e18), -1e18 if auc is None else auc


@dataclass(eq=False)
class Candidate:
    """A candidate that repeats an earlier one's settings shares that one's Candidate."""

    name: str | None
    values: dict[str, Any]
    trials: list[Trial] = field(default_factory=list)
    status: Literal["running", "finished", "pruned", "failed", "invalid"] = "running"
    merits: list[Merit] = field(default_factory=list)
    env_steps: int = 0
    score: float | None = None
    train_return: float | None = None
    updated: bool = False
    """Whether every seed has taken a gradient step."""
    error: str | None = None

    @property
    def progress(self) -> tuple[int, Merit]:
        """For sorting: how far it got, then how it did there."""
        return len(self.merits), self.merits[-1] if self.merits else (0.0, 0.0)

    def record(self, number: int) -> CandidateRecord:
        return CandidateRecord(
            number=number,
            variant=self.name,
            settings=self.values,
            status=self.status,
            env_steps=self.env_steps,
            score=self.score,
            error=self.error,
        )


def by_promise(candidates: Sequence[Candidate], objective: str) -> list[Candidate]:
    """Entrants at one rung, with those most worth training further first.

    The final score of a policy that has barely moved says little about where it will end, and can
    even point the wrong way. So its rank is added to that of the training return.
    """
    ranked = sorted(candidates, key=lambda e: e.progress, reverse=True)
    if objective not in ("final_return", "best_return", "success_rate") or any(
        e.train_return is None for e in ranked
    ):
        return ranked
    points = pd.DataFrame([(e.score, e.train_return) for e in ranked]).rank().sum(axis=1)
    return [ranked[index] for index in points.sort_values(ascending=False, kind="stable").index]
