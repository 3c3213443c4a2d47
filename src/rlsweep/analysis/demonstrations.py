"""How a demonstrator scored, its clone, and the policy that RL made of that."""

from typing import Any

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
    text = "RL ended below the clone that it began with: {final:number} against {clone:number}."
    advice = "Lower params.lr, or use the best policy, which may be the clone."
    return [
        Finding("below_clone", _whose(table) + text, advice, **_figures(result))
        for result in filter(_fell, _cloned(table))
    ][:_MOST_VARIANTS]


def _scores(table: Table, result: VariantResults) -> Finding:
    names = [name for name in result.variant.baselines if name.endswith(DEMONSTRATOR)]
    rows = (row for row in baseline_results(table.stored, result) if row.name in names)
    demonstrator = next((row.mean("final_return") for row in rows), None)
    text = "The clone of the demonstrations scores {clone:number}"
    if demonstrator is not None:
        text = "The demonstrator scores {demonstrator:number}, its clone {clone:number}"
    elif (demonstrator := result.mean("recorded_return")) is not None:
        text = "The demonstrations' recorded return is {demonstrator:number}. "
        text += "Their clone scores {clone:number}"
    text += ", and the final policy {final:number}."
    figures: dict[str, Any] = _figures(result)
    figures |= {"demonstrator": demonstrator}
    if (figures["final"] or 0) < figures["clone"] and not _fell(result):
        text += " So RL ended below the clone, though that may be luck."
    return Finding("demonstrations", _whose(table) + text, **figures)


def _fell(result: VariantResults) -> bool:
    """Whether the seeds agree that the final policy is the worse."""
    clones, finals = result.by_seed("clone_return"), result.by_seed("final_return")
    gain = estimate(np.array([finals[seed] - clones[seed] for seed in finals if seed in clones]))
    if gain is None or gain.seeds < 2:
        return False
    return (gain.mean if gain.high is None else gain.high) < 0


def _cloned(table: Table) -> list[VariantResults]:
    results = (entry.result for entry in table.standings if not entry.result.baseline)
    return [result for result in results if result.by_seed("clone_return")]


def _figures(result: VariantResults) -> dict[str, Any]:
    means = {name: result.mean(f"{name}_return") for name in ("clone", "final")}
    return {"variant": result, **means}


def _whose(table: Table) -> str:
    return "{variant}: " * (len(table.results) > 1)
