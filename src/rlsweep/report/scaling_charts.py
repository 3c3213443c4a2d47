"""Speed-up beside the ideal line, and where the time goes."""

from itertools import cycle
from typing import Any

from rlsweep.analysis.scaling.families import Family, batch_shape, samplers
from rlsweep.analysis.scaling.forecast import forecasts
from rlsweep.analysis.scaling.timing import ceiling, seconds_per_step, throughput
from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import counted, quoted
from rlsweep.report.blocks import flag_key, variant_marks
from rlsweep.report.canvas import (
    GREY,
    INK,
    PALETTE,
    Figure,
    Subject,
    category,
    colours,
    interval,
    layer,
    number_axis,
    quantity,
)

PHASES = {"sample": "sampling", "learn": "learning", "sync": "sending", "other": "other"}


def speedup(subject: Subject) -> list[Figure]:
    return [speedup_figure(family, _scope(subject, family)) for family in subject.table.families]


def time_split(subject: Subject) -> list[Figure]:
    found = (time_split_figure(subject, f, _scope(subject, f)) for f in subject.table.families)
    return [figure for figure in found if figure]


def speedup_figure(family: Family, scope: str = "") -> Figure:
    base, predicted = family.baseline, forecasts(family)
    unit, first = throughput(base), base.variant.workers
    held = {batch_shape(series[0]) for series in family.series if len(series) > 1}

    def label(like: Any) -> str:
        size = like.variant.steps_per_round
        if len(family.series) == 1:
            return "measured"
        if batch_shape(like) in held:
            return f"{counted(like.variant.num_envs, 'env')}, {size:,} steps per round"
        return "batch held" if size == base.variant.steps_per_round else "batch changed"

    points: list[Row] = [
        {
            "workers": member.variant.workers,
            "y": found.mean / unit,
            "low": found.low and found.low / unit,
            "high": found.high and found.high / unit,
            "series": label(member),
            "variant": member.name,
            "marks": variant_marks(member),
        }
        for member in family.timed
        if (found := member.estimate("steps_per_s"))
    ]
    ahead = [
        {"workers": f.workers, "y": f.steps_per_s / unit, "series": label(f.like)}
        for f in predicted
    ]
    counts = sorted({row["workers"] for row in [*points, *ahead]})
    limit = ceiling(base)
    top = 1.25 * max(2, *(row.get("high") or row["y"] for row in [*points, *ahead]))
    ideal = [
        {"workers": w, "y": samplers(w) / samplers(first)} for w in sorted({*counts, max(1, first)})
    ]
    names = list(dict.fromkeys(row["series"] for row in points))
    ticks = {"values": counts, "format": "d", "labelOverlap": "greedy"}
    x = quantity("workers", "Workers", ticks, nice=False, zero=False, padding=14)
    y = quantity("y", "Speed-up in env steps per second", number_axis(), domain=[0, top])
    legend = {"columns": 1} if len(names) > 1 else None
    color = colours("series", dict(zip(names, cycle(PALETTE))), legend=legend)
    tooltip = [
        {"field": "variant"},
        {"field": "y", "type": "quantitative", "title": "speed-up", "format": ".2f"},
    ]
    dot, flag = {"type": "circle", "size": 70, "opacity": 1}, {"type": "text", "dx": 9, "dy": -6}
    layers = [
        layer(ideal, {"type": "line", "color": GREY, "clip": True}, x=x, y=y),
        layer(points, {"type": "line"}, x=x, y=y, color=color),
        interval(points, "y", 1.5, x=x, y=y, color=color),
        layer(points, dot, x=x, y=y, color=color, tooltip=tooltip),
        layer(points, flag | {"fontSize": 15}, x=x, y=y, text={"field": "marks"}),
    ]
    notes = ["The grey line is a speed-up equal to the number of workers."]
    if ahead:
        hollow = {"type": "point", "size": 60, "opacity": 1, "strokeWidth": 1.5}
        layers.append(layer(ahead, hollow, x=x, y=y, color=color))
        notes.append("Hollow points are forecasts.")
    if limit is not None and limit < top:
        dashed = {"type": "rule", "color": INK, "strokeDash": [4, 4], "opacity": 0.6}
        layers.append(layer([{"y": limit}], dashed, y=y))
        notes.append(
            "The dashed line is the most that any number of workers could give at this batch."
        )
    drawn = {"layer": layers, "width": 380, "height": 260}
    return Figure(
        scope, [drawn], " ".join([*notes, flag_key(family.timed)]).strip(), name="speedup"
    )


def time_split_figure(subject: Subject, family: Family, scope: str = "") -> Figure | None:
    rows: list[Row] = [
        {
            "name": subject.label(member.name) + variant_marks(member),
            "variant": member.name,
            "phase": PHASES[phase],
            "order": order,
            "ms": 1e6 * time,
        }
        for member in family.timed
        for order, (phase, time) in enumerate((seconds_per_step(member) or {}).items())
    ]
    if not rows:
        return None
    names = list(dict.fromkeys(row["name"] for row in rows))
    shades = PALETTE[0], PALETTE[4], PALETTE[1], GREY
    bars = layer(
        rows,
        {"type": "bar"},
        x=quantity("ms", "Milliseconds per 1,000 env steps", number_axis()),
        y=category("name", None, names, paddingInner=0.3),
        color=colours("phase", dict(zip(PHASES.values(), shades, strict=True))),
        order={"field": "order", "type": "quantitative"},
        tooltip=[{"field": "phase"}, {"field": "ms", "type": "quantitative", "format": ",.3~r"}],
    )
    note = f"Start-up and evaluation are left out. {flag_key(family.timed)}"
    return Figure(
        scope, [bars | {"width": 360, "height": {"step": 34}}], note.strip(), name="time split"
    )


def _scope(subject: Subject, family: Family) -> str:
    return (
        f"Compared with {quoted(family.baseline.name)}" if len(subject.table.families) > 1 else ""
    )
