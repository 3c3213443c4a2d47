"""The course of a search, each setting against the score, and which settings mattered."""

from itertools import accumulate
from typing import Any

import altair as alt

from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import setting
from rlsweep.report.canvas import GREY, INK, PALETTE, TITLES, Figure, Subject, chart, number_axis
from rlsweep.results.search import CandidateRecord, SearchRecord
from rlsweep.spec.metrics import column_of, lower_wins

STATES = {"finalist": PALETTE[1], "finished": PALETTE[0], "stopped early": GREY}
CAUTION = (
    "Search scores favour lucky seeds. A candidate that stopped early was scored at fewer steps."
)
TOOLTIP = [
    alt.Tooltip("name:N"),
    alt.Tooltip("score:Q", format=",.4~r"),
    alt.Tooltip("steps:Q", title="env steps", format=","),
]


def progress(subject: Subject) -> list[Figure]:
    search = subject.table.stored.search
    rows = [_row(search, candidate) for candidate in _scored(search)] if search else []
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
    drawn = alt.layer(record, _points(search, rows, x)).properties(width=620, height=260)
    return [Figure("", drawn, f"The line is the best finished score so far.\n{CAUTION}")]


def settings(subject: Subject) -> list[Figure]:
    search = subject.table.stored.search
    scored = _scored(search) if search else []
    if search is None or not scored:
        return []
    panels = []
    for key in sorted(search.space, key=lambda key: -search.importance.get(key, 0)):
        (kind, bounds), *_ = search.space[key].items()
        show = setting if kind == "choice" else float
        rows = [_row(search, c) | {"x": show(c.settings[key])} for c in scored if key in c.settings]
        if kind == "choice":
            scale = alt.Scale(domain=[setting(value) for value in bounds])
            x = alt.X("x:N", title=key, scale=scale, axis=alt.Axis(labelAngle=0, labelLimit=110))
        else:
            scale = alt.Scale(
                nice=False, padding=10, **({"type": "log"} if "log" in kind else {"zero": False})
            )
            axis = alt.Axis(
                tickCount=4,
                format="~g",
                grid=False,
                tickMinStep=1 if kind == "int" else alt.Undefined,
            )
            x = alt.X("x:Q", title=key, scale=scale, axis=axis)
        panels.append(_points(search, rows, x).properties(width=260, height=190))
    return [
        Figure("", alt.concat(*panels, columns=3, spacing=24).resolve_scale(y="shared"), CAUTION)
    ]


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
    return [Figure("", drawn, "A rough guide, which holds only for the ranges that were searched.")]


def _scored(search: SearchRecord) -> list[CandidateRecord]:
    return sorted((c for c in search.candidates if c.score is not None), key=lambda c: c.number)


def _row(search: SearchRecord, candidate: CandidateRecord) -> Row:
    state = "finished" if candidate.status == "finished" else "stopped early"
    if any(finalist.candidate == candidate.number for finalist in search.finalists):
        state = "finalist"
    row = {"x": candidate.number, "name": candidate.variant, "steps": candidate.env_steps}
    return row | {"score": candidate.score, "state": state}


def _y(search: SearchRecord) -> Any:
    column = column_of(search.objective)
    return alt.Y(
        "score:Q", title=TITLES.get(column, column), scale=alt.Scale(zero=False), axis=number_axis()
    )


def _points(search: SearchRecord, rows: list[Row], x: Any) -> Any:
    colour = alt.Color(
        "state:N", title=None, scale=alt.Scale(domain=list(STATES), range=list(STATES.values()))
    )
    return (
        chart(rows).mark_circle(size=60, opacity=0.9).encode(x, _y(search), colour, tooltip=TOOLTIP)
    )
