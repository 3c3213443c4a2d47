"""What each swept setting did, with the others averaged out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlsweep.analysis.across_envs import ENV_KEYS
from rlsweep.analysis.estimates import Estimate
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.ranking import Ranking, Verdict, scores, verdicts_of
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import Row, VariantResults, bounded_estimates, grouped
from rlsweep.analysis.wording import listing, score, setting
from rlsweep.spec.metrics import RETURNS, TIMINGS, WHOLE_RUN, column_of, lower_wins


@dataclass(frozen=True)
class Level:
    value: str
    estimate: Estimate
    verdict: Verdict | None


@dataclass(frozen=True)
class Effect:
    env: str | None
    """None for a setting that itself changes the env."""
    group: str | None
    key: str
    by: str
    levels: list[Level]
    crossed: bool
    """Whether other swept settings were averaged out."""
    grid: list[VariantResults]
    seeds: list[np.ndarray]
    """For each level, its seeds' scores, signed so that more is better."""
    comparable: bool = True
    """False for returns from different envs, whose rewards may differ."""

    @property
    def metric(self) -> str:
        return column_of(self.by)


def value_order(value: Any) -> tuple[bool, Any]:
    numeric = isinstance(value, int | float)
    return not numeric, value if numeric else setting(value)


def grids(
    table: Table, only: Ranking | None = None
) -> Iterator[tuple[str, list[VariantResults], list[str]]]:
    """The ranking column, variants and varying keys of each group on each env, or on one."""
    for ranking in [only] if only else table.rankings:
        ranked = [s.result for s in ranking.entries if s.rank and s.result.variant.phase == "sweep"]
        for grid in _grids(table, ranked):
            yield ranking.by, grid, _varying(grid)


def effects(table: Table) -> list[Effect]:
    """The effects within each env. Those of one env share its error rate."""
    wanted = [(by, grid, key, keys) for by, grid, keys in grids(table) for key in keys]
    tests = Counter(grid[0].scope(column_of(by)) for by, grid, _, _ in wanted)
    found = (_effect(table, *each, tests[each[1][0].scope(column_of(each[0]))]) for each in wanted)
    return [effect for effect in found if effect]


def env_effects(table: Table) -> list[Effect]:
    """The effects of ``env_config`` and the other settings that make one env of another."""
    ranked = [e.result for e in table.entries if e.rank and e.result.variant.phase == "sweep"]
    place = {entry.result: n for n, r in enumerate(table.rankings) for entry in r.entries}
    wanted = []
    for grid in _grids(table, ranked):
        keys = _varying(grid)
        # Within one ranking they are among the ordinary effects.
        if len({place[result] for result in grid}) > 1:
            wanted += [(grid, key, keys) for key in keys if key.split(".")[0] in ENV_KEYS]
    found = (_effect(table, table.rankings[0].by, *each, len(wanted)) for each in wanted)
    return [effect for effect in found if effect]


def _grids(table: Table, results: list[VariantResults]) -> list[list[VariantResults]]:
    """Versions differ in more than their swept settings, so each is a grid of its own."""

    def grid(result: VariantResults) -> tuple[Any, ...]:
        version = table.stored.versions.get(result.name)
        return result.variant.group, version and (version.folder, version.age)

    return list(grouped(results, grid).values())


def _varying(grid: list[VariantResults]) -> list[str]:
    return [
        key
        for key in grid[0].variant.swept
        if len({setting(result.settings.get(key)) for result in grid}) > 1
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
    if apart := [effect for effect in found if not effect.comparable]:
        keys = listing(list(dict.fromkeys(effect.key for effect in apart)))
        text = "The values of {keys} get no verdict on {metric:metric}, since they change the env "
        text += "and perhaps its rewards."
        advice = "Compare them with --rank-by success_rate, outcome.NAME or info.KEY."
        findings.append(Finding("other_rewards", text, advice, keys=keys, metric=apart[0].metric))
    for effect in found:
        worse = [level for level in effect.levels if level.verdict == "worse"]
        if effect.crossed and worse:
            best = next(level for level in effect.levels if level.verdict == "best")
            several = effect.env and len({other.env for other in found}) > 1
            text = "{effect.key} matters" + (" on {effect.env}" if several else "")
            text += " in {effect.group:quoted}" if effect.group else ""
            text += (
                ": averaged over the other settings, {best.value} has {effect.metric:metric} "
                "{mean} and is significantly better than {worse}."
            )
            if effect.metric in WHOLE_RUN:
                text += " A seed that missed the target counts as having needed its whole run."
            mean = score(effect.metric, best.estimate.mean)
            rest = listing([f"{v.value} ({score(effect.metric, v.estimate.mean)})" for v in worse])
            findings.append(
                Finding("effect", text, effect=effect, best=best, mean=mean, worse=rest)
            )
    return findings


def _effect(
    table: Table, by: str, grid: list[VariantResults], key: str, keys: list[str], tests: int
) -> Effect | None:
    """Each seed is averaged over the combinations in which it finished at every level."""
    signed, metric, others = scores(grid, by), column_of(by), [k for k in keys if k != key]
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
    if table.stored.auto_seeds:
        # Later seeds went only to the combinations that did well.
        most = max(map(len, by_seed.values()), default=0)
        by_seed = {seed: rows for seed, rows in by_seed.items() if len(rows) == most}
    if not by_seed or all(len(set(names)) == 1 for names in unique):
        return None
    columns = list(np.array([np.mean(rows, axis=0) for rows in by_seed.values()]).T)
    order = sorted(range(len(values)), key=lambda index: -columns[index].mean())
    judged = verdicts_of([columns[index] for index in order], grid[0].level / tests)
    verdicts, sign = dict(zip(order, judged, strict=True)), -1 if lower_wins(by) else 1
    env = grid[0].scope(metric) if len({result.scope(metric) for result in grid}) == 1 else None
    comparable = env is not None or metric not in (*RETURNS, *WHOLE_RUN)
    estimates = bounded_estimates([sign * column for column in columns], metric, grid)
    levels = [
        Level(value, found, verdicts[index][0] if comparable else None)
        for index, value in enumerate(values)
        if (found := estimates[index])
    ]
    group = grid[0].variant.group
    return Effect(env, group, key, by, levels, bool(others), grid, columns, comparable)
