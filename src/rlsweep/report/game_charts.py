"""A competitive game's figures: the cross-table, and wins, draws and losses from each side."""

import numpy as np

from rlsweep.analysis.games import (
    OUTCOMES,
    Tally,
    against,
    against_trials,
    has_stakes,
    head_to_head,
    opponents,
)
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.analysis.wording import number, percent
from rlsweep.report.canvas import (
    INK,
    PALETTE,
    Figure,
    Spec,
    Subject,
    category,
    cell_label,
    colours,
    layer,
    number_axis,
    panel_title,
    quantity,
)

MOST_VARIANTS = 10
MOST_BARS = 12
SHADES = dict(zip(OUTCOMES, (PALETTE[0], "#dfe2e6", PALETTE[1]), strict=True))


def cross_tables(subject: Subject) -> list[Figure]:
    figures = []
    for scope, results in _games(subject):
        shown, stakes = results[:MOST_VARIANTS], has_stakes(results)
        rows: list[Row] = []
        # Numbers stand for the variants' names, which would not fit above the columns.
        names = [f"{n}. {subject.label(result.name)}" for n, result in enumerate(shown, 1)]
        for result, name in zip(shown, names, strict=True):
            tallies = {
                f"{n}.": head_to_head(result, other)
                for n, other in enumerate(shown, 1)
                if other is not result
            }
            tallies |= {subject.label(b): Tally.of(against(result, b)) for b in opponents(result)}
            rows += [_cell(name, other, found, stakes) for other, found in tallies.items() if found]
        if len(rows) < 2:
            continue
        columns = [f"{n}." for n in range(1, len(shown) + 1)] * (len(shown) > 1)
        columns = list(dict.fromkeys([*columns, *(row["opponent"] for row in rows)]))
        what = "mean return" if stakes else "share of the points (a draw is half a win)"
        note = f"Each row's {what} against each column, over all seeds and sides."
        note += _cut(len(shown), len(results))
        figures.append(
            Figure(scope, [_grid(subject, rows, names, columns, stakes)], note, name="cross table")
        )
    return figures


def sides(subject: Subject) -> list[Figure]:
    figures = []
    for scope, results in _games(subject):
        shown = results[: max(1, MOST_BARS // len(results[0].variant.sides))]
        panels = {}
        for opponent in [*dict.fromkeys(b for result in shown for b in opponents(result)), None]:
            rows: list[Row] = []
            for result in shown:
                games = against_trials(result) if opponent is None else against(result, opponent)
                for side in result.variant.sides:
                    if tally := Tally.of(games[games["side"] == side]):
                        rows += _bar(f"As {side}: {subject.label(result.name)}", tally)
            if rows:
                name = "the trials" if opponent is None else subject.label(opponent)
                panels[f"Against {name}"] = rows
        if panels:
            # Side by side, only the left panels name the rows.
            names = list(dict.fromkeys(row["name"] for rows in panels.values() for row in rows))
            charts = [_bars(subject, rows, names, title) for title, rows in panels.items()]
            note = "How the games ended from each side, over all seeds."
            note += _cut(len(shown), len(results))
            figures.append(Figure(scope, charts, note, columns=min(2, len(charts)), name="sides"))
    return figures


def _games(subject: Subject) -> list[tuple[str, list[VariantResults]]]:
    """Each game's variants, best first."""
    rankings = (r for r in subject.table.rankings if r.contenders and r.contenders[0].is_game)
    return [(subject.scope(ranking), ranking.contenders) for ranking in rankings]


def _cut(shown: int, count: int) -> str:
    return f" These are the top {shown} of {count}." * (shown < count)


def _cell(name: str, opponent: str, tally: Tally, stakes: bool) -> Row:
    value = tally.mean_return if stakes else tally.points
    text = number(float(f"{value:.2g}")) if stakes else percent(value)
    record = f"{tally}, of {tally.games:,} games"
    return {"name": name, "opponent": opponent, "value": value, "text": text, "games": record}


def _grid(
    subject: Subject, rows: list[Row], names: list[str], columns: list[str], stakes: bool
) -> Spec:
    even = 0.0 if stakes else 0.5
    reach = (max(abs(row["value"]) for row in rows) or 1) if stakes else 0.5
    for row in rows:
        row["ink"] = "white" if abs(row["value"] - even) > 0.75 * reach else INK
    shades = [SHADES["loss"], "#f3f4f6", SHADES["win"]]
    scale = {"domain": [even - reach, even, even + reach], "range": shades, "interpolate": "rgb"}
    color = {"field": "value", "type": "quantitative", "scale": scale, "legend": None}
    crowded = len(columns) * max(map(len, columns)) > 24
    axis = {"labelAngle": -40 * crowded, "labelLimit": 110}
    tooltip = [{"field": "name"}, {"field": "opponent"}, {"field": "games"}]
    cell = {"type": "rect", "stroke": "white", "strokeWidth": 2}
    return {
        "encoding": {
            "x": category("opponent", "Opponent", columns, axis),
            "y": category("name", None, names),
        },
        "layer": [
            layer(rows, cell, color=color, tooltip=tooltip),
            layer(rows, cell_label(subject.font_size), text={"field": "text"}, tooltip=tooltip),
        ],
        "width": {"step": 64},
        "height": {"step": 36},
    }


def _bar(name: str, tally: Tally) -> list[Row]:
    shares = [tally.win, tally.draw, tally.loss]
    return [
        {"name": name, "outcome": outcome, "low": end - share, "high": end}
        | {"middle": end - share / 2, "text": percent(share), "games": tally.games}
        for outcome, share, end in zip(OUTCOMES, shares, np.cumsum(shares).tolist(), strict=True)
        if share
    ]


def _bars(subject: Subject, rows: list[Row], names: list[str], title: str) -> Spec:
    y = category("name", None, names, {"ticks": False, "domain": False}, type="point", padding=0.6)
    axis = number_axis(True, tickCount=2, grid=False)
    x = quantity("low", "Share of games", axis, domain=[0, 1])
    ink = {"expr": f"datum.outcome == 'draw' ? '{INK}' : 'white'"}
    tooltip = [{"field": "outcome"}, {"field": "text", "title": "share"}, {"field": "games"}]
    bar = {"type": "rule", "strokeWidth": subject.font_size}
    ends = {"x": x, "x2": {"field": "high"}, "y": y, "tooltip": tooltip}
    return {
        "title": panel_title(title, subject.font_size),
        "layer": [
            layer(
                rows, bar, color=colours("outcome", SHADES, legend={"symbolStrokeWidth": 8}), **ends
            ),
            layer(
                rows,
                {"type": "text", "color": ink, "fontSize": subject.font_size - 2},
                {"filter": "datum.high - datum.low >= 0.1"},
                x=x | {"field": "middle"},
                y=y,
                text={"field": "text"},
            ),
        ],
        "width": 280,
        "height": {"step": 22},
    }
