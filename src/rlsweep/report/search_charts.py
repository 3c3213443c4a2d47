"""The course of a search, each setting against the score, and which settings mattered."""

from itertools import accumulate
from typing import Any

import altair as alt

from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import is_share
from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import setting
from rlsweep.report.canvas import GREY, INK, PALETTE, Figure, Subject, chart, number_axis, picked
from rlsweep.report.glossary import column_title
from rlsweep.report.tables import search_score, search_steps
from rlsweep.results.search import CandidateRecord, SearchRecord
from rlsweep.spec.metrics import column_of, lower_wins

STATES = {"finalist": PALETTE[1], "finished": PALETTE[0], "stopped early": GREY}
CAUTION = (
    "Search scores favour lucky seeds. A candidate that stopped early was scored at fewer steps."
)
TOOLTIP = [
    alt.Tooltip("variant:N"),
    alt.Tooltip("text:N", title="search score"),
    alt.Tooltip("steps:Q", title="env steps", format=","),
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
    x = alt.X(
        "x:Q",
        title="Candidate",
        axis=alt.Axis(tickMinStep=1, format="d"),
        scale=alt.Scale(nice=False, padding=10),
    )
    record = (
        chart(best)
        .mark_line(interpolate="step-after", color=INK, strokeWidth=1.2)
        .encode(x, _y(search))
    )
    drawn = alt.layer(record, *_points(search, rows, x)).properties(width=620, height=260)
    return [Figure("", [drawn], f"The line is the best finished score so far. {CAUTION}")]


def settings(subject: Subject) -> list[Figure]:
    search = subject.table.stored.search
    scored = _scored(search) if search else []
    if search is None or not scored:
        return []
    panels = []
    for key in sorted(search.space, key=lambda key: -search.importance.get(key, 0)):
        (kind, bounds), *_ = search.space[key].items()
        show = setting if kind == "choice" else float
        rows = [
            _row(subject.table, search, candidate) | {"x": show(candidate.settings[key])}
            for candidate in scored
            if key in candidate.settings
        ]
        if kind == "choice":
            scale = alt.Scale(domain=[setting(value) for value in bounds])
            x = alt.X("x:N", title=key, scale=scale, axis=alt.Axis(labelAngle=0, labelLimit=110))
        else:
            scale = alt.Scale(
                nice=False, padding=10, **({"type": "log"} if "log" in kind else {"zero": False})
            )
            ticks: dict[str, Any] = {"tickMinStep": 1} if kind == "int" else {}
            if "log" in kind and float(bounds[1]) >= 100 * float(bounds[0]):
                ticks["values"] = [10.0**power for power in range(-12, 13)]
            axis = number_axis(tickCount=4, grid=False, labelOverlap=True, **ticks)
            x = alt.X("x:Q", title=key, scale=scale, axis=axis)
        panels.append(alt.layer(*_points(search, rows, x)).properties(width=260, height=190))
    return [Figure("", panels, CAUTION)]


def importance(subject: Subject) -> list[Figure]:
    search = subject.table.stored.search
    if search is None or not search.importance:
        return []
    shares = sorted(search.importance.items(), key=lambda item: -item[1])
    drawn = (
        chart([{"key": key, "share": share} for key, share in shares])
        .mark_bar(color=PALETTE[0])
        .encode(
            alt.X(
                "share:Q",
                title="Importance to the search score",
                axis=alt.Axis(format="%", tickCount=5),
            ),
            alt.Y(
                "key:N",
                title=None,
                scale=alt.Scale(domain=[key for key, _ in shares], paddingInner=0.3),
            ),
        )
        .properties(width=400, height=alt.Step(28))
    )
    return [
        Figure("", [drawn], "A rough guide, which holds only for the ranges that were searched.")
    ]


def _scored(search: SearchRecord) -> list[CandidateRecord]:
    return sorted((c for c in search.candidates if c.score is not None), key=lambda c: c.number)


def _row(table: Table, search: SearchRecord, candidate: CandidateRecord) -> Row:
    state = "finished" if candidate.status == "finished" else "stopped early"
    if any(finalist.candidate == candidate.number for finalist in search.finalists):
        state = "finalist"
    row = {"x": candidate.number, "variant": candidate.variant, "score": candidate.score}
    shown = {"text": search_score(table, candidate), "steps": search_steps(table, candidate)}
    return row | shown | {"state": state}


def _y(search: SearchRecord) -> Any:
    column = column_of(search.objective)
    scale, axis = alt.Scale(zero=False, padding=10), number_axis(is_share(column))
    return alt.Y("score:Q", title=column_title(column), scale=scale, axis=axis)


def _points(search: SearchRecord, rows: list[Row], x: Any) -> list[Any]:
    colour = alt.Color(
        "state:N", title=None, scale=alt.Scale(domain=list(STATES), range=list(STATES.values()))
    )
    y, ring = _y(search), alt.Stroke("colour:N", scale=None)
    return [
        picked(rows).mark_point(size=200, opacity=1).encode(x, y, stroke=ring),
        chart(rows).mark_circle(size=60, opacity=0.9).encode(x, y, colour, tooltip=TOOLTIP),
    ]
