"""Any of the report's figures as a PNG, SVG or PDF file."""

import difflib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import altair as alt
import vl_convert

from rlsweep.analysis.curves import Curves
from rlsweep.analysis.selection import resolve_key
from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import AXES, RETURN, Axis, Source
from rlsweep.errors import InputError
from rlsweep.report import curve_charts, panel_charts, scaling_charts, score_charts, search_charts
from rlsweep.report.canvas import Figure, Subject, specification, unchecked
from rlsweep.results.folder import Folder
from rlsweep.results.frames import StoredSweep

_WORKERS = "finished trials at two worker counts"
_SEARCH = "a search with scored candidates"
FIGURES: dict[str, tuple[Callable[[Subject], list[Figure]], str]] = {
    "curves": (curve_charts.curves, "a trial with training episodes"),
    "evaluation": (curve_charts.evaluation, "a trial with periodic evaluation"),
    "seeds": (panel_charts.seeds, "a trial with training episodes"),
    "ranking": (score_charts.ranking, "a finished trial"),
    "speedup": (scaling_charts.speedup, _WORKERS),
    "time-split": (scaling_charts.time_split, _WORKERS),
    "effects": (score_charts.effects, "a swept setting that changes what is learned"),
    "heatmap": (score_charts.heatmap, "two swept settings that change what is learned"),
    "outcomes": (panel_charts.outcomes, "an env that reports is_success or outcome"),
    "across-envs": (score_charts.across_envs, "two choices of settings, each run on several envs"),
    "search-progress": (search_charts.progress, _SEARCH),
    "search-settings": (search_charts.settings, _SEARCH),
    "importance": (search_charts.importance, "a search with enough finished candidates"),
}
"""Each figure's name, with what draws it and what it needs."""
WRITERS: dict[str, Callable[[dict[str, Any]], bytes]] = {
    ".png": lambda spec: vl_convert.vegalite_to_png(spec, scale=2),
    ".svg": lambda spec: vl_convert.vegalite_to_svg(spec).encode(),
    ".pdf": vl_convert.vegalite_to_pdf,
}


@unchecked()
def save_figure(
    stored: StoredSweep,
    name: str,
    output: Path,
    *,
    axes: Sequence[str] = (),
    y: str | None = None,
    by: str | None = None,
    rank_by: str | None = None,
) -> None:
    write = WRITERS.get(output.suffix.lower())
    if write is None:
        cause = "a figure cannot be saved as this type of file."
        raise InputError(str(output), cause, "End the name in .png, .svg or .pdf.")
    draw, needs = FIGURES[_chosen("--figure", name, list(FIGURES))]
    if (axes or by or y) and name not in ("curves", "evaluation"):
        cause = f"the {name} figure has no such choice."
        raise InputError(
            "--x" if axes else "--by" if by else "--y", cause, "Use --figure curves or evaluation."
        )
    table = Table.of(stored, rank_by)
    chosen: list[Axis] = [AXES[AXES.index(_chosen("--x", axis, AXES))] for axis in axes]
    key = by and resolve_key(by, table.results, "--by")
    source: Source = "evaluation" if name == "evaluation" else "training"
    column = Curves(stored).resolve(y, source, "--y") if y else RETURN
    figures = draw(Subject(table, tuple(dict.fromkeys(chosen)) or ("env_steps",), key, column))
    if not figures:
        cause = f"there is nothing to draw: the {name} figure needs {needs}."
        raise InputError(
            stored.store.folder.location, cause, "`rlsweep report` draws all there is."
        )
    drawn = alt.vconcat(*(figure.titled() for figure in figures), spacing=36)
    data = write(specification(drawn.resolve_scale(color="independent")))
    Folder(output.parent).write(output.name, data)


def _chosen(flag: str, name: str, choices: Sequence[str]) -> str:
    if name in choices:
        return name
    close = difflib.get_close_matches(name, choices, 1)
    remedy = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."
    raise InputError(flag, f"{name} is not one of its choices.", remedy)
