"""Each variant with its trials: what every statistic starts from."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from rlsweep.analysis.estimates import Estimate, estimate
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import VariantRecord

Row = dict[str, Any]
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# A seed that never reached the target counts at its whole run, which is a lower bound.
WHOLE_RUN = {
    "steps_to_target": "env_steps",
    "time_to_target_s": "train_time_s",
    "gradient_steps_to_target": "gradient_steps",
}


@dataclass(frozen=True, eq=False)
class VariantResults:
    """One variant's seeds. Figures come from its finished trials alone."""

    variant: VariantRecord
    trials: list[Row]
    same_as: str | None = None
    """The variant that stands for this one, if their trials are bit-identical."""

    @property
    def name(self) -> str:
        return self.variant.name

    @property
    def original(self) -> str:
        return self.same_as or self.name

    @cached_property
    def finished(self) -> list[Row]:
        return [trial for trial in self.trials if trial["status"] == "finished"]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Every setting by its dotted key."""
        return {**flatten(self.variant.settings), **self.variant.swept}

    @property
    def reached(self) -> int | None:
        """How many finished seeds reached the target; None without a target or such a seed."""
        if self.variant.target_return is None or not self.finished:
            return None
        return sum(trial["steps_to_target"] is not None for trial in self.finished)

    @property
    def censored(self) -> bool:
        return self.reached is not None and self.reached < len(self.finished)

    def count(self, *statuses: str) -> int:
        return sum(trial["status"] in statuses for trial in self.trials)

    def flagged(self, flag: str) -> bool:
        return any(trial[flag] for trial in self.finished)

    def by_seed(self, column: str) -> dict[int, float]:
        found = {trial["seed"]: self._figure(trial, column) for trial in self.finished}
        return {seed: value for seed, value in found.items() if value is not None}

    def values(self, column: str) -> np.ndarray:
        return np.array(list(self.by_seed(column).values()), dtype=float)

    def mean(self, column: str) -> float | None:
        values = self.by_seed(column).values()
        return math.fsum(values) / len(values) if values else None

    def estimate(self, column: str) -> Estimate | None:
        return estimate(self.values(column))

    def _figure(self, trial: Row, column: str) -> Any:
        value = trial.get(column)
        if value is None and column in WHOLE_RUN and self.variant.target_return is not None:
            return trial[WHOLE_RUN[column]]
        if value is None and column.startswith("outcome."):
            scored = any(k.startswith("outcome.") and v is not None for k, v in trial.items())
            return 0.0 if scored else None
        return value


def trial_rows(stored: StoredSweep) -> list[Row]:
    """``stored.trials`` as plain rows, with None for what is missing or not finite."""
    return [
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
        for row in stored.trials.to_dict("records")
    ]


def variant_results(stored: StoredSweep) -> list[VariantResults]:
    """Each variant's results, in the experiment's order."""
    trials = grouped(trial_rows(stored), lambda trial: trial["variant"])
    return _mark_identical(
        [VariantResults(v, trials.get(v.name, [])) for v in stored.sweep.variants]
    )


def distinct(results: list[VariantResults]) -> list[VariantResults]:
    """One of each set of bit-identical variants."""
    sets = grouped(results, lambda result: result.original).values()
    return [min(same, key=lambda result: result.same_as is not None) for same in sets]


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _mark_identical(results: list[VariantResults]) -> list[VariantResults]:
    """Variants are identical if every seed of one has its fingerprint in the other."""
    owners: dict[tuple[Any, ...], str] = {}
    same_as = {}
    for result in sorted(results, key=lambda result: -len(result.finished)):
        scope = result.variant.env, result.variant.phase
        marks = [(*scope, t["seed"], t["fingerprint"], t["final_return"]) for t in result.finished]
        if not all(trial["fingerprint"] for trial in result.finished):
            continue
        found = {owners.get(mark) for mark in marks}
        if len(found) == 1 and None not in found:
            same_as[result.name] = found.pop()
        else:
            owners = dict.fromkeys(marks, result.name) | owners
    return [replace(result, same_as=same_as.get(result.name)) for result in results]
