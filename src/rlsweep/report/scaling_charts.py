"""Speed-up beside the ideal line, and where the time goes."""

from typing import Any

import altair as alt

from rlsweep.analysis.scaling.families import Family, batch_shape, samplers
from rlsweep.analysis.scaling.forecast import forecasts
from rlsweep.analysis.scaling.timing import ceiling, seconds_per_step, throughput
from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import counted, quoted
from rlsweep.report.canvas import GREY, INK, PALETTE, Figure, Subject, chart, number_axis
from rlsweep.report.tables import flag_key, variant_marks

PHASES = {"sample": "sampling", "learn": "learning", "sync": "sending", "other": "other"}


def speedup(subject: Subject) -> list[Figure]:
    return [speedup_figure(family, _scope(subject, family)) for family in subject.families]


def time_split(subject: Subject) -> list[Figure]:
    found = (time_split_figure(subject, f, _scope(subject, f)) for f in subject.families)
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
    x = alt.X(
        "workers:Q",
        title="Workers",
        axis=alt.Axis(values=counts, format="d", labelOverlap="greedy"),
        scale=alt.Scale(nice=False, zero=False, padding=14),
    )
    y = alt.Y(
        "y:Q",
        title="Speed-up in env steps per second",
        scale=alt.Scale(domain=[0, top]),
        axis=number_axis(),
    )
    colour = alt.Color(
        "series:N",
        scale=alt.Scale(domain=names, range=PALETTE),
        legend=alt.Legend(title=None, columns=1) if len(names) > 1 else None,
    )
    measured = chart(points)
    layers = [
        chart(ideal).mark_line(color=GREY, clip=True).encode(x, y),
        measured.mark_line().encode(x, y, colour),
        measured.transform_calculate(y="datum.low")
        .mark_rule(strokeWidth=1.5)
        .encode(x, y, alt.Y2("high"), colour),
        measured.mark_circle(size=70, opacity=1).encode(
            x,
            y,
            colour,
            tooltip=["variant:N", alt.Tooltip("y:Q", title="speed-up", format=".2f")],
        ),
        measured.mark_text(dx=9, dy=-6, fontSize=15).encode(x, y, text="marks:N"),
    ]
    notes = ["The grey line is a speed-up equal to the number of workers."]
    if ahead:
        layers.append(
            chart(ahead).mark_point(size=60, opacity=1, strokeWidth=1.5).encode(x, y, colour)
        )
        notes.append("Hollow points are forecasts.")
    if limit is not None and limit < top:
        layers.append(
            chart([{"y": limit}]).mark_rule(color=INK, strokeDash=[4, 4], opacity=0.6).encode(y)
        )
        notes.append(
            "The dashed line is the most that any number of workers could give at this batch."
        )
    drawn = alt.layer(*layers).properties(width=380, height=260)
    return Figure(scope, [drawn], " ".join([*notes, flag_key(family.timed)]).strip())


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
    drawn = (
        chart(rows)
        .mark_bar()
        .encode(
            alt.X("ms:Q", title="Milliseconds per 1,000 env steps", axis=number_axis()),
            alt.Y("name:N", title=None, scale=alt.Scale(domain=names, paddingInner=0.3)),
            alt.Color(
                "phase:N",
                title=None,
                scale=alt.Scale(
                    domain=list(PHASES.values()), range=[PALETTE[0], PALETTE[4], PALETTE[1], GREY]
                ),
            ),
            order="order:Q",
            tooltip=[alt.Tooltip("phase:N"), alt.Tooltip("ms:Q", format=",.3~r")],
        )
        .properties(width=360, height=alt.Step(34))
    )
    note = f"Start-up and evaluation are left out. {flag_key(family.timed)}"
    return Figure(scope, [drawn], note.strip())


def _scope(subject: Subject, family: Family) -> str:
    return f"Compared with {quoted(family.baseline.name)}" if len(subject.families) > 1 else ""
