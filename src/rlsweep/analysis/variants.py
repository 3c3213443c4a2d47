"""Each variant with its trials: what every statistic starts from."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from statistics import fmean
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from rlsweep.analysis.estimates import ALPHA, Estimate, Limits, estimate, limits_of, two_groups
from rlsweep.analysis.wording import Cell, counted, is_share, number, score
from rlsweep.errors import StorageError
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import Kind, VariantRecord
from rlsweep.results.trends import Moments
from rlsweep.spec.metrics import ON_TRAINING_REWARD, RETURNS, WHOLE_RUN, reward_free

Row = dict[str, Any]
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
_EPISODE = ["seed", "episode", "episode_return", "trajectory"]


@dataclass(frozen=True)
class Records:
    """What the statistics need of trials' episodes. They are read only when asked for."""

    stored: StoredSweep
    _read: dict[tuple[str, Kind, str], list[float]] = field(default_factory=dict)
    _episodes: dict[tuple["VariantResults", str], pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def matches(self) -> dict[Hashable, pd.DataFrame]:
        """By variant."""
        return dict(list(self.stored.matches.groupby("variant")))

    def episodes(self, result: "VariantResults", column: str) -> pd.DataFrame:
        if (result, column) not in self._episodes:
            if result.baseline:
                rows = baseline_episodes(self.stored, result.variant, column)
            elif column == "test_return":
                rows = self.stored.scores_by(*(trial["trial"] for trial in result.finished))
            else:
                parts = [self._final(t, column.removesuffix("_return")) for t in result.finished]
                rows = pd.concat([part for part in parts if len(part)] or [pd.DataFrame()])
            rows = rows.reindex(columns=_EPISODE).astype({"episode_return": float})
            rows = rows[rows["seed"].isin(list(result.by_seed(column)))]
            self._episodes[result, column] = rows.set_index(["seed", "episode"])
        return self._episodes[result, column]

    def _final(self, trial: Row, kind: str) -> pd.DataFrame:
        with suppress(StorageError, KeyError):
            rows = self.stored.trial_rows(trial["trial"], "evaluations", ["kind", *_EPISODE[2:]])
            rows = rows[rows["kind"] == kind]
            return rows.assign(seed=trial["seed"], episode=range(len(rows)))
        return pd.DataFrame()

    def extremes(self, trial: str, kind: Kind, column: str) -> list[float]:
        """The least and the most that its episodes gave."""
        trends = self.stored.manifests[trial].summary.trends or {}
        if (kind, column) == ("episodes", "episode_return") and "lowest_return" in trends:
            return [trends["lowest_return"], trends["highest_return"]]
        if (key := (trial, kind, column)) not in self._read:
            # Without a record there is no evidence of a limit.
            self._read[key] = [-1e300, 1e300] if column == "episode_return" else []
            with suppress(StorageError, KeyError):
                rows = self.stored.trial_rows(trial, kind, [column])
                values = pd.to_numeric(rows[column], errors="coerce").astype(float)
                self._read[key] = [values.min(), values.max()]
        return self._read[key]


@dataclass(frozen=True, eq=False)
class VariantResults:
    """One variant's seeds. Figures come from its finished trials alone."""

    variant: VariantRecord
    trials: list[Row]
    same_as: str | None = None
    """The variant that stands for this one, if their trials are bit-identical."""
    random_return: float | None = None
    """That of a random policy on the env that scores."""
    level: float = ALPHA
    """The significance level of comparisons. It is lower where the scores chose the seeds."""
    training_random_return: float | None = None
    random_play: Moments | None = None
    """The episodes behind ``random_return``. None where only their mean is stored."""
    family: str = ""
    """The env's name without its options: the same for all its reward designs and versions."""
    maximum: float = math.inf
    """The highest return that the env that scores can give, where its results show that."""
    records: Records | None = None
    rewards: tuple[str, str] | None = None
    """Under ``same_reward``, the labels that stand for its training and its scoring env."""
    baseline: bool = False
    """Whether it was only scored, on the seeds and envs of the variant that ``variant`` copies."""

    @property
    def name(self) -> str:
        return self.variant.name

    @property
    def is_game(self) -> bool:
        """Whether the env's agents compete."""
        return bool(self.variant.sides)

    @property
    def scored_as_trained(self) -> bool:
        return self.variant.scoring_env_key == self.variant.env_key

    def scope(self, column: str) -> str:
        """The env within which a figure can be compared. Returns need the same rewards."""
        trained, scored = self.rewards or (self.variant.env, self.variant.scoring_env)
        if column in ON_TRAINING_REWARD:
            return trained
        return self.family if reward_free(column) else scored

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

    @cached_property
    def reached(self) -> int | None:
        """How many finished seeds reached the target; None without a target or such a seed."""
        if self.variant.target_return is None or self.is_game or not self.finished:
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
        if column in ("train_return", "auc") and None in found.values():
            # A seed in which no episode ended is no random one: the others' mean would mislead.
            return {}
        return {seed: value for seed, value in found.items() if value is not None}

    def values(self, column: str) -> np.ndarray:
        return np.array(list(self.by_seed(column).values()), dtype=float)

    def mean(self, column: str) -> float | None:
        values = self.by_seed(column).values()
        return math.fsum(values) / len(values) if values else None

    def estimate(self, column: str) -> Estimate | None:
        return bounded_estimates([self.values(column)], column, [self])[0]

    def episodes(self, column: str) -> pd.DataFrame:
        """The return and the trajectory of those behind a score, indexed by seed and episode."""
        assert self.records is not None
        return self.records.episodes(self, column)

    def limits(self, column: str, by_episodes: bool = True) -> Limits:
        """The range that a seed's figure can take. The seeds alone suggest a narrower one."""
        if is_share(column):
            return 0.0, 1.0
        if column == "test_return" or (self.baseline and column in RETURNS):
            return limits_of(self.episodes(column)["episode_return"])
        if self.baseline or column in ("rating", "match_return") or column.startswith("return."):
            return -math.inf, math.inf
        if column not in RETURNS and not column.startswith("info."):
            return 0.0, math.inf
        seen = list(self.values(column))
        trained = column in ON_TRAINING_REWARD or (column in RETURNS and self.scored_as_trained)
        kind: Kind = "episodes" if trained else "evaluations"
        name = "episode_return" if column in RETURNS else column.removeprefix("info.")
        capped = column in RETURNS and max(seen, default=math.inf) <= self.maximum
        if by_episodes and self.records:
            seen += [
                v for t in self.finished for v in self.records.extremes(t["trial"], kind, name)
            ]
        low, high = limits_of(seen)
        if capped and (self.scored_as_trained or column not in ON_TRAINING_REWARD):
            high = min(high, self.maximum)
        return low, high

    def actions_of(self, trial: Row) -> Literal["greedy", "sampled"] | None:
        """How a trial's final episodes were played."""
        greedy = self.variant.greedy if trial.get("greedy") is None else trial["greedy"]
        if trial["final_return"] is None or greedy == "auto" or self.baseline:
            return None
        return "greedy" if greedy else "sampled"

    @property
    def actions(self) -> str | None:
        """``greedy``, ``sampled``, or how many seeds of each."""
        counts = Counter(filter(None, map(self.actions_of, self.finished)))
        if len(counts) < 2:
            return next(iter(counts), None)
        return f"{counts['greedy']} greedy, {counts['sampled']} sampled"

    def groups(self, column: str) -> tuple[np.ndarray, np.ndarray] | None:
        """The high and the low seeds, if they fall into two groups."""
        # Match returns lie around 0, so any gap among them is large beside the scores themselves.
        whole = column in (*WHOLE_RUN, "match_return") or self.baseline
        found = None if whole else two_groups(self.values(column))
        # A share is measured against 100%: seeds at 0% and at 3% have all failed.
        close = found and is_share(column) and found[0].min() - found[1].max() <= 0.25
        return None if close else found

    def _figure(self, trial: Row, column: str) -> Any:
        value = trial.get(column)
        if value is None and column in WHOLE_RUN and self.reached is not None:
            return trial[WHOLE_RUN[column]]
        return value


def figure(result: VariantResults, column: str) -> Cell:
    """A variant's mean: with its interval, its two groups of seeds, or as a bound."""
    found = result.estimate(column)
    if found is None:
        return Cell("-")
    if groups := result.groups(column):
        mean, high, low = (score(column, v) for v in (found.mean, *map(fmean, groups)))
        split = f"{counted(len(groups[0]), 'seed')} at {high}, {len(groups[1])} at {low}"
        return Cell(mean, found.mean, remark=split)
    if column in WHOLE_RUN and result.censored:
        reached = f"{result.reached} of {counted(len(result.finished), 'seed')} reached it"
        return Cell(f"≥ {number(found.mean)}", found.mean, "≥", remark=reached)
    return found.cell


def bounded_estimates(
    samples: list[np.ndarray], column: str, results: list[VariantResults]
) -> list[Estimate | None]:
    """Means of a figure of these variants, with intervals that stay in the possible range."""

    @cache
    def bounds(by_episodes: bool) -> Limits:
        limits = [r.limits(column, by_episodes) for r in results if r.by_seed(column)]
        return min(low for low, _ in limits), max(high for _, high in limits)

    def bounded(found: Estimate) -> Estimate:
        # Episodes take time to read, and can only show that a limit is none.
        narrow = replace(found, bounds=bounds(False), in_percent=is_share(column))
        is_cut = (narrow.low, narrow.high) != (found.low, found.high)
        return replace(narrow, bounds=bounds(True)) if is_cut else narrow

    return [found and bounded(found) for found in map(estimate, samples)]


def baseline_episodes(stored: StoredSweep, baseline: VariantRecord, column: str) -> pd.DataFrame:
    """Its rows of ``stored.scores`` on the env that gives this column."""
    tested = column == "test_return"
    split, env = ("test", baseline.test_key) if tested else ("validation", baseline.scoring_key)
    return stored.scores_by((baseline.name, split, env))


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
