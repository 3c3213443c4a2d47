"""Scores by variant and by setting."""

from typing import Any

import numpy as np

from rlsweep.analysis import effects as analysis
from rlsweep.analysis.estimates import Estimate
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.variants import Row, VariantResults, distinct, figure, grouped
from rlsweep.analysis.wording import is_share, number, percent, score, setting
from rlsweep.report.baseline_charts import shared_baselines
from rlsweep.report.blocks import flag_key, variant_marks
from rlsweep.report.canvas import (
    GREY,
    INK,
    MOST_ROWS,
    PALETTE,
    Figure,
    Spec,
    Subject,
    category,
    cell_label,
    colours,
    interval,
    layer,
    number_axis,
    picked,
    quantity,
)
from rlsweep.report.glossary import column_title
from rlsweep.spec.metrics import MATCHES, TIMINGS, WHOLE_RUN, column_of, lower_wins
from rlsweep.spec.settings import RANDOM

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
    metric = found.metric
    # Baselines have no part in the matches.
    standings = found.entries if metric in MATCHES else subject.table.standings_of(found)
    timed, shown = metric in TIMINGS, found.contenders[:MOST_ROWS]
    compared = bool(shared_baselines(subject.table, shown, metric))
    rows: list[dict[str, Any]] = [
        _point(subject.label(s.name) + variant_marks(s) * timed, estimate, entry.verdict)
        | {"variant": s.name, "text": figure(s, metric), "seeds": s.values(metric).tolist()}
        | {"baseline": s.baseline}
        | ({"low": None, "high": None} if s.groups(metric) else {})
        for entry in standings
        if (s := entry.result) in shown or (s.baseline and compared)
        if (estimate := s.estimate(metric))
    ]
    note = "Dots are means, bars 95% confidence intervals and ticks single seeds."
    note += MISSED * (metric in WHOLE_RUN)
    if metric == "final_return" and any(result.is_game for result in shown):
        note += " The returns are against random play."
    if found.sequential and found.sequential.maximum is not None:
        note += " Worse also stands for learning more slowly, by auc."
    if len(found.contenders) > len(shown):
        note += f" These are the top {len(shown)} of {len(found.contenders)}."
    note += f" {flag_key(shown)}" if timed else ""
    note = note.strip() + " Dashed lines are the baselines' means." * compared
    # Far below all else, random play would squeeze the intervals to dots.
    random = [row for row in rows if row["baseline"] and row["variant"] == RANDOM]
    others = [v for row in rows if row not in random for v in row["seeds"]]
    if random and others and random[0]["mean"] < min(others) - 2 * np.ptp(others):
        rows.remove(random[0])
        note += f" Random play is off the scale, at {score(metric, random[0]['mean'])}."
    return Figure(scope, [_dots(subject, rows, metric)], note) if rows else None


def effects(subject: Subject) -> list[Figure]:
    figures = []
    by_grid = grouped(subject.findings.setting_effects, lambda e: (e.env, e.group))
    for (env, group), found in by_grid.items():
        panels = []
        estimates = [level.estimate for effect in found for level in effect.levels]
        ends = [v for e in estimates for v in (e.low, e.mean, e.high) if v is not None]
        scale = {"domain": [min(ends), max(ends)], "padding": 10, "zero": False}
        color = _verdict_colour([level.verdict for e in found for level in e.levels])
        for effect in found:
            rows = [_point(level.value, level.estimate, level.verdict) for level in effect.levels]
            x, axis = _levels("name", effect), number_axis(is_share(effect.metric))
            y = quantity("mean", column_title(effect.metric), axis, **scale)
            layers = [
                layer(rows, {"type": "line", "color": GREY, "strokeWidth": 1}, x=x, y=y),
                interval(rows, "y", 2, x=x, y=y, color=color),
                _means(rows, 90, x=x, y=y, color=color),
            ]
            panels.append({"layer": layers, "width": max(220, 56 * len(rows)), "height": 200})
        note = "Mean and 95% confidence interval over seeds, averaged over the other settings."
        note += MISSED * (found[0].metric in WHOLE_RUN)
        figures.append(Figure(_scope(subject, env, group), panels, note, name="effects"))
    return figures


def heatmap(subject: Subject) -> list[Figure]:
    """For each grid, the two settings that moved the score most."""
    figures, found = [], subject.findings.setting_effects
    for by, grid, _ in analysis.grids(subject.table):
        metric = column_of(by)
        env, group = grid[0].scope(metric), grid[0].variant.group
        own = [effect for effect in found if (effect.env, effect.group) == (env, group)]
        own.sort(key=lambda effect: -np.ptp([level.estimate.mean for level in effect.levels]))
        if len(own) >= 2:
            across, down = sorted(own[:2], key=lambda effect: len(effect.levels))
            note = "Mean over seeds" + (" and the other settings." if len(own) > 2 else ".")
            note += " Darker is better."
            if metric in WHOLE_RUN and any(result.censored for result in grid):
                note += f"{MISSED} Brackets say how many seeds reached it."
            note += f" {flag_key(grid)}" if metric in TIMINGS else ""
            figures.append(
                Figure(
                    _scope(subject, env, group),
                    [_cells(subject, grid, across, down)],
                    note,
                    name="heatmap",
                )
            )
    return figures


def _means(rows: list[Row], size: float, **encoding: Any) -> Spec:
    tooltip = [{"field": "name"}, {"field": "text", "title": "mean"}, {"field": "verdict"}]
    return layer(rows, {"type": "circle", "size": size, "opacity": 1}, tooltip=tooltip, **encoding)


def _levels(name: str, effect: analysis.Effect) -> Spec:
    """Labels lean where they would not fit side by side on a phone."""
    values = [level.value for level in effect.levels]
    crowded = len(values) * max(map(len, values)) > 24
    return category(name, effect.key, values, {"labelAngle": -40 * crowded, "labelLimit": 110})


def _scope(subject: Subject, env: str | None, group: str | None) -> str:
    return ", ".join(filter(None, [env if len(subject.table.rankings) > 1 else None, group]))


def _point(name: str, found: Estimate, verdict: str | None) -> Row:
    row = {"name": name, "mean": found.mean, "low": found.low, "high": found.high}
    return row | {"text": str(found), "verdict": verdict or "no verdict"}


def _verdict_colour(verdicts: list[Any]) -> Spec:
    given = {verdict or "no verdict" for verdict in verdicts}
    present = {name: colour for name, colour in VERDICTS.items() if name in given}
    return colours("verdict", present, legend={} if len(present) > 1 else None)


def _dots(subject: Subject, rows: list[Row], metric: str) -> Spec:
    names, lines = [row["name"] for row in rows], {"grid": True, "ticks": False, "domain": False}
    y = category("name", None, names, lines, type="point", padding=0.5)
    axis = number_axis(is_share(metric), labelOverlap=True, labelSeparation=6)
    x = quantity("mean", column_title(metric), axis, zero=False, nice=False, padding=12)
    step = 26 if len(rows) <= 12 else 18
    color = _verdict_colour([row["verdict"] for row in rows])
    dashed = {"type": "rule", "color": INK, "strokeDash": [6, 3], "strokeWidth": 0.9}
    tick = {"type": "tick", "size": subject.font_size, "thickness": 1, "color": INK}
    layers = [
        picked(rows, {"type": "rule", "strokeWidth": step - 3, "opacity": 0.13}, y=y),
        layer(rows, tick | {"opacity": 0.45}, {"flatten": ["seeds"], "as": ["mean"]}, x=x, y=y),
        layer(rows, dashed, {"filter": "datum.baseline"}, x=x),
        interval(rows, "x", 2.5, x=x, y=y, color=color),
        _means(rows, 0.7 * subject.font_size**2, x=x, y=y, color=color),
    ]
    return {"layer": layers, "width": 560, "height": {"step": step}}


def _cells(
    subject: Subject, grid: list[VariantResults], across: analysis.Effect, down: analysis.Effect
) -> Spec:
    metric = across.metric
    rows: list[Row] = []
    for (x, y), cell in grouped(
        grid, lambda s: tuple(setting(s.settings.get(e.key)) for e in (across, down))
    ).items():
        pool = cell if metric in TIMINGS else distinct(cell)
        mean = float(np.mean([result.values(metric).mean() for result in pool]))
        bound = "≥ " if metric in WHOLE_RUN and any(result.censored for result in pool) else ""
        reached = f"{sum(s.reached or 0 for s in pool)}/{sum(len(s.finished) for s in pool)}"
        marks = max(map(variant_marks, pool), key=len) if metric in TIMINGS else ""
        text = percent(mean) if is_share(metric) else number(mean)
        text = bound + text + marks + f"\n({reached})" * bool(bound)
        rows.append({"x": x, "y": y, "mean": mean, "text": text})
    means = [row["mean"] for row in rows]
    middle, lowest = (min(means) + max(means)) / 2, lower_wins(across.by)
    for row in rows:
        row["ink"] = "white" if row["mean"] != middle and (row["mean"] > middle) != lowest else INK
    levels = [level.value for level in down.levels]
    scale = {"scheme": "blues", "reverse": lowest}
    color = {"field": "mean", "type": "quantitative", "scale": scale, "legend": None}
    return {
        "encoding": {"x": _levels("x", across), "y": category("y", down.key, levels)},
        "layer": [
            layer(rows, {"type": "rect", "stroke": "white", "strokeWidth": 2}, color=color),
            layer(rows, cell_label(subject.font_size), text={"field": "text"}),
        ],
        "width": {"step": 84},
        "height": {"step": 44 if len(levels) <= 8 or metric in WHOLE_RUN else 24},
        "title": {
            "text": column_title(metric),
            "fontWeight": 400,
            "anchor": "middle",
            "frame": "group",
        },
    }
