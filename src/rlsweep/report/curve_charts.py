"""Returns and outcomes over training."""

from typing import Any

import altair as alt
import numpy as np

from rlsweep.analysis.curves import Band
from rlsweep.analysis.effects import value_order
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.samples import Row, Sample, grouped
from rlsweep.analysis.selection import labels
from rlsweep.analysis.traces import Axis, Source
from rlsweep.analysis.wording import setting
from rlsweep.report.canvas import (
    FULL_WIDTH,
    GREY,
    INK,
    PALETTE,
    TITLES,
    Figure,
    Subject,
    chart,
    compact,
    number_axis,
)
from rlsweep.report.tables import flag_key, sample_marks

MOST_SEEDS = 10
MOST_GREY = 200
Y_TITLES = {"training": "Training return", "evaluation": "Evaluation return (greedy)"}
Series = dict[str, list[Sample]]


def curves(subject: Subject) -> list[Figure]:
    return [f for r in subject.table.rankings if (f := _figure(subject, r, "training"))]


def evaluation(subject: Subject) -> list[Figure]:
    return [f for r in subject.table.rankings if (f := _figure(subject, r, "evaluation"))]


def line(x: np.ndarray, y: np.ndarray, **labels: Any) -> Row:
    """A whole line in one row, which the chart flattens. It keeps the page small."""
    return {"x": compact(x), "y": compact(y), **labels}


def _series(subject: Subject, ranking: Ranking) -> Series:
    """What gets a curve, best first or in the order of the ``by`` setting."""
    if subject.by is None:
        timed = "wall_time_s" in subject.axes
        samples = [s.sample for s in ranking.standings] if timed else subject.best_first(ranking)
        return {sample.name: [sample] for sample in samples}
    key = subject.by
    found = [s.sample for s in ranking.standings if key in labels(s.sample)]
    found.sort(key=lambda sample: value_order(labels(sample)[key]))
    return grouped(found, lambda s: f"{key.removeprefix('params.')}={setting(labels(s)[key])}")


def _figure(subject: Subject, ranking: Ranking, source: Source) -> Figure | None:
    series = dict(list(_series(subject, ranking).items())[:MOST_GREY])
    if subject.by is None and len(series) > len(PALETTE):
        # With too few colours to go round, none is spent on a copy.
        series = dict(sorted(series.items(), key=lambda item: item[1][0].same_as is not None))
    timed = "wall_time_s" in subject.axes
    bands: dict[Axis, dict[str, Band]] = {axis: {} for axis in subject.axes}
    for name, samples in series.items():
        label = name + ("" if all(s.finished for s in samples) else " (unfinished)")
        label += max(map(sample_marks, samples), key=len) if timed else ""
        for axis in subject.axes:
            band = subject.curves.band(samples, source, axis)
            if band is not None and len(band.x) > 1:
                bands[axis][label] = band
    names = list(dict.fromkeys(name for found in bands.values() for name in found))
    if not names:
        return None
    coloured = names[: len(PALETTE)]
    # Copies lie on top of each other except against time, so they are drawn only there.
    copies = {
        n + sample_marks(s[0])
        for n, s in series.items()
        if s[0].same_as in series and not subject.by
    }
    targets = {s.variant.target_return for samples in series.values() for s in samples}
    target = targets.pop() if len(targets) == 1 else None
    heights = np.concatenate(
        [c.y for found in bands.values() for b in found.values() for c in b.seeds]
    )
    low, high = float(np.nanmin(heights)), float(np.nanmax(heights))
    if target is not None and not 2 * low - high <= target <= 2 * high - low:
        target = None
    low, high = (
        min(low, low if target is None else target),
        max(high, high if target is None else target),
    )
    margin = (high - low) * 0.04 or 1
    y_scale = alt.Scale(domain=[low - margin, high + margin], nice=False, zero=False)
    pick = alt.selection_point(subject.unique_name("pick"), fields=["series"], bind="legend")
    panels = []
    for axis, found in bands.items():
        drawn = {n: band for n, band in found.items() if axis == "wall_time_s" or n not in copies}
        if drawn:
            y = alt.Y(
                "y:Q", scale=y_scale, title=None if panels else Y_TITLES[source], axis=number_axis()
            )
            panel = _panel(drawn, coloured, axis, y, target, pick, owns_pick=not panels)
            width = 560 if len(bands) == 1 else FULL_WIDTH // len(bands)
            panels.append(panel.properties(width=width, height=320 if len(bands) == 1 else 270))
    notes = ["Mean and 95% band over seeds; thin lines are single seeds."]
    notes += ["The dashed line is the target."] * (target is not None)
    notes += [f"The top {len(coloured)} are in colour."] * (len(names) > len(coloured))
    flags = [flag_key([s for samples in series.values() for s in samples])] * timed
    flags += ["Bit-identical variants share one curve, except against time."] * any(
        s[0].same_as for s in series.values()
    )
    note = "\n".join(filter(None, [" ".join(notes), " ".join(flags).strip()]))
    return Figure(subject.scope(ranking), alt.hconcat(*panels, spacing=24), note)


def _panel(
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
        alt.Tooltip("y:Q", title="mean return", format=",.4~r"),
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
