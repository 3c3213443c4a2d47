"""What each swept setting did, with the others averaged out."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlsweep.analysis.estimates import Estimate, estimate
from rlsweep.analysis.ranking import LOWER_WINS, TIMINGS, Verdict, judge, scores
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import WHOLE_RUN, Row, VariantResults, grouped
from rlsweep.analysis.wording import Finding, listing, number, quoted, setting


@dataclass(frozen=True)
class Level:
    value: str
    estimate: Estimate
    verdict: Verdict | None


@dataclass(frozen=True)
class Effect:
    env: str
    group: str | None
    key: str
    metric: str
    levels: list[Level]
    crossed: bool
    """Whether other swept settings were averaged out."""


def value_order(value: Any) -> tuple[bool, Any]:
    numeric = isinstance(value, int | float)
    return not numeric, value if numeric else setting(value)


def grids(table: Table) -> Iterator[tuple[str, list[VariantResults], list[str]]]:
    """The metric, variants and varying keys of each group on each env."""
    for ranking in table.rankings:
        ranked = [s.result for s in ranking.entries if s.rank and s.result.variant.phase == "sweep"]
        for grid in grouped(ranked, lambda result: result.variant.group).values():
            keys = [
                key
                for key in grid[0].variant.swept
                if len({setting(result.settings.get(key)) for result in grid}) > 1
            ]
            yield ranking.metric, grid, keys


def effects(table: Table) -> list[Effect]:
    return [
        found
        for metric, grid, keys in grids(table)
        for key in keys
        if (found := _effect(grid, key, [other for other in keys if other != key], metric))
    ]


def effect_rows(found: list[Effect]) -> list[Row]:
    return [
        {
            "env": effect.env,
            "group": effect.group,
            "setting": effect.key,
            "value": level.value,
            "metric": effect.metric,
            "seeds": level.estimate.seeds,
            "mean": level.estimate.mean,
            "low": level.estimate.low,
            "high": level.estimate.high,
            "verdict": level.verdict,
        }
        for effect in found
        for level in effect.levels
    ]


def effect_findings(found: list[Effect]) -> list[Finding]:
    """One for each setting of a crossed grid that made a difference. Others repeat the table."""
    findings = []
    for effect in found:
        worse = [level for level in effect.levels if level.verdict == "worse"]
        if effect.crossed and worse:
            best = next(level for level in effect.levels if level.verdict == "best")
            scope = f" on {effect.env}" if len({other.env for other in found}) > 1 else ""
            scope += f" in {quoted(effect.group)}" if effect.group else ""
            losers = listing([f"{level.value} ({number(level.estimate.mean)})" for level in worse])
            text = (
                f"{effect.key} matters{scope}: averaged over the other settings, {best.value} "
                f"scores {number(best.estimate.mean)} on {effect.metric} and beats {losers}."
            )
            if effect.metric in WHOLE_RUN:
                text += " A seed that missed the target counts at a whole run."
            findings.append(Finding("effect", text))
    return findings


def _effect(grid: list[VariantResults], key: str, others: list[str], metric: str) -> Effect | None:
    """Each seed is averaged over the combinations in which it finished at every level."""
    signed = scores(grid, metric)
    ordered = sorted(grid, key=lambda result: value_order(result.settings.get(key)))
    values = list(dict.fromkeys(setting(result.settings.get(key)) for result in ordered))
    cells = grouped(ordered, lambda s: tuple(setting(s.settings.get(other)) for other in others))
    # A combination that is bit-identical to another adds no evidence.
    unique = {
        tuple(s.name if metric in TIMINGS else s.original for s in cell): cell
        for cell in cells.values()
        if len(cell) == len(values)
    }
    by_seed: dict[int, list[list[float]]] = {}
    for cell in unique.values():
        seeds = [dict(zip(s.by_seed(metric), signed[s.name], strict=True)) for s in cell]
        for seed in sorted(set(seeds[0]).intersection(*seeds)):
            by_seed.setdefault(seed, []).append([level[seed] for level in seeds])
    if not by_seed or all(len(set(names)) == 1 for names in unique):
        return None
    columns = list(np.array([np.mean(rows, axis=0) for rows in by_seed.values()]).T)
    order = sorted(range(len(values)), key=lambda index: -columns[index].mean())
    verdicts = dict(zip(order, judge([columns[index] for index in order]), strict=True))
    sign = -1 if metric in LOWER_WINS else 1
    levels = [
        Level(value, found, verdicts[index][0])
        for index, value in enumerate(values)
        if (found := estimate(sign * columns[index]))
    ]
    return Effect(grid[0].variant.env, grid[0].variant.group, key, metric, levels, bool(others))
