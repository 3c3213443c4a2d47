"""The flat lines that curves and scores are held against: the baselines and the target."""

from typing import Any

from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import RETURN, Source
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.report.canvas import INK, SOFT, Spec, layer


def baseline_lines(table: Table, results: list[VariantResults], column: str) -> list[Row]:
    """The baselines that have this figure on the one env on which all these variants have it."""
    return []


def flat_lines(table: Table, results: list[VariantResults], source: Source, y: str) -> list[Row]:
    """Baselines play the env that scores, and the target is one of the env that trains."""
    same_env = all(result.scored_as_trained for result in results)
    lines = []
    if source == "evaluation" or same_env:
        lines += baseline_lines(table, results, "final_return" if y == RETURN else y)
    target, *others = {result.variant.target_return for result in results}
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


def line_layers(view: str) -> tuple[list[Spec], list[Spec]]:
    """The rules of ``view.lines``, and their labels. A baseline out of frame keeps its label."""
    each: list[Any] = [
        {"calculate": f"{view}.lines", "as": "line"},
        {"flatten": ["line"]},
        {"calculate": f"!!{in_frame(view, 'datum.line')}", "as": "shown"},
        {"calculate": "datum.line.y", "as": "y"},
    ]
    dash = {"expr": "datum.line.baseline ? [6, 3] : [1.5, 3]"}
    ink = {"expr": f"datum.line.baseline ? '{INK}' : '{SOFT}'"}
    rule = {"type": "rule", "color": ink, "strokeDash": dash, "strokeWidth": 0.9}
    rules = layer(
        [{}], rule, *each, {"filter": "datum.shown"}, x={"value": 0}, x2={"value": "width"}
    )

    extent, upwards = f"{view}.extent", [{"field": "y"}]
    arrow = f"(datum.y < {extent}[0] ? ' ↓' : ' ↑')"
    # Curves tend to rise, which leaves room at the top left and at the bottom right.
    low = f"datum.y < {extent}[0] + span({extent}) / 3"
    placed: list[Any] = [
        *each,
        {"filter": "datum.shown || datum.line.baseline"},
        {"calculate": f"datum.line.label + (datum.shown ? '' : {arrow})", "as": "text"},
        {
            "calculate": f"datum.shown ? datum.y : clamp(datum.y, {extent}[0], {extent}[1])",
            "as": "y",
        },
        {"calculate": low, "as": "right"},
        # The labels of lines that lie close together stand in a row.
        {"window": [{"op": "lag", "field": "y", "as": "under"}], "sort": upwards},
        {"joinaggregate": [{"op": op, "field": "y", "as": op} for op in ("min", "max")]},
        {
            "calculate": f"+(datum.y - datum.under > max(span({extent}), datum.max - datum.min) / 8)",
            "as": "apart",
        },
        {"calculate": "0.55 * length(datum.text) + 1", "as": "ems"},
        {"window": [{"op": "sum", "field": "apart", "as": "row"}], "ignorePeers": True},
        {"window": [{"op": "sum", "field": "ems", "as": "end"}], "groupby": ["row", "right"]},
    ]
    label = {
        "type": "text",
        "align": {"expr": "datum.right ? 'right' : 'left'"},
        "baseline": "bottom",
        "dx": {"expr": f"(datum.right ? -1 : 1) * (4 + (datum.end - datum.ems) * {view}.fontSize)"},
        "dy": -2,
    }
    where = {"condition": {"test": "datum.right", "value": "width"}, "value": 0}
    labels = [
        layer([{}], label | look, *placed, x=where, text={"field": "text"})
        for look in ({"stroke": "white", "strokeWidth": 2.5, "opacity": 0.8}, {"color": ink})
    ]
    return [rules], labels
