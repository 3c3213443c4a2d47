"""The baselines' rows, and how the leading variant on each env fares against them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rlsweep.analysis.games import against, margins
from rlsweep.analysis.paired import Difference, Gains, differences
from rlsweep.analysis.ranking import RankedVariant, Ranking, Verdict
from rlsweep.analysis.variants import Row, VariantResults, baseline_episodes, grouped
from rlsweep.results.frames import StoredSweep
from rlsweep.results.trends import Moments, successes
from rlsweep.spec.metrics import TIMINGS
from rlsweep.spec.settings import RANDOM

_KEY = ["trajectory", "episode_return"]


def baseline_results(stored: StoredSweep, beside: VariantResults) -> list[VariantResults]:
    """Each baseline on a variant's envs, best first. Its "trials" are that variant's seeds."""
    found = []
    for name in stored.baselines_by_key.get(beside.variant.scoring_key, ()):
        variant = beside.variant.model_copy(update={"name": name, "target_return": None})
        final, test = (
            dict(list(baseline_episodes(stored, variant, column).groupby("seed")))
            for column in ("final_return", "test_return")
        )
        trials = [
            _as_trial(trial, final.get(trial["seed"]), test.get(trial["seed"]))
            for trial in beside.finished
        ]
        if (final.keys() | test.keys()) & {trial["seed"] for trial in trials}:
            found.append(
                replace(beside, variant=variant, trials=trials, same_as=None, baseline=True)
            )
    return sorted(found, key=lambda result: -_mean(result, "final_return"))


def with_random_row(stored: StoredSweep, result: VariantResults) -> VariantResults:
    """Sentences quote the table's figure for random play, not the env check's, where it has one."""
    if RANDOM not in result.variant.baselines:
        return result
    random = result.variant.model_copy(update={"name": RANDOM})
    returns = baseline_episodes(stored, random, "final_return")["episode_return"]
    if len(returns) < 2 or not np.isfinite(returns).all():
        return result
    play = Moments(len(returns), float(returns.mean()), float(returns.var()))
    trained = play.mean if result.scored_as_trained else result.training_random_return
    return replace(
        result, random_return=play.mean, random_play=play, training_random_return=trained
    )


def _as_trial(like: Row, final: pd.DataFrame | None, test: pd.DataFrame | None) -> Row:
    row = dict.fromkeys(like) | {"seed": like["seed"], "status": "finished"}
    if test is not None:
        row["test_return"] = test["episode_return"].mean()
    if final is not None:
        row["final_return"] = row["best_return"] = final["episode_return"].mean()
        if (hits := successes(final)) is not None or like["success_rate"] is not None:
            row["success_rate"] = 0.0 if hits is None else hits.mean()
        for column in like:
            kind, _, key = column.partition(".")
            if kind == "info" and key in final:
                row[column] = pd.to_numeric(final[key], errors="coerce").astype(float).mean()
            elif kind == "outcome" and "outcome" in final and like[column] is not None:
                row[column] = (final["outcome"] == key).mean()
        if "cut" in final:
            row["cut_rate"] = final["cut"].eq(True).mean()
    return {k: None if isinstance(v, float) and not np.isfinite(v) else v for k, v in row.items()}


@dataclass(frozen=True)
class Comparison:
    """A ranking's top variant on one env, against the baselines there."""

    ranking: Ranking
    contenders: list[VariantResults]
    """Those of the ranking that have this env's rewards. The test env has no say in their order."""
    baselines: list[VariantResults]

    @property
    def leader(self) -> VariantResults:
        return self.contenders[0]

    @property
    def column(self) -> str:
        return "test_return" if self.leader.by_seed("test_return") else "final_return"

    @cached_property
    def gains(self) -> dict[VariantResults, Difference]:
        """The leader's over each baseline that has played its episodes, the strongest first."""
        order = sorted(self.baselines, key=lambda baseline: -_mean(baseline, self.column))
        known = {b: found for b in order if (found := self._gains(self.leader, b))}
        if self.leader.is_game:
            known = dict(sorted(known.items(), key=lambda pair: pair[1].mean))
        picked_from, fresh = len(self.contenders), self.column == "test_return"
        found_all = differences(list(known.values()), self.leader.level, picked_from, fresh)
        return dict(zip(known, found_all, strict=True))

    @property
    def top(self) -> VariantResults:
        """Whoever has the highest mean: the leader or a baseline."""
        return next(
            (baseline for baseline, gain in self.gains.items() if gain.mean < 0), self.leader
        )

    @property
    def decides(self) -> bool:
        """Whether the ranking's verdicts take in the baselines."""
        comparable = self.ranking.shares("final_return") and self.ranking.metric not in TIMINGS
        return comparable and bool(self.gains)

    @cached_property
    def standings(self) -> list[RankedVariant]:
        """The ranking's rows with the baselines'. One that leads comes first, and is the best."""
        entries, top = self.ranking.entries, self.top
        others = [b for b in dict.fromkeys([*self.gains, *self.baselines]) if b is not top]
        first = [top] * top.baseline
        if not self.decides or len(self.leader.finished) < 2:
            return [*map(RankedVariant, first), *entries, *map(RankedVariant, others)]
        rows = [RankedVariant(baseline, verdict="best") for baseline in first]
        for entry in entries:
            if top.baseline and entry.rank and entry.verdict != "worse":
                entry = replace(entry, verdict=self._verdict(entry.result), more_seeds=None)
            elif entry.rank == 1:
                entry = replace(entry, verdict="best")
            rows.append(entry)
        return rows + [RankedVariant(other, verdict=self._verdict(other)) for other in others]

    def episode_labels(self, result: VariantResults, column: str) -> pd.Series:
        """For each of a player's episodes, a label that its repeats share.

        A held-out env stands for cases that it does not hold, so a repeat there is no new evidence.
        On the env that it trained on, every reset is a fair draw.
        """
        own = result.episodes(column)
        if column != "test_return" and result.scored_as_trained:
            return pd.Series(range(len(own)), own.index)
        labels = [own.groupby(_KEY, dropna=False).ngroup()]
        for baseline in self.baselines:
            # A rule plays an episode alike under every seed, which policies do not.
            theirs = baseline.episodes(column).reindex(own.index)
            found = theirs.groupby(_KEY, dropna=False).ngroup()
            if theirs["episode_return"].notna().all() and _tells_apart(found, labels[0], result):
                labels.append(found)
        return min(labels, key=lambda found: found.nunique())

    def _gains(self, ours: VariantResults, theirs: VariantResults) -> Gains | None:
        if ours.is_game:
            # They played each other. Two baselines never do.
            player, rule, sign = (theirs, ours, -1) if ours.baseline else (ours, theirs, 1)
            games = against(player, rule.name, self.column)
            return None if player.baseline else margins(player, games, sign)
        a, b = (result.episodes(self.column)["episode_return"] for result in (ours, theirs))
        both = a.index.intersection(b.index)
        a, b = a[both].to_numpy(float), b[both].to_numpy(float)
        if both.empty or not np.isfinite(a - b).all():
            return None
        # Returns that differ only by the order of their sums are equal.
        gains = np.where(np.isclose(a, b, rtol=1e-9, atol=0), 0.0, a - b)
        labels = self.episode_labels(theirs if ours.baseline else ours, self.column)
        return Gains.of(gains, both.get_level_values("seed").to_numpy(), labels[both].to_numpy())

    def _verdict(self, result: VariantResults) -> Verdict | None:
        """Against the top row."""
        top, behind = self.top, None
        if top.baseline and result.baseline and result.is_game:
            # They never met. But one that loses to RL is not the best.
            return "worse" if result in self.gains and self.gains[result].sign > 0 else None
        if not top.baseline:
            behind = self.gains.get(result)
        elif result.original == self.leader.original and not result.baseline:
            beaten = (gain for gain in self.gains.values() if gain.sign < 0)
            behind = next(beaten, self.gains[top]).reversed()
        elif found := self._gains(top, result):
            pairs = len(self.gains) * (len(self.contenders) + len(self.gains))
            behind = found.difference(self.leader.level / pairs)
        if behind is None or behind.seeds < 2:
            return None
        if behind.low == behind.high == 0:
            return "tied"
        return "worse" if behind.sign > 0 else "undecided"


def comparisons(stored: StoredSweep, ranking: Ranking) -> list[Comparison]:
    """One for each env among the ranking's whose returns compare."""
    by_env = grouped(ranking.contenders, lambda result: result.scope("final_return"))
    return [
        Comparison(ranking, same, baseline_results(stored, same[0])) for same in by_env.values()
    ]


def _tells_apart(labels: pd.Series, own: pd.Series, result: VariantResults) -> bool:
    """A rule that does nothing can see and earn the same in episodes that a policy finds unlike."""
    greedy = [trial["seed"] for trial in result.finished if result.actions_of(trial) == "greedy"]
    seeds = own.index.get_level_values("seed")
    kinds = own.groupby([seeds, labels.to_numpy()]).nunique()
    return bool((kinds[kinds.index.get_level_values(0).isin(greedy)] == 1).all())


def _mean(result: VariantResults, column: str) -> float:
    return -np.inf if (mean := result.mean(column)) is None else mean
