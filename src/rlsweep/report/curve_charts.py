"""Which learning curves a figure shows."""

import altair as alt
import numpy as np

from rlsweep.analysis.curves import Band
from rlsweep.analysis.effects import value_order
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.selection import labels
from rlsweep.analysis.traces import Axis, Source
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.analysis.wording import setting
from rlsweep.report.canvas import (
    FULL_WIDTH,
    PALETTE,
    Figure,
    Subject,
    number_axis,
)
from rlsweep.report.curve_panel import panel
from rlsweep.report.tables import flag_key, variant_marks

MOST_GREY = 200
Y_TITLES = {"training": "Training return", "evaluation": "Evaluation return (greedy)"}
Series = dict[str, list[VariantResults]]


def curves(subject: Subject) -> list[Figure]:
    return [f for r in subject.table.rankings if (f := _figure(subject, r, "training"))]


def evaluation(subject: Subject) -> list[Figure]:
    return [f for r in subject.table.rankings if (f := _figure(subject, r, "evaluation"))]


def _series(subject: Subject, ranking: Ranking) -> Series:
    """What gets a curve, by its label: best first, or in the order of the ``by`` setting."""
    timed, key = "wall_time_s" in subject.axes, subject.by
    results = [entry.result for entry in ranking.entries]
    if key is not None:
        results = [result for result in results if key in labels(result)]
        results.sort(key=lambda result: value_order(labels(result)[key]))
        name = key.removeprefix("params.")
        series = grouped(results, lambda result: f"{name}={setting(labels(result)[key])}")
    else:
        if not timed:
            results = subject.best_first(ranking)
        elif len(results) > len(PALETTE):
            # With too few colours to go round, none is spent on a copy.
            results.sort(key=lambda result: result.same_as is not None)
        series = {result.name: [result] for result in results[:MOST_GREY]}

    def label(name: str, pool: list[VariantResults]) -> str:
        name += "" if all(result.finished for result in pool) else " (unfinished)"
        return name + (max(map(variant_marks, pool), key=len) if timed else "")

    return {label(name, pool): pool for name, pool in series.items()}


def _bands(subject: Subject, series: Series, source: Source, axis: Axis) -> dict[str, Band]:
    """Bit-identical variants would hide each other, so only against time is each drawn."""
    found = {
        label: subject.curves.band(pool, source, axis)
        for label, pool in series.items()
        if axis == "wall_time_s" or subject.by or not pool[0].same_as
    }
    return {label: band for label, band in found.items() if band and len(band.x) > 1}


def _y_range(bands: list[Band], results: list[VariantResults]) -> tuple[list[float], float | None]:
    """The seeds set the range, as a band from few of them can be far wider than any return.

    The target is drawn if all variants share it and it is near enough not to flatten the curves.
    """
    heights = np.concatenate([curve.y for band in bands for curve in band.seeds])
    low, high = float(np.nanmin(heights)), float(np.nanmax(heights))
    target, *others = {result.variant.target_return for result in results}
    if target is None or others or not 2 * low - high <= target <= 2 * high - low:
        target = None
    else:
        low, high = min(low, target), max(high, target)
    margin = (high - low) * 0.04 or 1
    return [low - margin, high + margin], target


def _figure(subject: Subject, ranking: Ranking, source: Source) -> Figure | None:
    series = _series(subject, ranking)
    results = [result for pool in series.values() for result in pool]
    bands = {axis: b for axis in subject.axes if (b := _bands(subject, series, source, axis))}
    names = [label for label in series if any(label in found for found in bands.values())]
    if not names:
        return None
    coloured = names[: len(PALETTE)]
    domain, target = _y_range(
        [band for found in bands.values() for band in found.values()], results
    )
    scale = alt.Scale(domain=domain, nice=False, zero=False)
    pick = alt.selection_point(subject.unique_name("pick"), fields=["series"], bind="legend")
    width, height = (560, 320) if len(bands) == 1 else (FULL_WIDTH // len(bands), 270)
    panels = []
    for index, (axis, found) in enumerate(bands.items()):
        y = alt.Y("y:Q", scale=scale, title=None if index else Y_TITLES[source], axis=number_axis())
        drawn = panel(found, coloured, axis, y, target, pick, owns_pick=index == 0)
        panels.append(drawn.properties(width=width, height=height))
    note = "Mean and 95% band over seeds; thin lines are single seeds."
    note += " The dashed line is the target." * (target is not None)
    note += f" The first {len(coloured)} are in colour." * (len(names) > len(coloured))
    if "wall_time_s" in bands:
        shared = not subject.by and any(result.same_as for result in results)
        note += "\nBit-identical variants share one curve, except against time." * shared
        note += f"\n{flag_key(results)}"
    return Figure(subject.scope(ranking), alt.hconcat(*panels, spacing=24), note.strip())
