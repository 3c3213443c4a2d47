"""A small panel for each variant, which stays readable where overlaid curves do not."""

import textwrap
from typing import Any

import numpy as np

from rlsweep.analysis.traces import POINTS
from rlsweep.analysis.variants import Row, VariantResults, distinct
from rlsweep.analysis.wording import is_share
from rlsweep.report.canvas import (
    INK,
    PALETTE,
    Figure,
    Spec,
    Subject,
    colours,
    compact,
    layer,
    number_axis,
    quantity,
)
from rlsweep.report.curve_charts import MOST_SEEDS, curve_name, scopes
from rlsweep.report.glossary import column_title, curve_title

MOST_PANELS = 60
MOST_OUTCOME_PANELS = 20
OUTCOME_BINS = 20
COLUMNS = 5


def seeds(subject: Subject) -> list[Figure]:
    figures, axis, source, y = [], subject.axes[0], subject.source, subject.y
    ranked = [entry.result for ranking in subject.table.rankings for entry in ranking.entries]
    found = scopes(distinct(ranked), source, y)
    for scope, results in found.items():
        rows = []
        for place, result in enumerate(results[:MOST_PANELS]):
            if curve := subject.curves.curve([result], source, axis, y, subject.smoothing):
                panel = _panel(subject.labels.get(result.name, curve_name(result)), place)
                lines = [curve.mean, *curve.heights[:MOST_SEEDS]]
                rows += [
                    _line(curve.x, heights, **panel, seed=n) for n, heights in enumerate(lines)
                ]
        if not rows:
            continue
        drawn = layer(
            rows,
            {"type": "line", "color": PALETTE[0]},
            {"flatten": ["x", "y"]},
            x=_x(axis),
            y=quantity(
                "y",
                curve_title(source, y, subject.of_games),
                number_axis(is_share(y), tickCount=3),
                zero=False,
            ),
            detail={"field": "seed"},
            opacity={"condition": {"test": "datum.seed", "value": 0.35}, "value": 1},
            strokeWidth={"condition": {"test": "datum.seed", "value": 0.7}, "value": 1.8},
        )
        note = "Each seed and their mean, best variant first." + _cut(len(results), MOST_PANELS)
        figures.append(Figure(scope * (len(found) > 1), [_faceted(subject, drawn)], note))
    return figures


def outcomes(subject: Subject) -> list[Figure]:
    figures = []
    for ranking in subject.table.rankings:
        results = subject.best_first(ranking)
        shares = {result: _shares(subject, result) for result in results[:MOST_OUTCOME_PANELS]}
        weight: dict[str, float] = {}
        for found in shares.values():
            for name, share in found.items():
                weight[name] = weight.get(name, 0) + float(np.nansum(share))
        named = sorted(weight, key=lambda name: (-weight[name], name))[: len(PALETTE)]
        rest = "no success" if named == ["success"] else "other"
        rows = []
        for place, (result, found) in enumerate(shares.items()):
            if not found:
                continue
            none = next(iter(found.values())) * 0
            stack = np.array([none, *np.cumsum([found.get(n, none) for n in named], 0), none + 1])
            edges = np.linspace(0, result.variant.steps, OUTCOME_BINS + 1)
            rows += [
                _line(edges[:-1], stack[n], **_panel(subject.label(result.name), place))
                | {"outcome": name, "x2": compact(edges[1:]), "y2": compact(stack[n + 1])}
                for n, name in enumerate([*named, rest])
                if np.nansum(stack[n + 1] - stack[n]) > 1e-9
            ]
        if not rows:
            continue
        shades = dict(zip(named, PALETTE, strict=False))
        shades.setdefault(rest, "#dfe2e6")
        present = {row["outcome"] for row in rows}
        drawn = layer(
            rows,
            {"type": "rect"},
            {"flatten": ["x", "x2", "y", "y2"]},
            x=_x("env_steps"),
            y=quantity("y", "Share of episodes", number_axis(True, tickCount=2), domain=[0, 1]),
            x2={"field": "x2"},
            y2={"field": "y2"},
            color=colours("outcome", {name: c for name, c in shades.items() if name in present}),
        )
        note = "How training episodes ended, averaged over seeds."
        note += _cut(len(results), MOST_OUTCOME_PANELS)
        figures.append(Figure(subject.scope(ranking), [_faceted(subject, drawn)], note))
    return figures


def _shares(subject: Subject, result: VariantResults) -> dict[str, np.ndarray]:
    """Each outcome's share in each part of training, or failing those the share of successes."""
    recorded = list(filter(is_share, subject.curves.recorded([result], "training")))
    named = {y.removeprefix("outcome."): y for y in recorded if y != "success_rate"}
    return {
        name: traces.merged(POINTS // OUTCOME_BINS).smoothed(0).mean(axis=0)
        for name, y in (named or dict.fromkeys(["success"] * len(recorded), "success_rate")).items()
        if (traces := subject.curves.seed_traces(result, "training", y))
    }


def _line(x: np.ndarray, y: np.ndarray, **labels: Any) -> Row:
    """A whole line in one row, which the chart flattens."""
    return {"x": compact(x), "y": compact(y), **labels}


def _x(axis: str) -> Spec:
    return quantity("x", column_title(axis), number_axis(tickCount=3), nice=False)


def _panel(name: str, place: int) -> Row:
    return {"panel": "\n".join(textwrap.wrap(name, 28)), "place": place}


def _cut(count: int, most: int) -> str:
    return f" These are the top {most} of {count}." if count > most else ""


def _faceted(subject: Subject, drawn: Spec) -> Spec:
    data = drawn.pop("data")
    few = len({row["place"] for row in data["values"]}) <= 3
    width, height = subject.size or ((280, 150) if few else (170, 100))
    header = {"labelExpr": r"split(datum.value, '\n')", "labelColor": INK}
    order = {"field": "place", "op": "min"}
    return {
        "data": data,
        "facet": {"field": "panel", "sort": order, "title": None, "header": header},
        "spec": drawn | {"width": width, "height": height},
        "columns": COLUMNS,
        "spacing": {"row": 14, "column": 20},
    }
