"""Which learning curves a figure shows."""

from dataclasses import replace

import altair as alt
import numpy as np

from rlsweep.analysis.curves import Band
from rlsweep.analysis.effects import value_order
from rlsweep.analysis.selection import labels
from rlsweep.analysis.traces import RETURN, Axis, Source, of_episodes
from rlsweep.analysis.variants import VariantResults, distinct, grouped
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
from rlsweep.results.trends import HEALTH

MOST_GREY = 200
MOST_METRICS = 6
TITLES = {RETURN: "return", "episode_length": "episode length", "success_rate": "success rate"}
REWARD_SCALED = (RETURN, "q_mean", "td_loss", "value_loss", "policy_loss")
Series = dict[str, list[VariantResults]]


def curves(subject: Subject) -> list[Figure]:
    return _figures(subject, "training", subject.y, subject.axes)


def evaluation(subject: Subject) -> list[Figure]:
    return _figures(subject, "evaluation", subject.y, subject.axes)


def metrics(subject: Subject) -> list[Figure]:
    """Success and the user's own figures."""
    known = subject.curves.columns()
    wanted = [y for y in known if y == "success_rate" or y.startswith("info.")][:MOST_METRICS]
    return [f for y in wanted for f in _figures(subject, "training", y, ("env_steps",), small=True)]


def health(subject: Subject) -> list[Figure]:
    wanted = [y for y in subject.curves.columns() if y in HEALTH]
    return [f for y in wanted for f in _figures(subject, "training", y, ("env_steps",), small=True)]


def _figures(
    subject: Subject, source: Source, y: str, axes: tuple[Axis, ...], small: bool = False
) -> list[Figure]:
    """A figure for each env within which ``y`` compares. Different rewards never share one."""
    like = "train_return" if source == "training" else "final_return"
    like = like if y in REWARD_SCALED else "success_rate"
    ranked = [entry.result for ranking in subject.table.rankings for entry in ranking.entries]
    scopes = grouped(ranked, lambda result: result.scope(like))
    return [
        replace(figure, scope=scope if len(scopes) > 1 else "")
        for scope, results in scopes.items()
        if (
            figure := _figure(
                subject, _series(subject, results, axes, small), source, y, axes, small
            )
        )
    ]


def _series(
    subject: Subject, results: list[VariantResults], axes: tuple[Axis, ...], small: bool
) -> Series:
    """What gets a curve, by its label: best first, or in the order of the ``by`` setting."""
    timed, key = "wall_time_s" in axes, subject.by
    if key is not None:
        results = [result for result in results if key in labels(result)]
        results.sort(key=lambda result: value_order(labels(result)[key]))
        name = key.removeprefix("params.")
        series = grouped(results, lambda result: f"{name}={setting(labels(result)[key])}")
    else:
        if not timed:
            results = distinct(results)
        elif len(results) > len(PALETTE):
            # With too few colours to go round, none is spent on a copy.
            results.sort(key=lambda result: result.same_as is not None)
        series = {
            result.name: [result] for result in results[: len(PALETTE) if small else MOST_GREY]
        }

    def label(name: str, pool: list[VariantResults]) -> str:
        name += "" if all(result.finished for result in pool) else " (unfinished)"
        return name + (max(map(variant_marks, pool), key=len) if timed else "")

    return {label(name, pool): pool for name, pool in series.items()}


def _bands(subject: Subject, series: Series, source: Source, axis: Axis, y: str) -> dict[str, Band]:
    """Bit-identical variants would hide each other, so only against time is each drawn."""
    found = {
        label: subject.curves.band(pool, source, axis, y)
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
    target, *others = {result.variant.target_return for result in results} or {None}
    if target is None or others or not 2 * low - high <= target <= 2 * high - low:
        target = None
    else:
        low, high = min(low, target), max(high, target)
    margin = (high - low) * 0.04 or 1
    return [low - margin, high + margin], target


def _figure(
    subject: Subject,
    series: Series,
    source: Source,
    column: str,
    axes: tuple[Axis, ...],
    small: bool,
) -> Figure | None:
    results = [result for pool in series.values() for result in pool]
    bands = {axis: b for axis in axes if (b := _bands(subject, series, source, axis, column))}
    names = [label for label in series if any(label in found for found in bands.values())]
    if not names:
        return None
    coloured = names[: len(PALETTE)]
    # The target is one of training returns.
    targeted = column == RETURN and (
        source == "training" or all(s.scored_as_trained for s in results)
    )
    drawn_bands = [band for found in bands.values() for band in found.values()]
    domain, target = _y_range(drawn_bands, results if targeted else [])
    title = (
        f"{source.title()} {TITLES.get(column, column).lower()}" if of_episodes(column) else column
    )
    title = f"{column} in {source}" if column.startswith(("info.", "outcome.")) else title
    title += " (greedy)" * (source == "evaluation" and all(s.variant.greedy for s in results))
    scale = alt.Scale(domain=domain, nice=False, zero=False)
    pick = alt.selection_point(subject.unique_name("pick"), fields=["series"], bind="legend")
    width, height = (560, 320) if len(bands) == 1 else (FULL_WIDTH // len(bands), 270)
    width, height = (420, 170) if small else (width, height)
    panels = []
    for index, (axis, found) in enumerate(bands.items()):
        y = alt.Y("y:Q", scale=scale, title=None if index else title, axis=number_axis())
        drawn = panel(found, coloured, axis, y, target, pick, owns_pick=index == 0)
        panels.append(drawn.properties(width=width, height=height))
    note = "Mean and 95% band over seeds; thin lines are single seeds."
    note += " The dashed line is the target." * (target is not None)
    note += f" The first {len(coloured)} are in colour." * (len(names) > len(coloured))
    if "wall_time_s" in bands:
        shared = not subject.by and any(result.same_as for result in results)
        note += "\nBit-identical variants share one curve, except against time." * shared
        note += f"\n{flag_key(results)}"
    return Figure("", alt.hconcat(*panels, spacing=24), note.strip())
