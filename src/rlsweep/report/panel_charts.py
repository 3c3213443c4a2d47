"""A small panel for each variant, which stays readable where overlaid curves do not."""

import textwrap
from typing import Any

import altair as alt
import numpy as np

from rlsweep.analysis.traces import OTHER, OUTCOME_BINS, SUCCESS
from rlsweep.analysis.variants import Row
from rlsweep.report.canvas import PALETTE, TITLES, Figure, Subject, chart, compact, number_axis
from rlsweep.report.curve_panel import MOST_SEEDS, line

MOST_PANELS = 60
MOST_OUTCOME_PANELS = 20
COLUMNS = 5


def seeds(subject: Subject) -> list[Figure]:
    figures, axis = [], subject.axes[0]
    for ranking in subject.table.rankings:
        # The panels share an axis, which returns under different rewards must not.
        results, rows = subject.best_first(ranking) * ranking.shares("train_return"), []
        for place, result in enumerate(results[:MOST_PANELS]):
            if band := subject.curves.band([result], "training", axis):
                name = result.name + ("" if result.finished else " (unfinished)")
                lines = [(c.x, c.y) for c in band.seeds[:MOST_SEEDS]] + [(band.x, band.mean)]
                rows += [
                    line(x, y, **_panel(name, place), seed=n, mean=n == len(lines) - 1)
                    for n, (x, y) in enumerate(lines)
                ]
        if rows:
            drawn = (
                chart(rows)
                .transform_flatten(["x", "y"])
                .mark_line(color=PALETTE[0])
                .encode(
                    alt.X(
                        "x:Q",
                        title=TITLES[axis],
                        axis=number_axis(tickCount=3),
                        scale=alt.Scale(nice=False),
                    ),
                    alt.Y(
                        "y:Q",
                        title="Training return",
                        axis=number_axis(tickCount=3),
                        scale=alt.Scale(zero=False),
                    ),
                    detail="seed:N",
                    opacity=alt.when("datum.mean").then(alt.value(1)).otherwise(alt.value(0.35)),
                    strokeWidth=alt.when("datum.mean")
                    .then(alt.value(1.8))
                    .otherwise(alt.value(0.7)),
                )
            )
            note = "Each seed and their mean, best variant first." + _cut(len(results), MOST_PANELS)
            figures.append(Figure(subject.scope(ranking), _faceted(drawn, rows), note))
    return figures


def outcomes(subject: Subject) -> list[Figure]:
    figures = []
    for ranking in subject.table.rankings:
        results = subject.best_first(ranking)
        shares = {
            result: subject.curves.outcomes(result) for result in results[:MOST_OUTCOME_PANELS]
        }
        weight: dict[str, float] = {}
        for found in shares.values():
            for name, share in found.items():
                weight[name] = weight.get(name, 0) + float(np.nansum(share))
        named = sorted(set(weight) - {OTHER}, key=lambda name: (-weight[name], name))[
            : len(PALETTE)
        ]
        if not named:
            continue
        rest = "no success" if named == [SUCCESS] else OTHER
        rows = []
        for place, (result, found) in enumerate(shares.items()):
            begun = any(trace.outcomes for _, trace in subject.curves.traces(result))
            parts = [found.get(name, np.zeros(OUTCOME_BINS)) for name in named]
            edges = np.linspace(0, result.variant.steps, OUTCOME_BINS + 1)
            ended = sum(found.values(), np.zeros(OUTCOME_BINS)) if found else np.ones(OUTCOME_BINS)
            stack = np.cumsum([ended * 0, *parts, ended - sum(parts)], axis=0)
            rows += [
                line(edges[:-1], stack[n], **_panel(result.name, place), outcome=name)
                | {"x2": compact(edges[1:]), "y2": compact(stack[n + 1])}
                for n, name in enumerate([*named, rest])
                if begun and np.nansum(stack[n + 1] - stack[n]) > 1e-9
            ]
        domain = [name for name in [*named, rest] if any(row["outcome"] == name for row in rows)]
        colours = [*PALETTE[: len(named)], "#dfe2e6"]
        colour = alt.Color(
            "outcome:N", scale=alt.Scale(domain=domain, range=colours[: len(domain)]), title=None
        )
        drawn = (
            chart(rows)
            .transform_flatten(["x", "x2", "y", "y2"])
            .mark_rect()
            .encode(
                alt.X(
                    "x:Q",
                    title=TITLES["env_steps"],
                    axis=number_axis(tickCount=3, grid=False),
                    scale=alt.Scale(nice=False),
                ),
                alt.Y(
                    "y:Q",
                    title="Share of episodes",
                    axis=alt.Axis(format="%", tickCount=2),
                    scale=alt.Scale(domain=[0, 1]),
                ),
                alt.X2("x2"),
                alt.Y2("y2"),
                colour,
            )
        )
        note = "How training episodes ended, averaged over seeds." + _cut(
            len(results), MOST_OUTCOME_PANELS
        )
        figures.append(Figure(subject.scope(ranking), _faceted(drawn, rows), note))
    return figures


def _panel(name: str, place: int) -> Row:
    return {"panel": "\n".join(textwrap.wrap(name, 28)), "place": place}


def _cut(count: int, most: int) -> str:
    return f" These are the top {most} of {count}." if count > most else ""


def _faceted(drawn: Any, rows: list[Row]) -> Any:
    few = len({row["place"] for row in rows}) <= 3
    header = alt.Header(
        labelExpr=r"split(datum.value, '\n')", labelFontSize=11, labelColor="#1f2328"
    )
    facet = alt.Facet(
        "panel:N", sort=alt.EncodingSortField("place", "min"), title=None, header=header
    )
    size = {"width": 280, "height": 150} if few else {"width": 170, "height": 100}
    return drawn.properties(**size).facet(facet, columns=COLUMNS, spacing={"row": 14, "column": 20})
