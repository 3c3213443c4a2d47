"""Scores by variant, by setting and across envs."""

from typing import Any

import altair as alt
import numpy as np

from rlsweep.analysis import effects as analysis
from rlsweep.analysis.across_envs import across_envs as overall
from rlsweep.analysis.estimates import Estimate
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.traces import is_share
from rlsweep.analysis.variants import Row, VariantResults, distinct, grouped
from rlsweep.analysis.verdicts import figure
from rlsweep.analysis.wording import number, percent, setting
from rlsweep.report.canvas import GREY, INK, PALETTE, Figure, Subject, chart, number_axis, picked
from rlsweep.report.glossary import column_title
from rlsweep.report.tables import flag_key, variant_marks
from rlsweep.spec.metrics import TIMINGS, WHOLE_RUN, column_of, lower_wins

MOST_ROWS = 60
VERDICTS = {
    "best": PALETTE[0],
    "tied": PALETTE[2],
    "undecided": PALETTE[4],
    "worse": "#7d8590",
    "no verdict": INK,
}
MISSED = " A seed that missed the target counts at a whole run."


def ranking(subject: Subject) -> list[Figure]:
    found = (ranking_figure(subject, r, subject.scope(r)) for r in subject.table.rankings)
    return [figure for figure in found if figure]


def ranking_figure(subject: Subject, found: Ranking, scope: str = "") -> Figure | None:
    metric, verdicts = found.metric, {entry.result: entry.verdict for entry in found.entries}
    timed, shown = metric in TIMINGS, found.contenders[:MOST_ROWS]
    rows = [
        _point(subject.label(s.name) + variant_marks(s) * timed, estimate, verdicts[s])
        | {"variant": s.name, "text": figure(s, metric), "seeds": s.values(metric).tolist()}
        | ({"low": None, "high": None} if s.groups(metric) else {})
        for s in shown
        if (estimate := s.estimate(metric))
    ]
    note = "Dots are means, bars 95% confidence intervals and ticks single seeds."
    note += MISSED * (metric in WHOLE_RUN)
    if found.race and found.race.maximum is not None:
        note += " Worse also stands for learning more slowly, by auc."
    if len(found.contenders) > len(shown):
        note += f" These are the top {len(shown)} of {len(found.contenders)}."
    note += f" {flag_key(shown)}" if timed else ""
    return Figure(scope, [_dots(subject, rows, metric)], note.strip()) if rows else None


def across_envs(subject: Subject) -> list[Figure]:
    rows = [
        _point(subject.label(found.name), found.iqm, None)
        for found in overall(subject.table)[:MOST_ROWS]
    ]
    if len(rows) < 2:
        return []
    note = "0 is a random policy and 1 the env's target; failing those, its worst and best seed."
    return [Figure("", [_dots(subject, rows, "Normalised score (interquartile mean)")], note)]


def effects(subject: Subject) -> list[Figure]:
    figures = []
    for (env, group), found in grouped(
        analysis.effects(subject.table), lambda e: (e.env, e.group)
    ).items():
        panels = []
        estimates = [level.estimate for effect in found for level in effect.levels]
        ends = [v for e in estimates for v in (e.low, e.mean, e.high) if v is not None]
        scale = alt.Scale(domain=[min(ends), max(ends)], padding=10, zero=False)
        for effect in found:
            rows = [_point(level.value, level.estimate, level.verdict) for level in effect.levels]
            x = alt.X(
                "name:O",
                scale=alt.Scale(domain=[row["name"] for row in rows]),
                title=effect.key,
                axis=_levels(effect),
            )
            axis = number_axis(is_share(effect.metric))
            y = alt.Y("mean:Q", title=column_title(effect.metric), scale=scale, axis=axis)
            base, colour = (
                chart(rows),
                _verdict_colour([level.verdict for e in found for level in e.levels]),
            )
            layers = (
                base.mark_line(color=GREY, strokeWidth=1).encode(x, y),
                base.transform_calculate(mean="datum.low")
                .mark_rule(strokeWidth=2)
                .encode(x, y, alt.Y2("high"), colour),
                base.mark_circle(size=90, opacity=1).encode(x, y, colour, tooltip=_TOOLTIP),
            )
            panels.append(alt.layer(*layers).properties(width=max(220, 56 * len(rows)), height=200))
        note = "Mean and 95% confidence interval over seeds, averaged over the other settings."
        note += MISSED * (found[0].metric in WHOLE_RUN)
        figures.append(Figure(_scope(subject, env, group), panels, note))
    return figures


def heatmap(subject: Subject) -> list[Figure]:
    """For each grid, the two settings that moved the score most."""
    figures, found = [], analysis.effects(subject.table)
    for by, grid, _ in analysis.grids(subject.table):
        metric = column_of(by)
        env, group = grid[0].scope(metric), grid[0].variant.group
        own = [effect for effect in found if (effect.env, effect.group) == (env, group)]
        own.sort(key=lambda effect: -np.ptp([level.estimate.mean for level in effect.levels]))
        if len(own) >= 2:
            across, down = sorted(own[:2], key=lambda effect: len(effect.levels))
            note = "Mean over seeds" + (" and the other settings." if len(own) > 2 else ".")
            note += MISSED * (metric in WHOLE_RUN) + (
                f" {flag_key(grid)}" if metric in TIMINGS else ""
            )
            figures.append(
                Figure(_scope(subject, env, group), [_cells(subject, grid, across, down)], note)
            )
    return figures


_TOOLTIP = [alt.Tooltip("name:N"), alt.Tooltip("text:N", title="mean"), alt.Tooltip("verdict:N")]


def _levels(effect: analysis.Effect) -> Any:
    """Labels lean where they would not fit side by side on a phone."""
    crowded = len(effect.levels) * max(len(level.value) for level in effect.levels) > 24
    return alt.Axis(labelAngle=-40 if crowded else 0, labelLimit=110)


def _scope(subject: Subject, env: str | None, group: str | None) -> str:
    return ", ".join(filter(None, [env if len(subject.table.rankings) > 1 else None, group]))


def _point(name: str, found: Estimate, verdict: str | None) -> Row:
    row = {"name": name, "mean": found.mean, "low": found.low, "high": found.high}
    return row | {"text": str(found), "verdict": verdict or "no verdict"}


def _verdict_colour(verdicts: list[Any]) -> Any:
    present = [
        name for name in VERDICTS if name in {verdict or "no verdict" for verdict in verdicts}
    ]
    scale = alt.Scale(domain=present, range=[VERDICTS[name] for name in present])
    return alt.Color(
        "verdict:N", scale=scale, legend=alt.Legend(title=None) if len(present) > 1 else None
    )


def _dots(subject: Subject, rows: list[Row], metric: str) -> Any:
    y = alt.Y(
        "name:N",
        scale=alt.Scale(type="point", padding=0.5, domain=[row["name"] for row in rows]),
        title=None,
        axis=alt.Axis(grid=True, ticks=False, domain=False),
    )
    x = alt.X(
        "mean:Q",
        title=column_title(metric),
        scale=alt.Scale(zero=False, nice=False, padding=12),
        axis=number_axis(is_share(metric), labelOverlap=True, labelSeparation=6),
    )
    step = 26 if len(rows) <= 12 else 18
    base, colour = chart(rows), _verdict_colour([row["verdict"] for row in rows])
    layers = [
        base.transform_calculate(mean="datum.low")
        .mark_rule(strokeWidth=2.5)
        .encode(x, y, alt.X2("high"), colour),
        base.mark_circle(size=0.7 * subject.font_size**2, opacity=1).encode(
            x, y, colour, tooltip=_TOOLTIP
        ),
    ]
    if "seeds" in rows[0]:
        singles = base.transform_flatten(["seeds"], ["mean"])
        layers.insert(
            0,
            singles.mark_tick(size=subject.font_size, thickness=1, color=INK, opacity=0.45).encode(
                x, y
            ),
        )
        highlight = picked(rows).mark_rule(strokeWidth=step - 3, opacity=0.13)
        layers.insert(0, highlight.encode(y, stroke=alt.Stroke("colour:N", scale=None)))
    return alt.layer(*layers).properties(width=560, height=alt.Step(step))


def _cells(
    subject: Subject, grid: list[VariantResults], across: analysis.Effect, down: analysis.Effect
) -> Any:
    metric = across.metric
    rows: list[Row] = []
    for (x, y), cell in grouped(
        grid, lambda s: tuple(setting(s.settings.get(e.key)) for e in (across, down))
    ).items():
        pool = cell if metric in TIMINGS else distinct(cell)
        mean = float(np.mean([result.values(metric).mean() for result in pool]))
        bound = "≥ " if metric in WHOLE_RUN and any(result.censored for result in pool) else ""
        marks = max(map(variant_marks, pool), key=len) if metric in TIMINGS else ""
        text = percent(mean) if is_share(metric) else number(mean)
        rows.append({"x": x, "y": y, "mean": mean, "text": bound + text + marks})
    means = [row["mean"] for row in rows]
    middle, lowest = (min(means) + max(means)) / 2, lower_wins(across.by)
    for row in rows:
        row["ink"] = "white" if row["mean"] != middle and (row["mean"] > middle) != lowest else INK
    base = chart(rows).encode(
        alt.X(
            "x:O",
            title=across.key,
            scale=alt.Scale(domain=[level.value for level in across.levels]),
            axis=_levels(across),
        ),
        alt.Y(
            "y:O", title=down.key, scale=alt.Scale(domain=[level.value for level in down.levels])
        ),
    )
    colour = alt.Color("mean:Q", scale=alt.Scale(scheme="blues", reverse=lowest), legend=None)
    cells = base.mark_rect(stroke="white", strokeWidth=2).encode(colour)
    text = base.mark_text(
        fontSize=alt.ExprRef(f"min({subject.font_size + 1}, bandwidth('x') / 3)"),
        color=alt.ExprRef("datum.ink"),
    ).encode(text="text:N")
    height = alt.Step(44 if len(down.levels) <= 8 else 24)
    title = alt.Title(column_title(metric), fontWeight=400, anchor="middle", frame="group")
    return alt.layer(cells, text).properties(width=alt.Step(84), height=height, title=title)
