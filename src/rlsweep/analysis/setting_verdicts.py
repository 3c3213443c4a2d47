"""Whether each setting of a grid, and the choice of group, mattered to a ranking.

No significant difference is no proof of none. A setting did not matter only if the confidence
interval rules out a gap between its values of more than ``MARGIN`` of what was learned.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from rlsweep.analysis.effects import Effect, grids
from rlsweep.analysis.ranking import Ranking, scores
from rlsweep.analysis.significance import beats, widest_gap
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.analysis.wording import listing, quoted, score, setting
from rlsweep.spec.metrics import RETURNS, TIMINGS, WHOLE_RUN

MARGIN = 0.1
Outcome = Literal["mattered", "did_not", "unknown", "only_time"]


@dataclass(frozen=True)
class SettingVerdict:
    name: str
    outcome: Outcome
    remark: str = ""
    """The best value of one that mattered, or the bound on one that did not."""
    identical: bool = False
    """Whether its values trained bit for bit alike."""


@dataclass(frozen=True)
class _Contest:
    """The variants of one ranking, and the table's own test between any two of them."""

    ranking: Ranking

    @cached_property
    def ranked(self) -> list[VariantResults]:
        return [e.result for e in self.ranking.entries if e.rank]

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        return scores(self.ranked, self.ranking.by)

    @cached_property
    def _wins(self) -> tuple[dict[str, int], np.ndarray]:
        """The place of each tested variant, and by those, whether one beats another."""
        tested = [s for s in self.ranking.contenders if len(self.scores[s.name]) > 1]
        if len(tested) < 2:
            return {}, np.zeros((0, 0), bool)
        wins = beats([self.scores[s.name] for s in tested], tested[0].level)
        place = {self.name(result): n for n, result in enumerate(tested)}
        # The table steps down, so it may tell one from the top variant where this test cannot.
        worse = [entry.result for entry in self.ranking.entries if entry.verdict == "worse"]
        dropped = self.ranking.sequential.dropped if self.ranking.sequential else {}
        slower = {name for name, drop in dropped.items() if drop.by != self.ranking.by}
        names = {self.name(s) for s in worse if s.original not in slower}
        wins[0, [place[name] for name in names & place.keys()]] = True
        return place, wins

    def _has_a_win(self, names: list[str]) -> bool:
        place, wins = self._wins
        among = [place[name] for name in names if name in place]
        return bool(wins[np.ix_(among, among)].any())

    def name(self, result: VariantResults) -> str:
        return result.name if self.ranking.metric in TIMINGS else result.original

    def verdict(
        self, name: str, cells: list[list[VariantResults]], effect: Effect | None = None
    ) -> SettingVerdict:
        """Each cell has variants that differ in nothing else, best first."""
        levels = effect.levels if effect else []
        if any(level.verdict == "worse" for level in levels):
            close = [level.value for level in levels if level.verdict != "worse"]
            worse = [level.value for level in levels if level.verdict == "worse"]
            remark = f"best at {close[0]}" if len(close) == 1 else f"worse at {listing(worse, 3)}"
            return SettingVerdict(name, "mattered", remark)
        named = [[self.name(result) for result in cell] for cell in cells]
        if any(map(self._has_a_win, named)):
            return SettingVerdict(name, "mattered", "in some combinations" * (len(cells) > 1))
        if max(map(len, named)) > 1 and all(len(set(cell)) == 1 for cell in named):
            return SettingVerdict(name, "did_not", "identical training", identical=True)
        seeds = effect.seeds if effect else [self.scores[result.name] for result in cells[0]]
        if (effect or len(cells) == 1) and len(seeds) > 1 and min(map(len, seeds)) > 1:
            gap, margin = widest_gap(seeds, self.ranked[0].level), self._margin(seeds)
            # Opposite effects in different combinations would cancel in the average.
            seen = max(np.ptp([self.scores[s.name].mean() for s in cell]) for cell in cells)
            if max(gap, seen) <= margin:
                bound = f"a gap of at most {score(self.ranking.metric, gap)}" if gap else "all tied"
                return SettingVerdict(name, "did_not", bound)
        return SettingVerdict(name, "unknown")

    def _margin(self, seeds: list[np.ndarray]) -> float:
        """Returns have no natural zero, so they count from random play's."""
        top, metric = self.ranked[0], self.ranking.metric
        best = max(float(own.mean()) for own in seeds)
        random = top.training_random_return if metric in RETURNS[2:] else top.random_return
        if metric in RETURNS and random is not None and not self.ranking.by.startswith("-"):
            return MARGIN * abs(best - random)
        return MARGIN * abs(best)


def setting_verdicts(table: Table, ranking: Ranking, found: list[Effect]) -> list[SettingVerdict]:
    contest = _Contest(ranking)
    if ranking.metric in WHOLE_RUN and not any(result.reached for result in contest.ranked):
        return []
    own = [(grid, keys) for _, grid, keys in grids(table, ranking)]
    by_key: dict[str, list[tuple[str | None, SettingVerdict]]] = {}
    for grid, keys in own:
        for key in keys:
            others = [other for other in keys if other != key]
            cells = list(grouped(grid, partial(_values, keys=others)).values())
            effect = next((e for e in found if e.key == key and grid[0] in e.grid), None)
            verdict = _with_workers(contest.verdict(short_key(key), cells, effect), contest, grid)
            by_key.setdefault(key, []).append((grid[0].variant.group, verdict))
    verdicts = [] if table.stored.versions else _of_groups(contest, [grid for grid, _ in own])
    for each in by_key.values():
        alike = {verdict for _, verdict in each}
        if len(each) == len(own) and len({verdict.outcome for verdict in alike}) == 1:
            verdicts.append(alike.pop() if len(alike) == 1 else replace(alike.pop(), remark=""))
        else:
            verdicts += [replace(v, name=f"{v.name} in {quoted(g)}") if g else v for g, v in each]
    return verdicts


def _of_groups(contest: _Contest, groups: list[list[VariantResults]]) -> list[SettingVerdict]:
    """Groups are compared by their top variants, and are named for what they set apart."""
    tops = [group[0] for group in groups]
    if len(tops) < 2:
        return []
    keys = dict.fromkeys(key for top in tops for key in top.settings)
    distinct = list(grouped(tops, contest.name).values())
    # What differs between groups that trained bit for bit alike explains no gap to another.
    alike = distinct if len(distinct) > 1 else []
    differing = [
        key
        for key in keys
        if len({_values(top, [key]) for top in tops}) > 1
        if all(len({_values(top, [key]) for top in same}) == 1 for same in alike)
        if not all(key in top.variant.swept or key in top.variant.reasons for top in tops)
        if not key.startswith(("seeds", "resources.", "recovery.", "baselines."))
    ]
    if len({top.variant.algorithm for top in tops}) == len(distinct) > 1:
        # Each algorithm has settings and defaults of its own.
        own = ("algorithm", "params.", "num_envs")
        differing = ["algorithm", *(key for key in differing if not key.startswith(own))]
    name = short_key(differing[0]) if len(differing) == 1 else "the group"
    verdict = _with_workers(contest.verdict(name, [tops]), contest, tops)
    if verdict.outcome == "mattered":
        apart = f"they differ in {listing(list(map(short_key, differing)))}" * (len(differing) > 1)
        leads = f"{quoted(tops[0].variant.group or tops[0].name)} leads"
        verdict = replace(verdict, remark="; ".join(filter(None, [leads, apart])))
    return [verdict]


def _with_workers(
    verdict: SettingVerdict, contest: _Contest, results: list[VariantResults]
) -> SettingVerdict:
    """With one batch, the fast engine learns the same on any number of workers."""
    same = verdict.identical or all(
        s.variant.engine == "fast" and s.settings.get("batch_scaling") == "fixed" for s in results
    )
    untimed = contest.ranking.metric not in TIMINGS and verdict.outcome != "mattered"
    if verdict.name == "workers" and same and untimed:
        return SettingVerdict("workers", "only_time")
    return verdict


def _values(result: VariantResults, keys: list[str]) -> tuple[str, ...]:
    return tuple(setting(result.settings.get(key)) for key in keys)


def short_key(key: str) -> str:
    return key.removeprefix("params.")
