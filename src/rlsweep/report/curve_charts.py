"""Learning curves: the one chart that draws them, and which ones a saved figure shows."""

from typing import Any

import numpy as np

from rlsweep.analysis.curves import BandKind, Curve, default_band
from rlsweep.analysis.effects import value_order
from rlsweep.analysis.selection import labels
from rlsweep.analysis.traces import RETURN, Source
from rlsweep.analysis.variants import Row, VariantResults, distinct, grouped
from rlsweep.analysis.wording import is_share, setting
from rlsweep.report.canvas import (
    GREY,
    NUMBER_LABEL,
    PALETTE,
    SOFT,
    Figure,
    Spec,
    Subject,
    layer,
    number_axis,
    quantity,
)
from rlsweep.report.glossary import column_title, curve_title
from rlsweep.report.tables import flag_key, variant_marks

MOST_GREY = 200
MOST_SEEDS = 10
DASHES = [[1, 0], [7, 3], [2, 2], [9, 3, 2, 3]]
"""Each serves one round of the palette."""
REWARD_SCALED = (RETURN, "q_mean", "td_loss", "value_loss", "policy_loss")
BANDS: dict[BandKind, str] = {
    "ci": "95% confidence interval",
    "se": "standard error",
    "sd": "standard deviation",
    "range": "lowest to highest seed",
    "none": "none",
}


def curve_chart(points: list[Row] | str, view: str, legend_columns: int | None) -> Spec:
    """Means, bands and seeds, for the page and for a saved figure alike.

    A point has its curve's ``label``, ``x``, the mean ``y`` and the band's ``low`` and ``high``.
    In colour it also has a ``style``, and the ``values`` of its ``seeds``. ``view`` names a
    parameter that holds:

    - ``series``: the ``label`` and ``style`` of each curve in colour. The others are grey.
    - ``extent``, ``zoom``: the ranges of y and of x. With no zoom, the caller sets x's domain.
    - ``target``: a return to mark, or None. ``share``: whether y is one.
    - ``seeds``, ``numbered``: whether single seeds are drawn, and with their numbers.
    - ``dots``: a curve with at most so many points gets a dot at each.
    """
    low, high, target = f"{view}.extent[0]", f"{view}.extent[1]", f"{view}.target"
    # A target far away would flatten the curves.
    near = f"isValid({target}) && inrange({target}, [2 * {low} - {high}, 2 * {high} - {low}])"
    framed = f"extent([{low}, {high}, {near} ? {target} : {low}])"
    margin = f"(span({framed}) * 0.04 || abs({high}) * 0.1 || 1)"
    domain = {"expr": f"[{framed}[0] - {margin}, {framed}[1] + {margin}]"}
    y_labels = f"{view}.share ? format(datum.value, '~%') : {NUMBER_LABEL}"
    x_axis, y_axis = number_axis(tickCount=6, labelOverlap=True), number_axis(labelExpr=y_labels)
    x = quantity("x", "", x_axis, domain={"expr": f"{view}.zoom"}, nice=False)
    y = quantity("y", "", y_axis, domain=domain, nice=False, zero=False)

    styles = f"pluck({view}.series, 'style')"
    color = line_style(view, PALETTE, legend_columns)
    dash = line_style(view, [dash for dash in DASHES for _ in PALETTE], legend_columns)
    faint = f"(length({view}.series) > 4 ? 0.55 : 1)"
    in_colour = {"filter": "isValid(datum.style)"}
    counted = {"joinaggregate": [{"op": "count", "as": "points"}], "groupby": ["label"]}
    each_seed = {"flatten": ["seeds", "values"], "as": ["seed", "y"]}
    # Seeds often end at one value, so their numbers are spread along the curves.
    turn = f"(indexof({styles}, datum.style) + 0.5) / length({view}.series)"
    along = f"(indexof(datum.seeds, datum.seed) + {turn}) / length(datum.seeds)"
    numbered: list[Any] = [
        in_colour,
        {"filter": f"{view}.seeds && {view}.numbered && inrange(datum.x, {view}.zoom)"},
        {"window": [{"op": "row_number", "as": "point"}], "groupby": ["label"]},
        counted,
        each_seed,
        {"filter": f"datum.point == 1 + floor(datum.points * (0.3 + 0.68 * {along}))"},
    ]
    goal: list[Row] = [{}]
    at_target = {"filter": near}, {"calculate": target, "as": "y"}
    label, seed = {"field": "label"}, {"field": "seed"}

    def curve(mark: Spec, *transforms: Spec, **encoding: Any) -> Spec:
        clipped = mark | {"clip": {"expr": f"isValid({view}.zoom)"}}
        return layer(points, clipped, *transforms, **{"detail": label} | encoding)

    seed_opacity = {"expr": f"{view}.numbered ? 0.6 : 0.4 * {faint}"}
    layers = [
        curve(
            {"type": "line", "color": GREY, "strokeWidth": 0.8, "opacity": 0.7},
            {"filter": "!isValid(datum.style)"},
        ),
        curve(
            {"type": "area", "opacity": {"expr": f"0.13 * {faint}"}},
            in_colour,
            y={"field": "low"},
            y2={"field": "high"},
            color=color,
        ),
        layer(
            goal,
            {"type": "rule", "color": SOFT, "strokeDash": [4, 4]},
            *at_target,
            x={"value": 0},
            x2={"value": "width"},
        ),
        layer(
            goal,
            {"type": "text", "text": "target", "color": SOFT, "align": "left", "dy": 9},
            *at_target,
            x={"value": 4},
        ),
        curve(
            {"type": "line", "strokeWidth": 0.7, "opacity": seed_opacity},
            in_colour,
            {"filter": f"{view}.seeds"},
            each_seed,
            color=color,
            detail=[label, seed],
        ),
        curve({"type": "line", "strokeWidth": 2}, in_colour, color=color, strokeDash=dash),
        curve(
            {"type": "circle", "size": 30, "opacity": 1},
            in_colour,
            counted,
            {"filter": f"datum.points <= {view}.dots"},
            color=color,
        ),
        curve({"type": "text", "stroke": "white", "strokeWidth": 4}, *numbered, text=seed),
        curve({"type": "text", "fontWeight": "bold"}, *numbered, text=seed, color=color),
    ]
    return {"encoding": {"x": x, "y": y}, "layer": layers}


def line_style(view: str, looks: list[Any], legend_columns: int | None = None) -> Spec:
    """The look of each ``style``. Beyond the last they begin again."""
    styles = f"pluck({view}.series, 'style')"
    scale = {"domain": {"expr": f"sequence(extent({styles})[1] + 1)"}, "range": looks}
    legend = {
        "values": {"expr": styles},
        "labelExpr": f"pluck({view}.series, 'label')[indexof({styles}, datum.value)]",
        "columns": legend_columns,
        "symbolType": "stroke",
        "symbolOpacity": 1,
        "symbolSize": 250,
        "symbolLimit": 0,
    }
    return {"field": "style", "title": None, "scale": scale, "legend": legend_columns and legend}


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


def _figures(subject: Subject, source: Source) -> list[Figure]:
    ranked = [entry.result for ranking in subject.table.rankings for entry in ranking.entries]
    found = scopes(ranked or subject.table.searched, source, subject.y)
    return [
        figure
        for n, (scope, results) in enumerate(found.items())
        if (figure := _figure(subject, results, source, scope * (len(found) > 1), f"view_{n}"))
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
    subject: Subject, results: list[VariantResults], source: Source, scope: str, view: str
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
    styles = {name: style for style, name in enumerate(names[: len(PALETTE)])}
    band = subject.band or default_band([len(curve.seeds) for curve in drawn])
    seen = min(c.heights.min() for c in drawn), max(c.heights.max() for c in drawn)
    room = subject.size[0] * len(subject.axes) if subject.size else 600
    columns = max(1, int(room / (0.55 * subject.font_size * (max(map(len, styles)) + 6))))
    charts = []
    for axis, found in panels.items():
        points: list[dict[str, Any]] = [
            point | {"label": name, "style": styles.get(name)}
            for name, curve in found.items()
            for point in _points(curve, band, seen)
        ]
        chart = curve_chart(points, view, columns)
        x, y = chart["encoding"].values()
        x["title"], y["title"] = column_title(axis), curve_title(source, subject.y)
        x["scale"]["domain"] = [0, max((point["x"] for point in points), default=1)]
        charts.append(chart | {"width": min(560, 900 // len(panels)), "height": 300})
    shown = {
        "series": [{"label": name, "style": style} for name, style in styles.items()],
        "extent": seen,
        "zoom": None,
        "target": shared_target(results, source, subject.y),
        "share": is_share(subject.y),
        "seeds": subject.seeds,
        "numbered": False,
        "dots": 1,
    }
    notes = [
        "Each line is the mean over seeds.",
        f"Band: {BANDS[band]}." * (band != "none"),
        "Bands are cut at the extremes of all seeds." * (band in ("ci", "se", "sd")),
        "Thin lines are single seeds." * subject.seeds,
        f"A point averages the steps before it, at most {subject.smoothing:.0%} of the run."
        * (source == "training" and subject.smoothing > 0),
        f"The first {len(styles)} are in colour." * (len(names) > len(styles)),
        "Bit-identical variants share one curve, except against time."
        * (not subject.by and len(distinct(results)) < len(results)),
        flag_key(results) * ("wall_time_s" in panels),
    ]
    return Figure(scope, charts, " ".join(filter(None, notes)), {view: shown})


def _points(curve: Curve, band: BandKind, seen: tuple[float, float]) -> list[Row]:
    """``seen`` is the range of all seeds. A band beyond it would pass the env's maximum."""
    low, high = np.clip(np.where(np.isnan(edges := curve.band(band)), curve.mean, edges), *seen)
    columns = curve.x, curve.mean, low, high, curve.heights[:MOST_SEEDS].T
    seeds = curve.seeds[:MOST_SEEDS]
    return [
        {"x": x, "y": y, "low": low, "high": high, "seeds": seeds, "values": values}
        for x, y, low, high, values in zip(*(c.tolist() for c in columns), strict=True)
    ]
