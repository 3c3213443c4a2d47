"""Any of the report's figures for a PNG, SVG or PDF file or a notebook."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, cast

import vl_convert

from rlsweep.analysis.across_envs import across_envs
from rlsweep.analysis.curves import BandKind
from rlsweep.analysis.selection import resolve_key
from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import AXES, Axis, Source
from rlsweep.errors import InputError
from rlsweep.report import (
    aggregate_charts,
    curve_charts,
    game_charts,
    overlay_charts,
    panel_charts,
    saving,
    scaling_charts,
    score_charts,
    search_charts,
)
from rlsweep.report.canvas import FONT_SIZE, Figure, Spec, Subject, config, side_by_side, standalone
from rlsweep.report.plot_options import (
    PlotOptions,
    one_of,
    parse_labels,
    parse_size,
    parse_smoothing,
    within,
)
from rlsweep.results.folder import Folder
from rlsweep.results.frames import StoredSweep
from rlsweep.spelling import closest

_WORKERS = "finished trials at two worker counts"
_ENVS = "two choices of settings, each run on several envs"
_SEARCH = "a search with scored candidates"
_GAME = "an evaluated trial of a competitive game"
FIGURES: dict[str, tuple[Callable[[Subject], list[Figure]], str]] = {
    "curves": (overlay_charts.curves, "a trial with training episodes"),
    "evaluation": (overlay_charts.evaluation, "a trial with periodic evaluation"),
    "seeds": (panel_charts.seeds, "a trial with training episodes"),
    "ranking": (score_charts.ranking, "a finished trial"),
    "rating": (overlay_charts.rating, _GAME),
    "cross-table": (game_charts.cross_tables, f"{_GAME}, with two variants or a baseline"),
    "sides": (game_charts.sides, _GAME),
    "speedup": (scaling_charts.speedup, _WORKERS),
    "time-split": (scaling_charts.time_split, _WORKERS),
    "effects": (score_charts.effects, "a swept setting that changes what is learned"),
    "heatmap": (score_charts.heatmap, "two swept settings that change what is learned"),
    "outcomes": (
        panel_charts.outcomes,
        "an env that reports is_success or outcome, and is no competitive game",
    ),
    "across-envs": (aggregate_charts.aggregates, _ENVS),
    "profile": (aggregate_charts.profiles, _ENVS),
    "improvement": (aggregate_charts.improvements, _ENVS),
    "search-progress": (search_charts.progress, _SEARCH),
    "search-settings": (search_charts.settings, _SEARCH),
    "importance": (search_charts.importance, "a search with enough finished candidates"),
}
"""Each figure's name, with what draws it and what it needs."""
_CURVES = ("curves", "evaluation", "rating")
_ACROSS = ("across-envs", "profile", "improvement")
_GAMES = ("cross-table", "sides")
TAKEN_BY = {
    "columns": (*_CURVES, "across-envs"),
    "x": (*_CURVES, "seeds"),
    "y": ("curves", "evaluation", "seeds"),
    **dict.fromkeys(["by", "panels", "band", "no_seeds"], _CURVES),
    "smoothing": ("curves", "seeds"),
    "label": (*_CURVES, "seeds", "ranking", "time-split", "outcomes", *_ACROSS, *_GAMES),
}
"""The options that only some figures have."""
PAPER_DPI = 300
PAPER_FONT_SIZE = 8


@dataclass(frozen=True, repr=False)
class Plot:
    """A figure. A notebook shows it as a picture, which needs no network and no extension."""

    spec: Spec
    """Its Vega-Lite description, data included."""
    caption: str
    """What a caption would have to say."""
    name: str
    """For its file, without an ending. It tells the figure from the sweep's others."""
    on_paper: bool = False

    def __repr__(self) -> str:
        return "<Plot: .save(path) writes it as .png, .svg or .pdf>"

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it as PNG, SVG or PDF, by the name's ending."""
        output = Path(path).expanduser()
        kind = output.suffix.lower()
        if kind not in (".png", ".svg", ".pdf"):
            cause = "a figure cannot be saved as this type of file."
            raise InputError(str(output), cause, "End the name in .png, .svg or .pdf.")
        Folder(output.parent).write(output.name, _converted(self.spec, kind, self.on_paper))
        return output

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        png = _converted(self.spec, ".png", on_paper=False)
        # It has two pixels to each of the screen's. A PNG's width is in its header.
        return png, {"width": int.from_bytes(png[16:20], "big") // 2}


def plot(stored: StoredSweep, name: str, given: Mapping[str, Any]) -> Plot:
    """The figure of this name. ``given`` has any of the ``PlotOptions``."""
    known = [option.name for option in fields(PlotOptions)]
    if unknown := [option for option in given if option not in known]:
        raise InputError("plot()", f"it has no option {unknown[0]}.", closest(unknown[0], known))
    options = PlotOptions(**given)
    draw, needs = FIGURES[one_of("--figure", name, list(FIGURES))]
    for option, takers in TAKEN_BY.items():
        value = getattr(options, option)
        if value is not None and value is not False and name not in takers:
            flag, remedy = f"--{option.replace('_', '-')}", f"These have: {', '.join(takers)}."
            raise InputError(flag, f"the {name} figure has no such choice.", remedy)
    size, on_paper = (None, False) if options.size is None else parse_size(options.size)
    font_size = within("--font-size", options.font_size, 4, 48)
    font_size = font_size or (PAPER_FONT_SIZE if on_paper else FONT_SIZE)
    subject = replace(_subject(stored, name, options), size=size, font_size=font_size)
    figures = draw(subject)
    if not figures:
        cause = f"there is nothing to draw: the {name} figure needs {needs}."
        raise InputError(stored.store.folder.location, cause, "The report draws all there is.")
    caption = " ".join(dict.fromkeys(figure.note for figure in figures))
    scope = figures[0].scope if len(figures) == 1 else ""
    heading, captioned = options.title, options.captioned
    if heading is None and captioned and size is None:
        heading = saving.heading(
            stored.sweep.name, name.replace("-", " "), scope * _is_one_chart(figures)
        )
    document = _document(figures, subject, replace(options, title=heading), caption * captioned)
    axes = subject.axes if options.x else ()
    chosen = (options.y, *axes, options.by, options.panels, options.rank_by)
    return Plot(document, caption, saving.file_name(stored.sweep.name, name, *chosen), on_paper)


def _is_one_chart(figures: list[Figure]) -> bool:
    panels = [panel for figure in figures for panel in figure.panels]
    return len(panels) == 1 and "facet" not in panels[0]


def _subject(stored: StoredSweep, name: str, options: PlotOptions) -> Subject:
    table = Table.of(stored, options.rank_by)
    subject = Subject(table, seeds=not options.no_seeds)
    if options.x:
        asked = options.x if isinstance(options.x, list | tuple) else [str(options.x)]
        axes = dict.fromkeys(cast(Axis, one_of("--x", axis, AXES)) for axis in asked)
        subject = replace(subject, axes=tuple(axes))
    if options.smoothing is not None:
        subject = replace(subject, smoothing=parse_smoothing(str(options.smoothing)))
    if options.band:
        band = one_of("--band", options.band, list(curve_charts.BANDS))
        subject = replace(subject, band=cast(BandKind, band))
    source: Source = "evaluation" if name == "evaluation" else "training"
    source, y = subject.curves.resolve(table.results, source, str(options.y or subject.y), "--y")
    subject = replace(subject, source=source, y=y)
    if columns := within("--columns", options.columns, 1, 20):
        subject = replace(subject, columns=int(columns))
    if options.by:
        subject = replace(subject, by=resolve_key(options.by, table.results, "--by"))
    if options.panels:
        subject = replace(subject, panels=resolve_key(options.panels, table.results, "--panels"))
    names = [result.name for result in table.results]
    if name in ("ranking", *_GAMES):
        names = list(dict.fromkeys(entry.result.name for entry in table.standings))
    elif name in _CURVES:
        names = overlay_charts.curve_names(subject, source)
    elif name in _ACROSS:
        names = [overall.name for overall in across_envs(table)]
    return replace(subject, labels=parse_labels(options.label or [], names))


def _document(figures: list[Figure], subject: Subject, options: PlotOptions, caption: str) -> Spec:
    """A size is that of the whole figure if it has one panel, and otherwise that of each panel."""
    panels = [panel for figure in figures for panel in figure.panels]
    for panel in panels:
        for channel, label in (("x", options.x_label), ("y", options.y_label)):
            for axis in _axes(panel, channel) if label is not None else []:
                axis["title"] = label
        if subject.size and "facet" not in panel:
            panel["width"], panel["height"] = subject.size
    for figure in figures:
        _share_titles(figure)
    heading = options.title
    if _is_one_chart(figures):
        document = panels[0]
        heading = heading or figures[0].scope
        if subject.size:
            document["autosize"] = {"type": "fit", "contains": "padding"}
    else:
        parts = [side_by_side(f) | ({"title": f.scope} if f.scope else {}) for f in figures]
        legends = dict.fromkeys(["color", "strokeDash"], "independent")
        document = {"vconcat": parts, "spacing": 30, "resolve": {"scale": legends}}
    width = subject.size[0] if subject.size else saving.CAPTION_WIDTH
    if title := saving.title(heading or "", caption, width, subject.font_size):
        # A chart's own title, such as a heatmap's, says what its numbers are.
        if "title" in document and not subject.size:
            document = {"vconcat": [document]}
        elif "title" in document and not options.title:
            title["text"] = [document["title"]["text"], *_lines(title["text"])]
        document["title"] = title
    params = {name: value for figure in figures for name, value in figure.params.items()}
    return standalone(document, params) | {"config": config(subject.font_size)}


def _lines(text: str | list[str]) -> list[str]:
    return [text] if isinstance(text, str) else text


def _axes(panel: Spec, channel: str) -> list[Spec]:
    """The encodings that give this axis its title."""
    own = panel.get("encoding", {}).get(channel, {})
    parts = [*panel.get("layer", []), *([panel["spec"]] if "spec" in panel else [])]
    return [own] * ("title" in own) + [axis for part in parts for axis in _axes(part, channel)]


def _share_titles(figure: Figure) -> None:
    """Only the left panels name the y axis and its rows, and only the lowest an x axis."""
    if not (columns := figure.columns):
        return
    for n, panel in enumerate(figure.panels):
        for y in _axes(panel, "y") if n % columns else []:
            y["title"], y["axis"] = None, y["axis"] | {"labels": y.get("type") == "quantitative"}
        if below := figure.panels[n + columns : n + columns + 1]:
            title = _axes(below[0], "x")[0]["title"]
            for x in _axes(panel, "x"):
                x["title"] = None if x["title"] == title else x["title"]


def _converted(document: Spec, kind: str, on_paper: bool) -> bytes:
    if kind == ".pdf":
        return vl_convert.vegalite_to_pdf(document)
    if kind == ".png" and on_paper:
        # Its size is rounded down, and would come out a pixel short.
        return vl_convert.vegalite_to_png(document, scale=1.00001, ppi=PAPER_DPI)
    if kind == ".png":
        return vl_convert.vegalite_to_png(document, scale=2)
    svg = vl_convert.vegalite_to_svg(document)
    # SVG's own unit is 1/96 of an inch.
    sides = r'width="([\d.]+)" height="([\d.]+)"'
    return (
        re.sub(sides, r'width="\1pt" height="\2pt"', svg, count=1) if on_paper else svg
    ).encode()
