"""Learning curves: the one chart that draws them, on the page and in a saved figure."""

from collections.abc import Iterable
from typing import Any

from rlsweep.analysis.curves import BandKind
from rlsweep.analysis.traces import RETURN, Source
from rlsweep.analysis.variants import Row, VariantResults, grouped
from rlsweep.report.baseline_charts import in_frame, line_layers
from rlsweep.report.canvas import (
    GREY,
    NUMBER_LABEL,
    PALETTE,
    Spec,
    layer,
    number_axis,
    quantity,
)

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


def curve_chart(
    points: list[Row] | str, view: str, columns: int | None, lines: int = 0, key: str = ""
) -> Spec:
    """Means, bands and seeds, for the page and for a saved figure alike.

    A point has its curve's ``label``, ``x``, the mean ``y`` and the band's ``low`` and ``high``.
    In colour it also has a ``style``, and the ``values`` of its ``seeds``. With ``lesson``, a
    curriculum moved on there. A ``running`` curve is thin. ``view`` names a parameter that holds:

    - ``series``: the ``label`` and ``style`` of each curve in colour. The others are grey.
    - ``extent``, ``zoom``: the ranges of y and of x. With no zoom, the caller sets x's domain.
    - ``lines``: the ``flat_lines``, at most so many. ``labelHeight``: that of a label of one,
      as a share of the chart's, or 0 for no labels.
    - ``share``: whether y is one.
    - ``seeds``, ``numbered``: whether single seeds are drawn, and with their numbers.
    - ``dots``: a curve with at most so many points gets a dot at each.

    Panels that take their colours from one view, named by ``key``, share a legend.
    """
    low, high = f"{view}.extent[0]", f"{view}.extent[1]"
    flat = [f"{view}.lines[{n}]" for n in range(lines)]
    heights = [low, high, *(f"{in_frame(view, line)} ? {line}.y : {low}" for line in flat)]
    framed = f"extent([{', '.join(heights)}])"
    margin = f"(span({framed}) * 0.04 || abs({high}) * 0.1 || 1)"
    domain = {"expr": f"[{framed}[0] - {margin}, {framed}[1] + {margin}]"}
    y_labels = f"{view}.share ? format(datum.value, '~%') : {NUMBER_LABEL}"
    x_axis, y_axis = number_axis(tickCount=6, labelOverlap=True), number_axis(labelExpr=y_labels)
    x = quantity("x", "", x_axis, domain={"expr": f"{view}.zoom"}, nice=False)
    y = quantity("y", "", y_axis, domain=domain, nice=False, zero=False)

    styles = f"pluck({view}.series, 'style')"
    color = line_style(key or view, PALETTE, columns)
    dash = line_style(key or view, [dash for dash in DASHES for _ in PALETTE], columns)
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
    label, seed = {"field": "label"}, {"field": "seed"}

    def curve(mark: Spec, *transforms: Spec, **encoding: Any) -> Spec:
        clipped = mark | {"clip": {"expr": f"isValid({view}.zoom)"}}
        return layer(points, clipped, *transforms, **{"detail": label} | encoding)

    seed_opacity = {"expr": f"{view}.numbered ? 0.6 : 0.4 * {faint}"}
    width = {"expr": "datum.running ? 1 : 2"}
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
        # One point has no area, so its band is a bar.
        curve(
            {"type": "rule", "strokeWidth": 5, "opacity": 0.3},
            in_colour,
            counted,
            {"filter": "datum.points == 1"},
            y={"field": "low"},
            y2={"field": "high"},
            color=color,
        ),
        *line_layers(view),
        curve(
            {"type": "line", "strokeWidth": 0.7, "opacity": seed_opacity},
            in_colour,
            {"filter": f"{view}.seeds"},
            each_seed,
            color=color,
            detail=[label, seed],
        ),
        curve({"type": "line", "strokeWidth": width}, in_colour, color=color, strokeDash=dash),
        curve(
            {"type": "circle", "size": 30, "opacity": 1},
            in_colour,
            counted,
            {"filter": f"datum.points <= {view}.dots"},
            color=color,
        ),
        curve(
            {"type": "point", "shape": "diamond", "size": 70, "fill": "white", "opacity": 1},
            in_colour,
            {"filter": "datum.lesson"},
            stroke=color | {"legend": None},
        ),
        curve({"type": "text", "stroke": "white", "strokeWidth": 4}, *numbered, text=seed),
        curve({"type": "text", "fontWeight": "bold"}, *numbered, text=seed, color=color),
    ]
    return {"encoding": {"x": x, "y": y}, "layer": layers}


def line_style(view: str, looks: list[Any], columns: int | None = None) -> Spec:
    """The look of each ``style``. Beyond the last they begin again."""
    styles = f"pluck({view}.series, 'style')"
    scale = {"domain": {"expr": f"sequence(extent({styles})[1] + 1)"}, "range": looks}
    legend = {
        "values": {"expr": styles},
        "labelExpr": f"pluck({view}.series, 'label')[indexof({styles}, datum.value)]",
        "columns": columns,
        "symbolType": "stroke",
        "symbolOpacity": 1,
        "symbolSize": 250,
        "symbolLimit": 0,
    }
    return {"field": "style", "title": None, "scale": scale, "legend": columns and legend}


def view_of(styles: dict[str, int], extent: tuple[float, float]) -> Row:
    """The ``view`` of a chart that nobody zooms, with no lines or seeds."""
    return {
        "series": [{"label": name, "style": style} for name, style in styles.items()],
        "extent": extent,
        "zoom": None,
        "lines": [],
        "labelHeight": 0,
        "share": False,
        "seeds": False,
        "numbered": False,
        "dots": 1,
    }


def legend_columns(names: Iterable[str], room: float, font_size: float) -> int:
    return max(1, int(room / (0.55 * font_size * (max(map(len, names)) + 6))))


def scopes(
    results: list[VariantResults], source: Source, y: str
) -> dict[str, list[VariantResults]]:
    """The variants of each env within which ``y`` compares. Different rewards never share one."""
    like = "train_return" if source == "training" else "final_return"
    return grouped(results, lambda s: s.scope(like if y in REWARD_SCALED else "success_rate"))


def curve_name(result: VariantResults) -> str:
    if result.finished:
        return result.name
    states = (("pruned", "stopped early"), ("failed", "failed"))
    state = next((word for status, word in states if result.count(status)), "unfinished")
    return f"{result.name} ({state})"
