"""The commands that read a results folder. Each imports what it needs, so ``--help`` is quick."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlsweep.cli.options import Verbose
from rlsweep.errors import InputError
from rlsweep.importing import uncollected
from rlsweep.text.formats import Format, Output, say

if TYPE_CHECKING:
    from rlsweep.results.frames import StoredSweep

Folder = Annotated[str, typer.Argument(metavar="DIR", help="A results folder or an s3:// URI.")]
Folders = Annotated[
    list[str],
    typer.Argument(metavar="DIR...", help="Results folders or s3:// URIs, from old to new."),
]
Earlier = Annotated[
    bool, typer.Option("--earlier", help="Include trials that are no longer in the file.")
]
FormatOption = Annotated[Format, typer.Option(help="csv and json have every column.")]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Keep matching trials. Repeat a key for alternatives."),
]
RankBy = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="The column to rank by, by default final_return. For lowest first: --rank-by=-COLUMN.",
    ),
]


def table(
    folders: Folders,
    trials: Annotated[bool, typer.Option("--trials", help="A row per trial.")] = False,
    effects: Annotated[
        bool, typer.Option("--effects", help="A row per value of each swept setting.")
    ] = False,
    across_envs: Annotated[
        bool, typer.Option("--across-envs", help="A row per choice of settings, over all envs.")
    ] = False,
    rank_by: RankBy = None,
    where: Where = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="A,B,...", help="Show just these columns.")
    ] = None,
    earlier: Earlier = False,
    format: FormatOption = Format.text,
    verbose: Verbose = False,
) -> None:
    """Rank the variants (choices of settings), and say which are significantly worse."""
    with uncollected():
        from rlsweep.analysis.table import Table
        from rlsweep.text import summaries

    views = {"--trials": trials, "--effects": effects, "--across-envs": across_envs}
    chosen = [flag for flag, wanted in views.items() if wanted]
    if len(chosen) > 1:
        raise InputError(" and ".join(chosen), "these are different tables.", "Give one of them.")
    ranked = Table.of(_open(folders, where, earlier), rank_by)
    names = [name.strip() for text in columns or [] for name in text.split(",") if name.strip()]
    to = Output(format, verbose=verbose)
    if trials:
        summaries.show_trials(ranked, to, names)
    elif effects:
        summaries.show_effects(ranked, to, names)
    elif across_envs:
        summaries.show_across_envs(ranked, to, names)
    else:
        summaries.show_variants(ranked, to, names)


def scaling(
    folder: Folder,
    forecast: Annotated[
        list[int] | None, typer.Option(metavar="WORKERS", help="A worker count to forecast.")
    ] = None,
    where: Where = None,
    format: FormatOption = Format.text,
) -> None:
    """Show what more workers bought and cost, and why."""
    with uncollected():
        from rlsweep.text.summaries import show_scaling

    show_scaling(_open([folder], where), Output(format), forecast or [])


def report(folders: Folders, rank_by: RankBy = None, earlier: Earlier = False) -> None:
    """Write DIR/report.html: the answer, learning curves and tables in one offline file.

    With several folders or --earlier it is comparison.html, in the last folder.
    """
    with uncollected():
        from rlsweep.report.page import write_report

        print(write_report(_open(folders, None, earlier), rank_by))


def plot(
    folders: Folders,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .png, .svg or .pdf file. By default a PNG here, named for the figure.",
        ),
    ] = None,
    figure: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="curves, evaluation, seeds, ranking, speedup, time-split, effects, heatmap, "
            "outcomes, across-envs, profile, improvement, search-progress, search-settings or "
            "importance.",
        ),
    ] = "curves",
    x: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AXIS",
            help="env_steps (the default), wall_time_s or gradient_steps. Repeat for panels.",
        ),
    ] = None,
    y: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="In place of return: success_rate, outcome.NAME, info.KEY, episode_length, or a "
            "column of iterations such as entropy.",
        ),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="KEY", help="A curve per value of this setting.")
    ] = None,
    panels: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="A panel per value of this setting. Each env has one."),
    ] = None,
    columns: Annotated[int | None, typer.Option(metavar="N", help="Panels in a row.")] = None,
    smoothing: Annotated[
        str | None,
        typer.Option(
            metavar="SHARE",
            help="How much of the run a point may average: 10% by default, 0 for none.",
        ),
    ] = None,
    band: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="The spread over seeds: ci (95% confidence interval), se (standard error), sd "
            "(standard deviation), range or none. By default ci, or range below 5 seeds.",
        ),
    ] = None,
    no_seeds: Annotated[
        bool, typer.Option("--no-seeds", help="Leave out the thin lines of single seeds.")
    ] = False,
    size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="Such as 600x400 (pixels), 3.3x2.4in or 8x6cm."),
    ] = None,
    font_size: Annotated[
        float | None,
        typer.Option(min=4, max=48, metavar="N", help="By default 12, or 8 for a size on paper."),
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="A title above it.")] = None,
    x_label: Annotated[str | None, typer.Option(metavar="TEXT", help="The x axis's label.")] = None,
    y_label: Annotated[str | None, typer.Option(metavar="TEXT", help="The y axis's label.")] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TEXT", help="Show a variant under another name. Repeatable."),
    ] = None,
    caption: Annotated[
        bool | None,
        typer.Option(
            help="Draw the caption in the figure, or print it. By default it is drawn, with a "
            "heading, unless there is a --size.",
            show_default=False,
        ),
    ] = None,
    rank_by: RankBy = None,
    where: Where = None,
    earlier: Earlier = False,
) -> None:
    """Save a figure as PNG, SVG or PDF, for a paper or a slide."""
    with uncollected():
        from rlsweep.report.plot import plot as draw
        from rlsweep.report.plot_options import PlotOptions

    options = PlotOptions(
        x=x,
        y=y,
        by=by,
        panels=panels,
        columns=columns,
        rank_by=rank_by,
        smoothing=smoothing,
        band=band,
        no_seeds=no_seeds,
        size=size,
        font_size=font_size,
        title=title,
        x_label=x_label,
        y_label=y_label,
        label=label,
        caption=caption,
    )
    drawn = draw(_open(folders, where, earlier), figure, vars(options))
    output = drawn.save(output or f"{drawn.name}.png")
    if not options.captioned:
        say(f"For its caption: {drawn.caption}")
    print(output)


def show_summary(stored: "StoredSweep", to: Output, report: str = "") -> str:
    """The table and its notes. Returns what to add to a ``report`` line that follows."""
    from rlsweep.analysis.table import Table
    from rlsweep.text import summaries

    return summaries.show_variants(Table.of(stored), to, [], report=report)


def _open(
    folders: list[str], where: list[str] | None = None, earlier: bool = False
) -> "StoredSweep":
    from rlsweep.analysis.masking import without_secrets
    from rlsweep.analysis.selection import select
    from rlsweep.results.versions import open_sweeps

    return select(without_secrets(open_sweeps(folders, earlier)), where or [])
