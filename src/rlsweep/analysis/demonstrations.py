"""How a demonstrator scored, its clone, and the policy that RL made of that."""

from collections.abc import Iterator

import numpy as np

from rlsweep.analysis.baselines import baseline_results
from rlsweep.analysis.estimates import estimate
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults
from rlsweep.results.records import DEMONSTRATOR

_MOST_VARIANTS = 3


def demonstration_scores(table: Table) -> list[Finding]:
    """For the leading variants that have demonstrations."""
    return [_scores(table, result) for result in _cloned(table)[:_MOST_VARIANTS]]


def below_clone(table: Table) -> list[Finding]:
    return list(_below_clone(table))[:_MOST_VARIANTS]


def _scores(table: Table, result: VariantResults) -> Finding:
    rows = (row for row in baseline_results(table.stored, result) if _demonstrated(row, result))
    demonstrator = next((row.mean("final_return") for row in rows), None)
    text = "The clone of the demonstrations scores {clone:number}"
    if demonstrator is not None:
        text = "The demonstrator scores {demonstrator:number}, its clone {clone:number}"
    elif (demonstrator := result.mean("recorded_return")) is not None:
        text = "The demonstrations' recorded return is {demonstrator:number}. "
        text += "Their clone scores {clone:number}"
    text += ", and the final policy {final:number}."
    figures = _figures(result) | {"demonstrator": demonstrator}
    return Finding("demonstrations", _whose(table) + text, **figures)


def _below_clone(table: Table) -> Iterator[Finding]:
    for result in _cloned(table):
        clones, finals = result.by_seed("clone_return"), result.by_seed("final_return")
        gains = np.array([finals[seed] - clones[seed] for seed in finals if seed in clones])
        if (gain := estimate(gains)) is None or gain.mean >= 0:
            continue
        text = "RL ended below the clone that it began with, {final:number} against {clone:number}"
        text += "." if gain.high is not None and gain.high < 0 else ", which may be luck."
        advice = "Lower params.lr, or use the best policy, which may be the clone."
        yield Finding("below_clone", _whose(table) + text, advice, **_figures(result))


def _cloned(table: Table) -> list[VariantResults]:
    results = (entry.result for entry in table.standings if not entry.result.baseline)
    return [result for result in results if result.by_seed("clone_return")]


def _demonstrated(row: VariantResults, result: VariantResults) -> bool:
    return row.name.endswith(DEMONSTRATOR) and row.name in result.variant.baselines


def _figures(result: VariantResults) -> dict[str, object]:
    means = {name: result.mean(f"{name}_return") for name in ("clone", "final")}
    return {"variant": result, **means}


def _whose(table: Table) -> str:
    return "{variant}: " * (len(table.results) > 1)
