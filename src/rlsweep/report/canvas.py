"""What all figures share: their subject, their colours and the parts of a Vega-Lite chart.

Users' names enter a chart only as data, titles or scale domains, never as fields or expressions.
"""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rlsweep.analysis.curves import SMOOTHING, BandKind, Curves, are_games
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import RETURN, Axis, Source
from rlsweep.analysis.variants import Row, VariantResults, distinct

# Hues that stay apart under the common kinds of colour blindness.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#7a5230"]
GREY, INK = "#b4b9c0", "#1f2328"
SOFT = "#59636e"
FONT_SIZE = 12
MOST_ROWS = 60
Spec = dict[str, Any]
"""Vega-Lite, or a part of it. Only the tests check it against the schema, which is slow."""
PICKS = "picks"
"""The dataset in which the page lists the picked variants and their colours."""


@dataclass(frozen=True)
class Figure:
    scope: str
    """The env or family that it shows, where there are several."""
    panels: list[Spec]
    """Its charts. A saved figure has them side by side, and the page as its width allows."""
    note: str = ""
    """What must be known to read it."""
    params: dict[str, Any] = field(default_factory=dict)
    """The values of the parameters that its panels read."""
    columns: int | None = None
    """How many panels stand in a row, if they share their axes' titles."""
    name: str = ""
    """What it is called when saved from the page, if not after its section."""


@dataclass(frozen=True)
class Subject:
    """The results to draw, and the choices that `plot` offers."""

    table: Table
    axes: tuple[Axis, ...] = ("env_steps",)
    by: str | None = None
    panels: str | None = None
    columns: int | None = None
    source: Source = "training"
    y: str = RETURN
    smoothing: float = SMOOTHING
    band: BandKind | None = None
    seeds: bool = True
    labels: dict[str, str] = field(default_factory=dict)
    size: tuple[float, float] | None = None
    font_size: float = FONT_SIZE

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.table.stored)

    @cached_property
    def findings(self) -> SweepFindings:
        return SweepFindings(self.table)

    @property
    def of_games(self) -> bool:
        return are_games(self.table.results)

    def scope(self, ranking: Ranking) -> str:
        return ranking.env if len(self.table.rankings) > 1 else ""

    def best_first(self, ranking: Ranking) -> list[VariantResults]:
        """One of each set of bit-identical variants."""
        return distinct([entry.result for entry in ranking.entries])

    def label(self, name: str) -> str:
        return self.labels.get(name, name)


def layer(rows: list[Row] | str, mark: Spec, *transforms: Spec, **encoding: Any) -> Spec:
    """A mark for each row. A name stands for rows that the page supplies."""
    data = {"name": rows} if isinstance(rows, str) else {"values": rows}
    return {"data": data, "transform": list(transforms), "mark": mark, "encoding": encoding}


def picked(rows: list[Row], mark: Spec, **encoding: Any) -> Spec:
    """Marks those of the rows whose ``variant`` the reader has picked, each in its colour."""
    picks = {"data": {"name": PICKS}, "key": "variant", "fields": ["colour"]}
    transforms = {"lookup": "variant", "from": picks}, {"filter": "datum.colour"}
    return layer(rows, mark, *transforms, stroke={"field": "colour", "scale": None}, **encoding)


def interval(rows: list[Row], along: str, width: float, **encoding: Any) -> Spec:
    """A bar from each row's ``low`` to its ``high``, along the channel x or y."""
    ends = {along: encoding[along] | {"field": "low"}, f"{along}2": {"field": "high"}}
    return layer(rows, {"type": "rule", "strokeWidth": width}, **encoding | ends)


def quantity(name: str, title: str, axis: Spec, **scale: Any) -> Spec:
    return {"field": name, "type": "quantitative", "title": title, "axis": axis, "scale": scale}


def category(
    name: str, title: str | None, values: list[str], axis: Spec | None = None, **scale: Any
) -> Spec:
    return {"field": name, "title": title, "axis": axis or {}, "scale": {"domain": values, **scale}}


def colours(name: str, of_values: dict[str, str], **options: Any) -> Spec:
    scale = {"domain": list(of_values), "range": list(of_values.values())}
    return {"field": name, "title": None, "scale": scale, **options}


def compact(values: np.ndarray, digits: int = 5) -> list[float | None]:
    """To so many significant digits, and as short as JSON can write them."""
    text = ",".join([f"%.{digits}g"] * len(values)) % tuple(values.tolist())
    rounded: list[float | None] = json.loads(f"[{re.sub('-?inf|nan', 'null', text)}]")
    return rounded


NUMBER_LABEL = (
    "abs(datum.value) >= 1e12 || (datum.value && abs(datum.value) < 1e-4)"
    " ? format(datum.value, '~e') : format(datum.value, abs(datum.value) >= 1e3 ? '~s' : '~r')"
)
"""Thousands as 2k, and only extremes with an exponent."""


def number_axis(share: bool = False, **options: Any) -> Spec:
    labels = {"format": "~%"} if share else {"labelExpr": NUMBER_LABEL}
    return {"tickCount": 5, **labels, **options}


def config(font_size: float = FONT_SIZE) -> Spec:
    text = dict.fromkeys(["labelFontSize", "titleFontSize"], font_size)
    text_style = {**text, "titleFontWeight": 400, "titleColor": INK}
    return {
        "font": "Helvetica, Arial, Liberation Sans, sans-serif",
        "aria": False,
        "background": "white",
        "padding": 6,
        "view": {"stroke": None},
        "axis": {**text_style, "gridColor": "#eceef1", "domainColor": GREY, "tickColor": GREY},
        "axisBand": {"labelLimit": 340, "ticks": False, "domain": False, "labelPadding": 8},
        "axisYPoint": {"labelLimit": 400, "labelPadding": 8},
        "legend": {**text_style, "orient": "top", "offset": 8, "labelLimit": 340}
        | {"columnPadding": 7, "labelOffset": 3, "symbolSize": 5 * font_size}
        # From the right, a legend can use the room above the y axis's labels.
        | {"layout": {"top": {"anchor": "end"}}},
        "header": {**text_style, "labelPadding": 4},
        "text": {"fontSize": font_size},
        "title": {"anchor": "start", "fontSize": font_size + 1, "color": INK},
    }


def panel_title(text: str, font_size: float, remarks: list[str] | None = None) -> Spec:
    style = {"anchor": "middle", "frame": "group", "fontSize": font_size, "subtitleColor": SOFT}
    return {"text": text, "subtitle": remarks or "", "subtitleFontSize": font_size - 1, **style}


def cell_label(font_size: float) -> Spec:
    """A heatmap's number, in its row's ``ink``, and smaller in a narrow cell.

    Among other panels the x scale has another name, and a bandwidth of 0 under this one.
    """
    size = f"min({font_size + 1}, bandwidth('x') / 3 || {font_size + 1})"
    lines = {"lineBreak": "\n", "dy": {"expr": "indexof(datum.text, '(') < 0 ? 0 : -7"}}
    return {"type": "text", "fontSize": {"expr": size}, "color": {"expr": "datum.ink"}, **lines}


def side_by_side(figure: Figure) -> Spec:
    return {"concat": figure.panels, "columns": figure.columns or 3, "spacing": 24}


def specification(figure: Figure) -> Spec:
    return standalone(side_by_side(figure), figure.params)


def standalone(chart: Spec, params: dict[str, Any]) -> Spec:
    """The chart with its rows set apart in ``datasets``, where others can replace them."""
    datasets: dict[str, list[Row]] = {PICKS: []}
    names: dict[int, str] = {}

    def described(part: Any) -> Any:
        if isinstance(part, list):
            return [described(item) for item in part]
        if not isinstance(part, dict):
            return part
        if (rows := part.get("data", {}).get("values")) is not None:
            name = names.setdefault(id(rows), f"rows_{len(names)}")
            datasets[name], part = rows, part | {"data": {"name": name}}
        return {key: described(value) for key, value in part.items()}

    values = [{"name": name, "value": value} for name, value in params.items()]
    return described(chart) | {"params": values, "datasets": datasets}
