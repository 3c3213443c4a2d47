"""One panel of learning curves: bands, single seeds and means."""

from typing import Any

import altair as alt
import numpy as np

from rlsweep.analysis.curves import Band
from rlsweep.analysis.traces import Axis
from rlsweep.analysis.variants import Row
from rlsweep.report.canvas import GREY, INK, PALETTE, TITLES, chart, compact, number_axis

MOST_SEEDS = 10


def line(x: np.ndarray, y: np.ndarray, **labels: Any) -> Row:
    """A whole line in one row, which the chart flattens. It keeps the page small."""
    return {"x": compact(x), "y": compact(y), **labels}


def panel(
    bands: dict[str, Band],
    coloured: list[str],
    axis: Axis,
    y: Any,
    target: float | None,
    pick: Any,
    *,
    owns_pick: bool,
) -> Any:
    x = alt.X(
        "x:Q",
        title=TITLES[axis],
        axis=number_axis(labelFlush=False),
        scale=alt.Scale(nice=False, zero=True),
    )
    longest = max(map(len, coloured))
    colour = alt.Color(
        "series:N",
        scale=alt.Scale(domain=coloured, range=PALETTE[: len(coloured)]),
        legend=alt.Legend(
            title=None, columns=max(2, 90 // (longest + 6)), symbolType="stroke", symbolOpacity=1
        ),
    )
    shown = {name: band for name, band in bands.items() if name in coloured}
    means = [
        line(b.x, b.mean, series=name, half=compact(np.nan_to_num(b.half_width)))
        for name, b in shown.items()
    ]
    seeds = [
        line(curve.x, curve.y, series=name, seed=index)
        for name, band in shown.items()
        for index, curve in enumerate(band.seeds[:MOST_SEEDS])
    ]
    rest = [line(b.x, b.mean, series=name) for name, b in bands.items() if name not in shown]
    tooltip = [
        alt.Tooltip("series:N", title="variant"),
        alt.Tooltip("x:Q", title=TITLES[axis], format=",.4~r"),
        alt.Tooltip("y:Q", title="mean", format=",.4~r"),
    ]
    faint = 1 if len(shown) <= 4 else 0.55

    def opacity(picked: float, other: float) -> Any:
        return alt.when(pick).then(alt.value(picked)).otherwise(alt.value(other))

    mean = chart(means).transform_flatten(["x", "y", "half"])
    top = mean.mark_line(strokeWidth=2, clip=True).encode(
        x, y, colour, opacity=opacity(1, 0.12), tooltip=tooltip
    )
    layers = [
        mean.transform_calculate(high="datum.y + datum.half", y="datum.y - datum.half")
        .mark_area(clip=True)
        .encode(x, y, alt.Y2("high"), colour, opacity=opacity(0.14 * faint, 0)),
        chart(seeds)
        .transform_flatten(["x", "y"])
        .mark_line(strokeWidth=0.6, clip=True)
        .encode(x, y, colour, detail="seed:N", opacity=opacity(0.4 * faint, 0)),
        top.add_params(pick) if owns_pick else top,
    ]
    if rest:
        grey = (
            chart(rest)
            .transform_flatten(["x", "y"])
            .mark_line(color=GREY, strokeWidth=0.8, opacity=0.6, clip=True)
        )
        layers.insert(0, grey.encode(x, y, detail="series:N", tooltip=tooltip))
    if target is not None:
        layers.append(
            chart([{"y": target}]).mark_rule(color=INK, strokeDash=[4, 4], opacity=0.6).encode(y)
        )
    return alt.layer(*layers)
