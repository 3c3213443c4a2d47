"""Learning curves as a still figure: which ones it shows, and their bands, seeds and means."""

from typing import Any

import altair as alt
import numpy as np

from rlsweep.analysis.curves import BandKind, Curve, default_band
from rlsweep.analysis.effects import value_order
from rlsweep.analysis.selection import labels
from rlsweep.analysis.traces import RETURN, Axis, Source, is_share
from rlsweep.analysis.variants import Row, VariantResults, distinct, grouped
from rlsweep.analysis.wording import setting
from rlsweep.report.canvas import GREY, INK, PALETTE, Figure, Subject, chart, compact, number_axis
from rlsweep.report.glossary import column_title, curve_title
from rlsweep.report.tables import flag_key, variant_marks

MOST_GREY = 200
MOST_SEEDS = 10
REWARD_SCALED = (RETURN, "q_mean", "td_loss", "value_loss", "policy_loss")
BANDS: dict[BandKind, str] = {
    "ci": "95% confidence interval",
    "se": "standard error",
    "sd": "standard deviation",
    "range": "lowest to highest seed",
    "none": "none",
}


def curves(subject: Subject) -> list[Figure]:
    return _figures(subject, "training")


def evaluation(subject: Subject) -> list[Figure]:
    return _figures(subject, "evaluation")


def scopes(
    results: list[VariantResults], source: Source, y: str
) -> dict[str, list[VariantResults]]:
    """The variants of each env within which ``y`` compares. Different rewards never share one."""
    like = "train_return" if source == "training" else "final_return"
    return grouped(results, lambda s: s.scope(like if y in REWARD_SCALED else "success_rate"))


def shared_target(results: list[VariantResults], source: Source, y: str) -> float | None:
    """The target is one of training returns."""
    if y != RETURN or (source == "evaluation" and not all(s.scored_as_trained for s in results)):
        return None
    target, *others = {result.variant.target_return for result in results}
    return None if others else target


def curve_name(result: VariantResults) -> str:
    if result.finished:
        return result.name
    states = (("pruned", "stopped early"), ("failed", "failed"))
    state = next((word for status, word in states if result.count(status)), "unfinished")
    return f"{result.name} ({state})"


def line(x: np.ndarray, y: np.ndarray, **labels: Any) -> Row:
    """A whole line in one row, which the chart flattens."""
    return {"x": compact(x), "y": compact(y), **labels}


def _figures(subject: Subject, source: Source) -> list[Figure]:
    ranked = [entry.result for ranking in subject.table.rankings for entry in ranking.entries]
    found = scopes(ranked or subject.table.searched, source, subject.y)
    return [
        figure
        for scope, results in found.items()
        if (figure := _figure(subject, results, source, scope if len(found) > 1 else ""))
    ]


def _series(subject: Subject, results: list[VariantResults]) -> dict[str, list[VariantResults]]:
    """What gets a curve, by its label: best first, or in the order of the ``by`` setting."""
    timed, key = "wall_time_s" in subject.axes, subject.by
    if key is not None:
        results = [result for result in results if key in labels(result)]
        results.sort(key=lambda result: value_order(labels(result)[key]))
        series = grouped(results, lambda result: subject.label(by_name(result, key)))
    else:
        if not timed:
            results = distinct(results)
        elif len(results) > len(PALETTE):
            # With too few colours to go round, none is spent on a copy.
            results = sorted(results, key=lambda result: result.same_as is not None)
        series = {subject.labels.get(s.name, curve_name(s)): [s] for s in results[:MOST_GREY]}
    return {
        name + (max(map(variant_marks, pool), key=len) if timed else ""): pool
        for name, pool in series.items()
    }


def by_name(result: VariantResults, key: str) -> str:
    return f"{key.removeprefix('params.')}={setting(labels(result).get(key))}"


def _figure(
    subject: Subject, results: list[VariantResults], source: Source, scope: str
) -> Figure | None:
    series = _series(subject, results)
    panels = {
        axis: {
            name: curve
            for name, pool in series.items()
            # Bit-identical variants would hide each other, so only against time is each drawn.
            if axis == "wall_time_s" or subject.by or pool[0] in distinct(results)
            if (curve := subject.curves.curve(pool, source, axis, subject.y, subject.smoothing))
        }
        for axis in subject.axes
    }
    drawn = [curve for panel in panels.values() for curve in panel.values()]
    if not drawn:
        return None
    names = [name for name in series if any(name in panel for panel in panels.values())]
    coloured = names[: len(PALETTE)]
    band = subject.band or default_band([len(curve.seeds) for curve in drawn])
    seen = min(c.heights.min() for c in drawn), max(c.heights.max() for c in drawn)
    (low, high), target = seen, shared_target(results, source, subject.y)
    # A target far away would flatten the curves.
    if target is not None and 2 * low - high <= target <= 2 * high - low:
        low, high = min(low, target), max(high, target)
    else:
        target = None
    margin = (high - low) * 0.04 or abs(high) * 0.1 or 1
    y = alt.Y(
        "y:Q",
        scale=alt.Scale(domain=[low - margin, high + margin], nice=False, zero=False),
        title=curve_title(source, subject.y),
        axis=number_axis(share=is_share(subject.y)),
    )
    width = 560 if len(panels) == 1 else 900 // len(panels)
    charts = []
    for axis, found in panels.items():
        layers = _layers(subject, found, coloured, axis, y, band, seen)
        if target is not None:
            rule = chart([{"y": target}]).mark_rule(color=INK, strokeDash=[4, 4], opacity=0.6)
            layers.append(rule.encode(y))
        charts.append(alt.layer(*layers).properties(width=width, height=300))
    notes = [
        "Each line is the mean over seeds.",
        f"Band: {BANDS[band]}." * (band != "none"),
        "Bands are cut at the extremes of all seeds." * (band in ("ci", "se", "sd")),
        "Thin lines are single seeds." * subject.seeds,
        f"A point averages the steps before it, at most {subject.smoothing:.0%} of the run."
        * (source == "training" and subject.smoothing > 0),
        "The dashed line is the target." * (target is not None),
        f"The first {len(coloured)} are in colour." * (len(names) > len(coloured)),
        "Bit-identical variants share one curve, except against time."
        * (not subject.by and len(distinct(results)) < len(results)),
        flag_key(results) * ("wall_time_s" in panels),
    ]
    return Figure(scope, charts, " ".join(filter(None, notes)))


def _layers(
    subject: Subject,
    found: dict[str, Curve],
    coloured: list[str],
    axis: Axis,
    y: Any,
    band: BandKind,
    seen: tuple[float, float],
) -> list[Any]:
    """``seen`` is the range of all seeds. A band beyond it would pass the env's maximum."""
    x = alt.X(
        "x:Q", title=column_title(axis), axis=number_axis(), scale=alt.Scale(nice=False, zero=True)
    )
    width = subject.size[0] * len(subject.axes) if subject.size else 600
    columns = max(1, int(width / (0.55 * subject.font_size * (max(map(len, coloured)) + 6))))
    colour = alt.Color(
        "series:N",
        scale=alt.Scale(domain=coloured, range=PALETTE[: len(coloured)]),
        legend=alt.Legend(
            title=None, columns=columns, symbolType="stroke", symbolOpacity=1, symbolSize=200
        ),
    )
    shown = {name: curve for name, curve in found.items() if name in coloured}
    rest = [line(c.x, c.mean, series=name) for name, c in found.items() if name not in shown]
    bands = [
        line(curve.x, low, series=name, high=compact(high))
        for name, curve in shown.items()
        for low, high in [np.clip(curve.band(band), *seen)]
    ]
    seeds = [
        line(curve.x, heights, series=name, seed=seed)
        for name, curve in shown.items()
        for seed, heights in enumerate(curve.heights[: MOST_SEEDS * subject.seeds])
    ]
    means = [line(curve.x, curve.mean, series=name) for name, curve in shown.items()]
    lone = [row for row in means if len(row["x"]) == 1]
    faint = 1 if len(shown) <= 4 else 0.55

    def lines(rows: list[Row], *more: str) -> Any:
        return chart(rows).transform_flatten(["x", "y", *more])

    return [
        lines(rest).mark_line(color=GREY, strokeWidth=0.8).encode(x, y, detail="series:N"),
        lines(bands, "high").mark_area(opacity=0.14 * faint).encode(x, y, alt.Y2("high"), colour),
        lines(seeds)
        .mark_line(strokeWidth=0.6, opacity=0.4 * faint)
        .encode(x, y, colour, detail="seed:N"),
        lines(means).mark_line(strokeWidth=2).encode(x, y, colour),
        *([lines(lone).mark_circle(size=50, opacity=1).encode(x, y, colour)] if lone else []),
    ]
