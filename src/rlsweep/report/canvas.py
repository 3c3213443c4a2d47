"""What all figures share: their subject, their colours and their finish.

Users' names enter a chart only as data, titles or scale domains, never as fields or expressions.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import altair as alt
import numpy as np
from altair.utils.schemapi import debug_mode

from rlsweep.analysis.curves import SMOOTHING, BandKind, Curves
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.scaling.families import Family, families
from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import RETURN, Axis
from rlsweep.analysis.variants import Row, VariantResults, distinct

# Hues that stay apart under the common kinds of colour blindness.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#7a5230"]
GREY, INK = "#b4b9c0", "#1f2328"
SOFT = "#59636e"
FONT_SIZE = 12
PICKS = "picks"
"""The dataset in which the page lists the picked variants and their colours."""


@dataclass(frozen=True)
class Figure:
    scope: str
    """The env or family that it shows, where there are several."""
    panels: list[Any]
    """Its charts. A saved figure has them side by side, and the page as its width allows."""
    note: str = ""
    """What must be known to read it."""


@dataclass(frozen=True)
class Subject:
    """The results to draw, and the choices that `plot` offers."""

    table: Table
    axes: tuple[Axis, ...] = ("env_steps",)
    by: str | None = None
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
    def families(self) -> list[Family]:
        return families(self.table.results)

    def scope(self, ranking: Ranking) -> str:
        return ranking.env if len(self.table.rankings) > 1 else ""

    def best_first(self, ranking: Ranking) -> list[VariantResults]:
        """One of each set of bit-identical variants."""
        return distinct([entry.result for entry in ranking.entries])

    def label(self, name: str) -> str:
        return self.labels.get(name, name)


def unchecked() -> Any:
    """Turns off Altair's check of each part as it is built, which takes seconds a page."""
    return debug_mode(False)


def chart(rows: list[Row]) -> Any:
    return alt.Chart(alt.InlineData(values=rows))


def picked(rows: list[Row]) -> Any:
    """Those of the rows whose ``variant`` the reader has picked, each with its ``colour``."""
    picks = alt.LookupData(alt.NamedData(PICKS), "variant", ["colour"])
    return chart(rows).transform_lookup("variant", picks).transform_filter("datum.colour")


def compact(values: np.ndarray, digits: int = 5) -> list[float | None]:
    """To so many significant digits, and as short as JSON can write them."""
    rounded = (float(f"{value:.{digits}g}") for value in values.tolist())
    return [
        None if not math.isfinite(v) else int(v) if v.is_integer() and abs(v) < 1e15 else v
        for v in rounded
    ]


NUMBER_LABEL = (
    "abs(datum.value) >= 1e12 || (datum.value && abs(datum.value) < 1e-4)"
    " ? format(datum.value, '~e') : format(datum.value, abs(datum.value) >= 1e3 ? '~s' : '~r')"
)
"""Thousands as 2k, and only extremes with an exponent."""


def number_axis(share: bool = False, **options: Any) -> Any:
    labels = {"format": "~%"} if share else {"labelExpr": NUMBER_LABEL}
    return alt.Axis(**{"tickCount": 5, **labels, **options})


def config(font_size: float = FONT_SIZE) -> dict[str, Any]:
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


def specification(figure: Figure) -> dict[str, Any]:
    """Its panels as Vega-Lite. Only the tests check that against the schema, which is slow."""
    document = alt.concat(*figure.panels, columns=3, spacing=24).to_dict(validate=False)
    return {key: part for key, part in document.items() if key not in ("$schema", "config")}
