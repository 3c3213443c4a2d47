"""The flat lines that curves and scores are held against: the baselines and the target."""

from typing import Any

from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import RATING, RETURN, Source, of_episodes
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.analysis.wording import score
from rlsweep.report.canvas import INK, SOFT, Spec, layer


def shared_baselines(
    table: Table, results: list[VariantResults], column: str
) -> list[VariantResults]:
    """The baselines that have this figure, if all these variants are held against the same ones.

    Variants with fewer seeds played only some of the episodes, so the one with most stands for all.
    """
    if len({result.scope("final_return") for result in results}) != 1:
        return []
    fullest_first = sorted(results, key=lambda result: -len(result.finished))
    baselines: list[VariantResults] = next(filter(None, map(table.baselines, fullest_first)), [])
    return [baseline for baseline in baselines if baseline.by_seed(column)]


def flat_lines(table: Table, results: list[VariantResults], source: Source, y: str) -> list[Row]:
    """Baselines play the env that scores, and the target is one of the env that trains."""
    if y == RATING:
        return [{"label": "random", "y": 0, "baseline": False}]
    same_env = all(result.scored_as_trained for result in results)
    column, lines = "final_return" if y == RETURN else y, []
    if of_episodes(y) and (source == "evaluation" or same_env):
        lines += [
            {"label": b.name, "y": mean, "text": score(column, mean), "baseline": True}
            for b in shared_baselines(table, results, column)
            if (mean := b.mean(column)) is not None
        ]
    target, *others = {None if s.is_game else s.variant.target_return for s in results}
    if y == RETURN and (source == "training" or same_env) and target is not None and not others:
        lines.append({"label": "target", "y": target, "baseline": False})
    return lines


def in_frame(view: str, line: str) -> str:
    """An expression. A line far away would flatten the curves, but where a baseline is far above
    them all, that is the result."""
    low, high = f"{view}.extent[0]", f"{view}.extent[1]"
    near = f"inrange({line}.y, [2 * {low} - {high}, 2 * {high} - {low}])"
    whole = f"!({view}.zoom && {view}.zoom[0])"
    return f"({line} && ({near} || ({line}.baseline && {line}.y > {high} && {whole})))"


def line_layers(view: str) -> list[Spec]:
    """``view.lines``, named in the right margin. A baseline out of frame has its value there."""
    each: list[Any] = [
        {"calculate": f"{view}.lines", "as": "line"},
        {"flatten": ["line"]},
        {"calculate": f"!!{in_frame(view, 'datum.line')}", "as": "shown"},
        {"calculate": "datum.line.y", "as": "y"},
    ]
    low, high = f"{view}.extent[0]", f"{view}.extent[1]"
    beyond = f"(datum.y < {low} ? ' ↓ ' : ' ↑ ') + datum.line.text"
    downwards = {"sort": [{"field": "y", "order": "descending"}], "ignorePeers": True}
    frame = f"max(datum.max, {high}) - min(datum.min, {low})"
    labelled: list[Any] = [
        {"filter": f"{view}.labelHeight && (datum.shown || datum.line.baseline)"},
        {"calculate": f"datum.line.label + (datum.shown ? '' : {beyond})", "as": "text"},
        {"window": [{"op": "row_number", "as": "place"}], **downwards},
        {"calculate": f"datum.shown ? datum.y : clamp(datum.y, {low}, {high})", "as": "y"},
        # Each label is at its line, or else just below the label above it.
        {"joinaggregate": [{"op": op, "field": "y", "as": op} for op in ("min", "max")]},
        {"calculate": f"datum.place * {view}.labelHeight * ({frame})", "as": "stack"},
        {"calculate": "datum.y + datum.stack", "as": "top"},
        {"window": [{"op": "min", "field": "top", "as": "lowest"}], "sort": [{"field": "place"}]},
        {"calculate": "datum.lowest - datum.stack", "as": "y"},
    ]
    ink = {"expr": f"datum.line.baseline ? '{INK}' : '{SOFT}'"}
    dash = {"expr": "datum.line.baseline ? [6, 3] : [1.5, 3]"}
    rule = {"type": "rule", "color": ink, "strokeDash": dash, "strokeWidth": 0.9}
    label = {"type": "text", "color": ink, "align": "left", "dx": 4, "limit": 160}
    right = {"value": "width"}
    return [
        layer([{}], rule, *each, {"filter": "datum.shown"}, x={"value": 0}, x2=right),
        layer([{}], label, *each, *labelled, x=right, text={"field": "text"}),
    ]
