"""A saved figure of curves: a panel for each env or value of a setting, under one key."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rlsweep.analysis.across_envs import shared_names
from rlsweep.analysis.curves import BandKind, Curve, default_band
from rlsweep.analysis.effects import value_order
from rlsweep.analysis.selection import labels
from rlsweep.analysis.traces import RATING, Axis, Source
from rlsweep.analysis.variants import Row, VariantResults, distinct, grouped
from rlsweep.analysis.wording import is_share, setting
from rlsweep.report.baseline_charts import flat_lines
from rlsweep.report.blocks import flag_key, variant_marks
from rlsweep.report.canvas import PALETTE, Figure, Subject, panel_title
from rlsweep.report.curve_charts import (
    BANDS,
    MOST_SEEDS,
    curve_chart,
    curve_name,
    legend_columns,
    scopes,
    view_of,
)
from rlsweep.report.glossary import column_title, curve_title

MOST_GREY = 200
Series = dict[str, list[VariantResults]]
"""The variants behind each curve, by its label."""


@dataclass(frozen=True)
class Panel:
    env: str
    """Panels of one env have the same y axis."""
    title: str
    results: list[VariantResults]


def curves(subject: Subject) -> list[Figure]:
    return _figures(subject, subject.source)


def evaluation(subject: Subject) -> list[Figure]:
    return _figures(subject, "evaluation")


def rating(subject: Subject) -> list[Figure]:
    return _figures(replace(subject, y=RATING), "evaluation")


def curve_names(subject: Subject, source: Source) -> list[str]:
    """What can be given another label."""
    names = _names(subject, _panels(subject, source))
    variants = [] if subject.by else [result.name for result in subject.table.results]
    baselines = [name for result in names for name in result.variant.baselines]
    return list(dict.fromkeys([*names.values(), *variants, *baselines]))


def _panels(subject: Subject, source: Source) -> list[Panel]:
    """Each has its variants best first, or in the order of the ``by`` setting."""
    ranked = [entry.result for ranking in subject.table.rankings for entry in ranking.entries]
    envs, key = scopes(ranked or subject.table.searched, source, subject.y), subject.panels
    panels = []
    for env, results in envs.items():
        results = _in_order(results, subject.by)
        values = grouped(_in_order(results, key), lambda s: _value_name(s, key) if key else "")
        for value, same in values.items():
            # An env's name has the settings of the env in it already.
            parts = [env, value * (key != "env" and value not in env)] if len(envs) > 1 else [value]
            title = ", ".join(filter(None, parts))
            panels.append(Panel(env, title, same))
    return panels


def _in_order(results: list[VariantResults], key: str | None) -> list[VariantResults]:
    """Those that have the setting, by its value."""
    if key is None:
        return results
    having = (result for result in results if key in labels(result))
    return sorted(having, key=lambda result: value_order(labels(result)[key]))


def _value_name(result: VariantResults, key: str) -> str:
    return f"{key.removeprefix('params.')}={setting(labels(result).get(key))}"


def _names(subject: Subject, panels: list[Panel]) -> dict[VariantResults, str]:
    """Each variant's curve, in the order of the key."""
    results = [result for panel in panels for result in panel.results]
    if subject.by:
        return {s: _value_name(s, subject.by) for s in _in_order(results, subject.by)}
    if len(panels) == 1:
        return {result: result.name for result in results}
    names = shared_names([panel.results for panel in panels], subject.panels)
    return {result: names[result] for result in subject.table.results if result in names}


def _series(subject: Subject, panel: Panel, names: dict[VariantResults, str]) -> Series:
    results = panel.results
    if not subject.by:
        if "wall_time_s" not in subject.axes:
            results = distinct(results)
        elif len(results) > len(PALETTE):
            # With too few colours to go round, none is spent on a copy.
            results = sorted(results, key=lambda result: result.same_as is not None)
        results = results[:MOST_GREY]
    return grouped(results, names.__getitem__)


def _remark(subject: Subject, pool: list[VariantResults]) -> str:
    """What follows a curve's label: that it is unfinished, or that its times are in doubt."""
    state = "" if subject.by else curve_name(pool[0]).removeprefix(pool[0].name)
    return state + max(map(variant_marks, pool), key=len) * ("wall_time_s" in subject.axes)


def _curves(
    subject: Subject, panel: Panel, series: Series, source: Source, axis: Axis
) -> dict[str, Curve]:
    # Bit-identical variants would hide each other, so only against time is each drawn.
    drawn = panel.results if axis == "wall_time_s" or subject.by else distinct(panel.results)
    return {
        name: curve
        for name, pool in series.items()
        if pool[0] in drawn
        if (curve := subject.curves.curve(pool, source, axis, subject.y, subject.smoothing))
    }


def _styles(names: list[str], drawn: list[list[str]]) -> dict[str, int]:
    """Colours for the curves that stand highest in their panels, in the order of ``names``."""
    places = grouped(((name, n) for own in drawn for n, name in enumerate(own)), lambda p: p[0])
    best = sorted(places, key=lambda name: np.mean([n for _, n in places[name]]))[: len(PALETTE)]
    return {name: style for style, name in enumerate(n for n in names if n in best)}


def _figures(subject: Subject, source: Source) -> list[Figure]:
    panels = _panels(subject, source)
    names = {
        result: subject.labels.get(result.name, subject.label(name))
        for result, name in _names(subject, panels).items()
    }
    found = []
    for panel in panels:
        series = _series(subject, panel, names)
        by_axis = {axis: _curves(subject, panel, series, source, axis) for axis in subject.axes}
        series = {n: pool for n, pool in series.items() if any(n in c for c in by_axis.values())}
        if series:
            found.append((panel, series, by_axis))
    if not found:
        return []
    drawn = [
        (p.env, c) for p, _, by_axis in found for own in by_axis.values() for c in own.values()
    ]
    styles = _styles(list(dict.fromkeys(names.values())), [list(series) for _, series, _ in found])
    band = subject.band or default_band([len(curve.seeds) for _, curve in drawn])
    columns = _columns(subject, [panel for panel, _, _ in found])
    width, height = (min(560, 900 // columns), 300) if len(found) == 1 else (260, 180)
    wide, tall = subject.size or (width, height)
    if subject.size and len(found) * len(subject.axes) == 1:
        # The size is then the whole figure's, with its key and its x axis.
        tall = max(tall / 2, tall - 6 * subject.font_size)
    charts, views = [], dict[str, Row]()
    for place, (panel, series, by_axis) in enumerate(found, 1):
        heights = np.concatenate([c.heights.ravel() for env, c in drawn if env == panel.env])
        seen, view = (heights.min(), heights.max()), f"view_{len(views)}"
        remarks = {name: _remark(subject, pool) for name, pool in series.items()}
        # One panel has its remarks in the key. Several have each their own, under the title.
        key = {
            n + remarks[n] * (len(found) == 1) if n in remarks else n: s for n, s in styles.items()
        }
        said = [n + remarks[n] for n in styles if remarks.get(n) and len(found) > 1]
        lines = [
            line | {"label": subject.label(line["label"])}
            for line in flat_lines(subject.table, panel.results, source, subject.y)
        ]
        shown: Row = {"lines": lines, "share": is_share(subject.y), "seeds": subject.seeds}
        # The panels of one env have the same lines, so the last in a row names them.
        last = place == len(found) or found[place][0].env != panel.env
        named = last or not place * len(subject.axes) % columns
        shown["labelHeight"] = named * 1.25 * subject.font_size / tall
        views[view] = view_of(key, seen) | shown
        margin = 0.5 * subject.font_size * max((len(line["label"]) for line in lines), default=0)
        for axis, own in by_axis.items():
            points: list[Row] = [
                point | {"label": name, "style": styles.get(name)}
                for name, curve in own.items()
                for point in _points(curve, band, seen)
            ]
            in_row = legend_columns(key, wide * columns - margin, subject.font_size)
            chart = curve_chart(points, view, in_row, len(lines), key="view_0")
            x, y = chart["encoding"].values()
            x["title"], y["title"] = (
                column_title(axis),
                curve_title(source, subject.y, subject.of_games),
            )
            x["scale"]["domain"] = [0, max((point["x"] for point in points), default=1)]
            if panel.title:
                chart["title"] = panel_title(panel.title, subject.font_size, said)
            charts.append(chart | {"width": width, "height": height})
    results = [result for panel, _, _ in found for result in panel.results]
    seeds = [len(curve.seeds) for _, curve in drawn]
    counts = sorted({min(seeds), max(seeds)})
    notes = [
        f"Each line is the mean over seeds (n = {' to '.join(map(str, counts))}).",
        f"Band: {BANDS[band]}." * (band != "none"),
        "Bands are cut at the extremes of all seeds." * (band in ("ci", "se", "sd")),
        "Diamonds mark new lessons, and training before the last is on an easier env."
        * any(curve.lessons for _, curve in drawn),
        "Thin lines are single seeds." * (subject.seeds and any(len(c.x) > 1 for _, c in drawn)),
        f"A point averages the steps before it, at most {subject.smoothing:.0%} of the run."
        * (source == "training" and subject.smoothing > 0),
        "Dashed lines are the baselines' means."
        * any(line["baseline"] for view in views.values() for line in view["lines"]),
        f"The first {len(styles)} are in colour."
        * any(name not in styles for _, series, _ in found for name in series),
        "Bit-identical variants share one curve, except against time."
        * any(not subject.by and len(distinct(p.results)) < len(p.results) for p in panels),
        flag_key(results) * ("wall_time_s" in subject.axes),
    ]
    return [Figure("", charts, " ".join(filter(None, notes)), views, columns)]


def _columns(subject: Subject, panels: list[Panel]) -> int:
    """A row for each env where it has several charts. Otherwise full rows of at most four."""
    charts = len(panels) * len(subject.axes)
    if subject.columns:
        return min(subject.columns, charts)
    if len(subject.axes) > 1:
        return len(subject.axes)
    counts = {len(same) for same in grouped(panels, lambda panel: panel.env).values()}
    if len(counts) == 1 and 1 < max(counts) <= 5:
        return max(counts)
    return math.ceil(charts / math.ceil(charts / 4))


def _points(curve: Curve, band: BandKind, seen: tuple[float, float]) -> list[Row]:
    """``seen`` is the range of all seeds. A band beyond it would pass the env's maximum."""
    low, high = np.clip(np.where(np.isnan(edges := curve.band(band)), curve.mean, edges), *seen)
    columns = curve.x, curve.mean, low, high, curve.heights[:MOST_SEEDS].T
    seeds = curve.seeds[:MOST_SEEDS]
    points = [
        {"x": x, "y": y, "low": low, "high": high, "seeds": seeds, "values": values}
        for x, y, low, high, values in zip(*(c.tolist() for c in columns), strict=True)
    ]
    for index in curve.lessons:
        points[index]["lesson"] = True
    return points
