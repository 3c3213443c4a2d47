"""The page's curve explorer: its chart, and every seed of every figure, not yet smoothed."""

from dataclasses import replace

import numpy as np

from rlsweep.analysis.curves import FEWEST_RECORDS, SMOOTHING, SeedTraces, default_band
from rlsweep.analysis.estimates import t_quantile
from rlsweep.analysis.traces import AXES, POINTS, RATING, RETURN, SOURCES, Source, of_episodes
from rlsweep.analysis.variants import Row, VariantResults, distinct
from rlsweep.analysis.wording import is_share
from rlsweep.report.baseline_charts import flat_lines
from rlsweep.report.blocks import flag_key, heading
from rlsweep.report.canvas import PALETTE, Spec, Subject, compact, layer
from rlsweep.report.curve_charts import (
    BANDS,
    DASHES,
    curve_chart,
    line_style,
    scopes,
)
from rlsweep.report.glossary import HEALTH, column_title, curve_meaning, curve_title

MOST_VALUES = 1_000_000
"""About 7 MB of the page. Beyond it, curves have fewer points."""


def explorer_data(subject: Subject) -> Row | None:
    """Variants are given by their place in ``table.entries``. None if there is no curve."""
    results = [entry.result for entry in subject.table.entries]
    places = {result: place for place, result in enumerate(results)}
    wanted = _figures(subject, results)
    if not wanted:
        return None
    drawn = {result: _drawn(result) for result in results}
    clocks = {own: n for n, own in enumerate(own for owns in drawn.values() for own in owns)}
    trials = sum(len(subject.curves.trials(own)) for own in clocks)
    # Each of these keeps the last tenth of training whole.
    merge = next((n for n in (1, 2, 5) if trials * len(wanted) * POINTS / n <= MOST_VALUES), 10)

    def scope(name: str, members: list[VariantResults], source: Source, y: str) -> Row:
        curves = [
            {"variant": places[result], "clock": clocks[own], **_curve(traces, source, merge)}
            | ({} if own is result else {"running": own.name})
            for result in members
            for own in drawn[result]
            if (traces := subject.curves.seed_traces(own, source, y))
        ]
        return {
            "name": name,
            "lines": flat_lines(subject.table, members, source, y),
            "curves": curves,
        }

    figures: list[Row] = [
        {
            "key": f"{source} {y}",
            "group": source.title() if of_episodes(y) else "Training health",
            "title": curve_title(source, y, subject.of_games),
            "meaning": curve_meaning(source, y),
            "share": is_share(y),
            "ends": _last_value(source, y),
            "scopes": [
                scope(name, members, source, y)
                for name, members in scopes(results, source, y).items()
                if y in subject.curves.recorded(members, source)
            ],
        }
        for source, y in wanted
    ]
    figures.sort(key=lambda figure: figure["group"] == "Training health")
    most = max(len(subject.curves.trials(result)) for result in results)
    identical = len(results) > 1 == len(distinct(results))
    lines = max(
        (len(scope["lines"]) for figure in figures for scope in figure["scopes"]), default=0
    )
    return {
        "chart": _with_cursor(curve_chart("points", "view", None, lines)),
        "saved": curve_chart("points", "view", 2, lines) | {"width": 640, "height": 340},
        "dashes": DASHES,
        "figures": figures,
        "clocks": [_clocks(subject, own, merge) for own in clocks],
        "tQuantiles": {seeds: t_quantile(seeds - 1) for seeds in range(2, most + 1)},
        "fewestRecords": FEWEST_RECORDS,
        "axes": {axis: column_title(axis) for axis in AXES},
        "bands": BANDS,
        "flags": flag_key(results),
        "start": {
            "figure": _first_figure(subject, wanted),
            "axis": "wall_time_s" if identical else "env_steps",
            "band": default_band([len(s.finished) for s in results if s.variant.phase != "search"]),
            "smoothing": round(100 * SMOOTHING),
        },
    }


def _drawn(result: VariantResults) -> list[VariantResults]:
    """Each running seed has got to a step of its own, so it is drawn alone and joins no mean."""
    running = [
        replace(result, trials=[trial], variant=result.variant.model_copy(update={"name": name}))
        for trial in result.trials
        if trial["status"] == "running" and trial["env_steps"]
        for name in [f"{result.name} seed {trial['seed']} (running)"]
    ]
    return running if running and not result.finished else [result, *running]


def _with_cursor(chart: Spec) -> Spec:
    """Adds the cursor, and the selections that move it and that zoom."""
    hover = {"type": "point", "fields": ["stop"], "on": "pointermove, pointerdown", "clear": False}
    brush = {"type": "interval", "encodings": ["x"], "zoom": False, "translate": False}
    upright = {"y": {"value": 0}, "y2": {"value": "height"}}
    # A strip around each stop catches the pointer. `nearest` misjudges points on one line.
    strips = layer(
        "stops",
        {"type": "rect", "opacity": 0, "cursor": "crosshair"},
        {"window": [{"op": op, "field": "stop", "as": op} for op in ("lag", "lead")]},
        {
            "calculate": "isValid(datum.lag) ? (datum.lag + datum.stop) / 2 : view.zoom[0]",
            "as": "x",
        },
        {"calculate": "datum.lead ? (datum.stop + datum.lead) / 2 : view.zoom[1]", "as": "x2"},
        x2={"field": "x2"},
        **upright,
    )
    dot = {"type": "circle", "size": 64, "opacity": 1, "stroke": "white"}
    cursor = [
        layer("cursor", {"type": "rule", "color": "#8c939b"}, **upright),
        layer("dots", dot, color=line_style("view", PALETTE)),
        strips
        | {"params": [{"name": "hover", "select": hover}, {"name": "brush", "select": brush}]},
    ]
    return chart | {
        "layer": chart["layer"] + cursor,
        "autosize": {"type": "fit", "contains": "padding"},
    }


def _figures(subject: Subject, results: list[VariantResults]) -> list[tuple[Source, str]]:
    found = []
    for source in SOURCES:
        recorded = subject.curves.recorded(results, source)
        episodes = sorted(filter(of_episodes, recorded), key=lambda y: y if "." in y else "")
        found += [(source, y) for y in [*episodes, *(y for y in HEALTH if y in recorded)]]
    return found


def _last_value(source: Source, y: str) -> str | None:
    """The column of the table that the curve ends at."""
    if y == RETURN:
        return "train return" if source == "training" else "final return"
    shown = y in ("success_rate", RATING) or y.startswith("info.")
    return heading(y) if source == "evaluation" and shown else None


def _first_figure(subject: Subject, figures: list[tuple[Source, str]]) -> str:
    """Training return, unless the variants were ranked on something else as it cannot compare."""
    choices = [("training", RETURN), ("evaluation", RATING)]
    if rankings := subject.table.rankings:
        metric = rankings[0].metric
        if of_episodes(metric):
            choices = [("training", metric), ("evaluation", metric), *choices]
        elif not rankings[0].shares("train_return"):
            choices.insert(0, ("evaluation", RETURN))
    return " ".join(next((choice for choice in choices if choice in figures), figures[0]))


def _curve(traces: SeedTraces, source: Source, merge: int) -> Row:
    if source == "evaluation":
        last = len(traces.env_steps) - 1
        kept = np.unique(np.linspace(last, 0, POINTS // merge).round().astype(int))
        means = [compact(seed[kept], 8) for seed in traces.means]
        return {"seeds": traces.seeds, "steps": compact(traces.env_steps[kept], 9), "means": means}
    traces = traces.merged(merge)
    # The last tenth makes the table's figures, so it keeps more digits.
    late = len(traces.env_steps) * 9 // 10
    means = [compact(seed[:late]) + compact(seed[late:], 8) for seed in traces.means]
    return {"seeds": traces.seeds, "means": means, "counts": traces.counts.tolist()}


def _clocks(subject: Subject, result: VariantResults, merge: int) -> Row | None:
    """Each axis at equal steps through a variant's training, and its lessons."""
    ends = [trial.end for trial in subject.curves.trials(result).values()]
    if not ends:
        return None
    steps = np.linspace(0, np.mean(ends), POINTS // merge + 1)
    clocks = {axis: compact(subject.curves.clock([result], axis, steps), 9) for axis in AXES}
    return clocks | {"lessons": subject.curves.lesson_steps([result])}
