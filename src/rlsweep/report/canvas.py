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

from rlsweep.analysis.curves import Curves
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.scaling.families import Family, families
from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import AXES, RETURN, Axis
from rlsweep.analysis.variants import Row, VariantResults, distinct

# Hues that stay apart under the common kinds of colour blindness.
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#7a5230"]
GREY, INK = "#b4b9c0", "#1f2328"
FULL_WIDTH = 900
TITLES = {
    "env_steps": "Env steps",
    "wall_time_s": "Training time (s)",
    "gradient_steps": "Gradient steps",
    "final_return": "Final return (greedy)",
    "best_return": "Best policy's return (greedy)",
    "train_return": "Training return",
    "auc": "Mean height of the training curve",
    "success_rate": "Success rate",
    "steps_to_target": "Env steps to target",
    "time_to_target_s": "Time to target (s)",
    "gradient_steps_to_target": "Gradient steps to target",
    "steps_per_s": "Env steps a second",
    "train_time_s": "Training time (s)",
}
_TEXT = {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": 400, "titleColor": INK}
CONFIG = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "aria": False,
    "background": "white",
    "padding": 8,
    "view": {"stroke": None},
    "axis": {**_TEXT, "gridColor": "#eceef1", "domainColor": GREY, "tickColor": GREY},
    "axisBand": {"labelLimit": 340, "ticks": False, "domain": False, "labelPadding": 8},
    "legend": {**_TEXT, "orient": "top", "labelLimit": 340, "symbolStrokeWidth": 3},
    "header": {**_TEXT, "labelPadding": 4},
    "title": {"anchor": "start", "fontSize": 13, "color": INK, "subtitleColor": "#59636e"},
}


@dataclass(frozen=True)
class Figure:
    scope: str
    """The env or family that it shows, where there are several."""
    chart: Any
    note: str = ""
    """What must be known to read it; it is drawn with the chart."""

    def titled(self) -> Any:
        if not self.scope and not self.note:
            return self.chart
        lines = self.note.split("\n")
        title = alt.Title(self.scope, subtitle=lines)
        if not self.scope:
            title = alt.Title(
                lines, fontWeight=400, fontSize=11, color="#59636e", orient="bottom", offset=12
            )
        return alt.vconcat(self.chart).properties(title=title)


@dataclass(frozen=True)
class Subject:
    """The results to draw, and the choices that curves take."""

    table: Table
    axes: tuple[Axis, ...] = AXES
    by: str | None = None
    y: str = RETURN
    taken: list[str] = field(default_factory=list)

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

    def unique_name(self, stem: str) -> str:
        """Vega wants the selections of charts that are joined to be named apart."""
        self.taken.append(stem)
        return f"{stem}_{len(self.taken)}"


def unchecked() -> Any:
    """Turns off Altair's check of each part as it is built, which takes seconds a page."""
    return debug_mode(False)


def chart(rows: list[Row]) -> Any:
    return alt.Chart(alt.InlineData(values=rows))


def compact(values: np.ndarray) -> list[float | None]:
    """Values to a ten-thousandth of their range, which is finer than a figure shows."""
    finite = values[np.isfinite(values)]
    span = float(np.ptp(finite) or np.abs(finite).max()) if len(finite) else 0
    digits = 4 - math.floor(math.log10(span)) if span else 0
    return [round(value, digits) if math.isfinite(value) else None for value in values.tolist()]


def number_axis(**options: Any) -> Any:
    """Thousands as 2k, and small numbers as they are."""
    short = "abs(datum.value) >= 1e3 ? format(datum.value, '~s') : format(datum.value, ',~r')"
    return alt.Axis(labelExpr=short, **{"tickCount": 5, **options})


def specification(drawn: Any) -> dict[str, Any]:
    """The Vega-Lite document. The tests validate it against the schema, which is slow."""
    return dict(drawn.to_dict(validate=False)) | {"config": CONFIG}
