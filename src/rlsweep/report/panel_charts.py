"""A small panel for each variant, which stays readable where overlaid curves do not."""

import textwrap
from typing import Any

import altair as alt
import numpy as np

from rlsweep.analysis.traces import POINTS, is_share
from rlsweep.analysis.variants import Row, VariantResults, distinct
from rlsweep.report.canvas import INK, PALETTE, Figure, Subject, chart, compact, number_axis
from rlsweep.report.curve_charts import MOST_SEEDS, curve_name, line, scopes
from rlsweep.report.glossary import column_title, curve_title

MOST_PANELS = 60
MOST_OUTCOME_PANELS = 20
OUTCOME_BINS = 20
COLUMNS = 5


def seeds(subject: Subject) -> list[Figure]:
    figures, axis, y = [], subject.axes[0], subject.y
    ranked = [entry.result for ranking in subject.table.rankings for entry in ranking.entries]
    found = scopes(distinct(ranked), "training", y)
    for scope, results in found.items():
        rows = []
        for place, result in enumerate(results[:MOST_PANELS]):
            if curve := subject.curves.curve([result], "training", axis, y, subject.smoothing):
                panel = _panel(subject.labels.get(result.name, curve_name(result)), place)
                lines = [curve.mean, *curve.heights[:MOST_SEEDS]]
                rows += [line(curve.x, heights, **panel, seed=n) for n, heights in enumerate(lines)]
        if not rows:
            continue
        single = alt.when("datum.seed")
        drawn = (
            chart(rows)
            .transform_flatten(["x", "y"])
            .mark_line(color=PALETTE[0])
            .encode(
                _x(axis),
                alt.Y(
                    "y:Q",
                    title=curve_title("training", y),
                    axis=number_axis(is_share(y), tickCount=3),
                    scale=alt.Scale(zero=False),
                ),
                detail="seed:N",
                opacity=single.then(alt.value(0.35)).otherwise(alt.value(1)),
                strokeWidth=single.then(alt.value(0.7)).otherwise(alt.value(1.8)),
            )
        )
        note = "Each seed and their mean, best variant first." + _cut(len(results), MOST_PANELS)
        figures.append(Figure(scope * (len(found) > 1), [_faceted(subject, drawn, rows)], note))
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
                line(edges[:-1], stack[n], **_panel(subject.label(result.name), place))
                | {"outcome": name, "x2": compact(edges[1:]), "y2": compact(stack[n + 1])}
                for n, name in enumerate([*named, rest])
                if np.nansum(stack[n + 1] - stack[n]) > 1e-9
            ]
        if not rows:
            continue
        colours = {rest: "#dfe2e6"} | dict(zip(named, PALETTE, strict=False))
        domain = [n for n in dict.fromkeys([*named, rest]) if any(r["outcome"] == n for r in rows)]
        scale = alt.Scale(domain=domain, range=[colours[name] for name in domain])
        drawn = (
            chart(rows)
            .transform_flatten(["x", "x2", "y", "y2"])
            .mark_rect()
            .encode(
                _x("env_steps"),
                alt.Y(
                    "y:Q",
                    title="Share of episodes",
                    axis=number_axis(share=True, tickCount=2),
                    scale=alt.Scale(domain=[0, 1]),
                ),
                alt.X2("x2"),
                alt.Y2("y2"),
                alt.Color("outcome:N", scale=scale, title=None),
            )
        )
        note = "How training episodes ended, averaged over seeds."
        note += _cut(len(results), MOST_OUTCOME_PANELS)
        figures.append(Figure(subject.scope(ranking), [_faceted(subject, drawn, rows)], note))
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


def _x(axis: str) -> Any:
    return alt.X(
        "x:Q", title=column_title(axis), axis=number_axis(tickCount=3), scale=alt.Scale(nice=False)
    )


def _panel(name: str, place: int) -> Row:
    return {"panel": "\n".join(textwrap.wrap(name, 28)), "place": place}


def _cut(count: int, most: int) -> str:
    return f" These are the top {most} of {count}." if count > most else ""


def _faceted(subject: Subject, drawn: Any, rows: list[Row]) -> Any:
    few = len({row["place"] for row in rows}) <= 3
    header = alt.Header(labelExpr=r"split(datum.value, '\n')", labelColor=INK)
    facet = alt.Facet(
        "panel:N", sort=alt.EncodingSortField("place", "min"), title=None, header=header
    )
    width, height = subject.size or ((280, 150) if few else (170, 100))
    sized = drawn.properties(width=width, height=height)
    return sized.facet(facet, columns=COLUMNS, spacing={"row": 14, "column": 20})
