"""The course of a search, each setting against the score, and which settings mattered."""

from itertools import accumulate
from typing import Any

from rlsweep.analysis.importance import importances
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import is_share, percent, setting
from rlsweep.report.canvas import (
    GREY,
    INK,
    PALETTE,
    Figure,
    Spec,
    Subject,
    category,
    colours,
    layer,
    number_axis,
    picked,
    quantity,
)
from rlsweep.report.glossary import column_title
from rlsweep.report.tables import search_score
from rlsweep.results.search import CandidateRecord, SearchRecord
from rlsweep.spec.metrics import column_of, lower_wins

STATES = {"finalist": PALETTE[1], "finished": PALETTE[0], "stopped early": GREY}
EVIDENCE = {"significant": PALETTE[0], "may be chance": GREY}
CAUTION = (
    "Search scores favour lucky seeds. A candidate that stopped early was scored at fewer steps."
)
TOOLTIP = [
    {"field": "variant"},
    {"field": "text", "title": "search score"},
    {"field": "steps", "type": "quantitative", "title": "env steps", "format": ","},
]


def progress(subject: Subject) -> list[Figure]:
    search = subject.table.stored.search
    rows = [_row(subject.table, search, c) for c in _scored(search)] if search else []
    if search is None or not rows:
        return []
    done = [row for row in rows if row["state"] != "stopped early"]
    records = accumulate(
        (row["score"] for row in done), min if lower_wins(search.objective) else max
    )
    best = [{"x": row["x"], "score": score} for row, score in zip(done, records, strict=True)]
    best += [{**best[-1], "x": rows[-1]["x"]}] if best else []
    x = quantity("x", "Candidate", {"tickMinStep": 1, "format": "d"}, nice=False, padding=10)
    stairs = {"type": "line", "interpolate": "step-after", "color": INK, "strokeWidth": 1.2}
    layers = [layer(best, stairs, x=x, y=_y(search)), *_points(search, rows, x)]
    drawn = {"layer": layers, "width": 620, "height": 260}
    return [
        Figure(
            "",
            [drawn],
            f"The line is the best finished score so far. {CAUTION}",
            name="search progress",
        )
    ]


def settings(subject: Subject) -> list[Figure]:
    search = subject.table.stored.search
    scored = _scored(search) if search else []
    if search is None or not scored:
        return []
    panels = []
    for key in dict.fromkeys([*(each.key for each in importances(search)), *search.space]):
        (kind, bounds), *_ = search.space[key].items()
        show = setting if kind == "choice" else float
        rows = [
            _row(subject.table, search, candidate) | {"x": show(candidate.settings[key])}
            for candidate in scored
            if key in candidate.settings
        ]
        if kind == "choice":
            values = [setting(value) for value in bounds]
            x = category("x", key, values, {"labelAngle": 0, "labelLimit": 110})
        else:
            scale = {"type": "log"} if "log" in kind else {"zero": False}
            ticks: dict[str, Any] = {"tickMinStep": 1} if kind == "int" else {}
            if "log" in kind and float(bounds[1]) >= 100 * float(bounds[0]):
                ticks["values"] = [10.0**power for power in range(-12, 13)]
            axis = number_axis(tickCount=4, grid=False, labelOverlap=True, **ticks)
            x = quantity("x", key, axis, nice=False, padding=10, **scale)
        panels.append({"layer": _points(search, rows, x), "width": 260, "height": 190})
    return [Figure("", panels, CAUTION, name="search settings")]


def importance(subject: Subject) -> list[Figure]:
    search = subject.table.stored.search
    if not (found := importances(search) if search else []):
        return []
    states = list(EVIDENCE)
    rows = [
        {"key": each.key, "share": each.share, "text": percent(each.share)}
        | {"state": states[not each.significant]}
        for each in found
    ]
    axis = {"format": "%", "tickCount": 5}
    x = quantity("share", "Share of the candidates' order that it explains", axis, domain=[0, 1])
    y = category("key", None, [each.key for each in found], paddingInner=0.3)
    layers = [
        layer(rows, {"type": "bar"}, x=x, y=y, color=colours("state", EVIDENCE)),
        layer(rows, {"type": "text", "align": "left", "dx": 4}, x=x, y=y, text={"field": "text"}),
    ]
    note = "A rough guide, which holds only for the ranges that were searched."
    return [
        Figure(
            "", [{"layer": layers, "width": 400, "height": {"step": 28}}], note, name="importance"
        )
    ]


def _scored(search: SearchRecord) -> list[CandidateRecord]:
    return sorted((c for c in search.candidates if c.score is not None), key=lambda c: c.number)


def _row(table: Table, search: SearchRecord, candidate: CandidateRecord) -> Row:
    state = "finished" if candidate.status == "finished" else "stopped early"
    if any(finalist.candidate == candidate.number for finalist in search.finalists):
        state = "finalist"
    row = {"x": candidate.number, "variant": candidate.variant, "score": candidate.score}
    shown = {"text": search_score(table, candidate), "steps": table.search_steps(candidate)}
    return row | shown | {"state": state}


def _y(search: SearchRecord) -> Spec:
    column = column_of(search.objective)
    axis = number_axis(is_share(column))
    return quantity("score", column_title(column), axis, zero=False, padding=10)


def _points(search: SearchRecord, rows: list[Row], x: Spec) -> list[Spec]:
    y, dot = _y(search), {"type": "circle", "size": 60, "opacity": 0.9}
    return [
        picked(rows, {"type": "point", "size": 200, "opacity": 1}, x=x, y=y),
        layer(rows, dot, x=x, y=y, color=colours("state", STATES), tooltip=TOOLTIP),
    ]
