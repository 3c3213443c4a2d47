"""A candidate in a search: how its seeds together are scored, and whether it may be stopped."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

import numpy as np
import pandas as pd

from rlsweep.analysis.estimates import variance
from rlsweep.analysis.significance import exceeds
from rlsweep.planning.trials import PlannedVariant
from rlsweep.results.frames import summary_columns
from rlsweep.results.records import Summary
from rlsweep.results.search import CandidateRecord
from rlsweep.results.store import Store
from rlsweep.results.trends import Moments
from rlsweep.spec.metrics import WHOLE_RUN, column_of, lower_wins
from rlsweep.spec.trial import Trial

SortKey = tuple[float, float]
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


def sort_key(summaries: Sequence[Summary], objective: str) -> SortKey | None:
    """Higher is better. ``auc`` breaks ties, which are common before anything has learned."""
    score, auc = score_of(summaries, objective), score_of(summaries, "auc")
    if score is None:
        return None
    if column_of(objective) in _COUNTED_IN_STEPS and all(
        s.steps_to_target is None for s in summaries
    ):
        score = float("inf")  # Rounds of different sizes must not rank those that all missed.
    signed = -score if lower_wins(objective) else score
    return max(signed, -1e18), -1e18 if auc is None else auc


@dataclass(eq=False)
class Candidate:
    """A candidate that repeats an earlier one's settings shares that one's Candidate."""

    name: str | None
    values: dict[str, Any]
    trials: list[Trial[PlannedVariant]] = field(default_factory=list)
    status: Literal["running", "finished", "pruned", "failed", "invalid"] = "running"
    rung_keys: list[SortKey] = field(default_factory=list)
    env_steps: int = 0
    score: float | None = None
    train_return: float | None = None
    updated: bool = False
    """Whether every seed has taken a gradient step."""
    error: str | None = None

    @property
    def progress(self) -> tuple[int, SortKey]:
        """For sorting: how far it got, then how it did there."""
        return len(self.rung_keys), self.rung_keys[-1] if self.rung_keys else (0.0, 0.0)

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
    """Candidates at one rung, with those most worth training further first.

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


def has_learned(
    store: Store, trials: Sequence[Trial[PlannedVariant]], env_steps: int, tests: int = 1
) -> bool:
    """Whether these seeds' training return had risen by the round that holds ``env_steps``.

    Evaluation cannot tell: untrained policies score far apart, by the luck of their weights.
    """
    if trials[0].variant.facts.competitive:  # There the opponent learns too, so the rating tells.
        stops = (store.manifest(trial.id).stops.get(env_steps) for trial in trials)
        rated = [stop.ratings[-1] for stop in stops if stop and stop.ratings]
        return sum(rating - 2 * error for _, rating, error in rated) > 0
    seeds = []
    for trial in trials:
        episodes = store.rows(trial.id, "episodes", ["env_steps", "env_index", "episode_return"])
        if len(episodes):
            size = trial.variant.batch.steps_per_round
            seeds.append(episodes[episodes["env_steps"] <= -(-env_steps // size) * size])
    return rose(seeds, tests)


def rose(seeds: Sequence[pd.DataFrame], tests: int = 1) -> bool:
    """Whether the last third of episodes is significantly above the first, in one of ``tests``.

    The thirds are each env's own. Of all envs together the short episodes end first, which would
    look like a rise.
    """
    first: list[float] = []
    last: list[float] = []
    for episodes in seeds:
        for _, returns in episodes.groupby("env_index")["episode_return"]:
            if third := round(len(returns) / 3):
                first += list(returns.iloc[:third])
                last += list(returns.iloc[-third:])
    return len(first) > 1 and exceeds(_moments(last), _moments(first), tests)


def stoppable(weaker: Sequence[Candidate], kept: Sequence[Candidate]) -> list[Candidate]:
    """Not one that has yet to take a gradient step, or that ties with all of those that go on."""
    scores = {candidate.rung_keys[-1][0] for candidate in kept}
    return [c for c in weaker if c.updated and scores != {c.rung_keys[-1][0]}]


def _moments(values: list[float]) -> Moments:
    return Moments(len(values), float(np.mean(values)), variance(np.array(values)))
