"""Normalised scores over several envs: aggregates, profiles and the chance of improvement."""

import numpy as np

from rlsweep.analysis.across_envs import (
    Overall,
    across_envs,
    normalisation,
    profile,
    share_interval,
    shared_names,
)
from rlsweep.analysis.variants import Row
from rlsweep.report.canvas import (
    GREY,
    MOST_ROWS,
    PALETTE,
    SOFT,
    Figure,
    Spec,
    Subject,
    category,
    interval,
    layer,
    number_axis,
    panel_title,
    quantity,
)
from rlsweep.report.curve_charts import curve_chart, legend_columns, view_of

TITLES = {
    "iqm": "Interquartile mean",
    "mean": "Mean",
    "median": "Median",
    "optimality_gap": "Optimality gap",
}
THRESHOLDS = 201


def aggregates(subject: Subject) -> list[Figure]:
    if not (found := _compared(subject)):
        return []
    panels, styles = [], _styles(subject, found)
    for aggregate, title in TITLES.items():
        rows = [
            _row(subject.label(overall.name), e.mean, e.low, e.high, styles.get(overall.name))
            for overall in found
            for e in [overall.aggregates[aggregate]]
        ]
        axis = number_axis(tickCount=4, labelOverlap=True, labelSeparation=6)
        x = quantity("mean", "Normalised score", axis, zero=False, nice=False, padding=10)
        heading = panel_title(title, subject.font_size)
        panels.append(_bars(subject, rows, x) | {"width": 170, "title": heading})
    note = (
        f"{_scale(found)} Bars are 95% confidence intervals, from a bootstrap of the seeds within "
        "each env. The optimality gap is the mean shortfall from 1, so less is better."
    )
    return [Figure("", panels, note, columns=subject.columns or len(panels))]


def profiles(subject: Subject) -> list[Figure]:
    if not (found := _compared(subject)):
        return []
    scores = np.concatenate([env for overall in found for env in overall.scores])
    thresholds = np.linspace(min(0, scores.min()), max(1, scores.max()), THRESHOLDS)
    styles, points = _styles(subject, found), []
    for overall in found:
        shares = profile(overall.scores, thresholds)
        columns = thresholds, shares, *share_interval(shares, overall.scores)
        curve = {"label": overall.name, "style": styles.get(overall.name)}
        points += [
            {"x": x, "y": y, "low": low, "high": high, "seeds": [], "values": [], **curve}
            for x, y, low, high in np.round(columns, 4).T.tolist()
        ]
    key = {subject.label(name): style for name, style in styles.items()}
    # On the page, the key has to fit a phone.
    room = subject.size[0] if subject.size else 280
    chart = curve_chart(points, "view", legend_columns(key, room, subject.font_size))
    x, y = chart["encoding"].values()
    x["title"], y["title"] = "Normalised score τ", "Runs with a score above τ"
    x["scale"]["domain"] = thresholds[[0, -1]].tolist()
    note = f"{_scale(found)} Bands are pointwise 95% confidence intervals."
    view = view_of(key, (0, 1)) | {"share": True}
    return [
        Figure("", [chart | {"width": 420, "height": 260}], note, {"view": view}, name="profile")
    ]


def improvements(subject: Subject) -> list[Figure]:
    if not (found := _compared(subject)):
        return []
    leader, styles = subject.label(found[0].name), _styles(subject, found)
    rows = [
        _row(subject.label(o.name), o.improvement, *o.improvement_interval, styles.get(o.name))
        for o in found
        if o.improvement is not None and o.improvement_interval
    ]
    x = quantity("mean", f"Chance that {leader} beats it", number_axis(True), domain=[0, 1])
    chart = _bars(subject, rows, x)
    even = {"type": "rule", "color": SOFT, "strokeDash": [1.5, 3]}
    chart["layer"].insert(0, layer([{"mean": 0.5}], even, x=x))
    note = (
        f"How often a seed of {leader} scores higher on the same env, averaged over "
        f"{found[0].envs} envs. Bars are 95% confidence intervals."
    )
    return [Figure("", [chart | {"width": 320}], note)]


def _compared(subject: Subject) -> list[Overall]:
    found = across_envs(subject.table)[:MOST_ROWS]
    return found if len(found) > 1 else []


def _styles(subject: Subject, found: list[Overall]) -> dict[str, int]:
    """The best get colours in the experiment's order, as their curves do in panels."""
    names = shared_names([[e.result for e in r.entries] for r in subject.table.rankings])
    order = {names.get(result): n for n, result in enumerate(subject.table.results[::-1])}
    best = [overall.name for overall in found[: len(PALETTE)]]
    return {name: n for n, name in enumerate(sorted(best, key=lambda name: -order.get(name, -1)))}


def _scale(found: list[Overall]) -> str:
    return f"Scores on {found[0].envs} envs, normalised so that {normalisation(found[0].scales)}."


def _row(name: str, mean: float, low: float | None, high: float | None, style: int | None) -> Row:
    colour = GREY if style is None else PALETTE[style]
    return {"name": name, "mean": mean, "low": low, "high": high, "colour": colour}


def _bars(subject: Subject, rows: list[Row], x: Spec) -> Spec:
    names, lines = [row["name"] for row in rows], {"grid": True, "ticks": False, "domain": False}
    y = category("name", None, names, lines, type="point", padding=0.5)
    encoding = {"x": x, "y": y, "color": {"field": "colour", "scale": None}}
    dot = {"type": "circle", "size": 0.6 * subject.font_size**2, "opacity": 1}
    tooltip = [{"field": "name"}, {"field": "mean", "title": "value", "format": ".3~r"}]
    layers = [interval(rows, "x", 2.5, **encoding), layer(rows, dot, tooltip=tooltip, **encoding)]
    return {"layer": layers, "height": {"step": 2 * subject.font_size}}
