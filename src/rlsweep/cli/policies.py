"""``rlsweep evaluate``, ``export`` and ``play``."""

import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlsweep.cli.options import Formatted, Verbose
from rlsweep.cli.reading import Folder, Where
from rlsweep.errors import InputError
from rlsweep.text.formats import Format, Output, printable, say

if TYPE_CHECKING:
    from rlsweep.sweep.rescoring import Rescoring


class Checkpoint(StrEnum):
    best = "best"
    last = "last"


Trial = Annotated[
    str | None,
    typer.Option(metavar="ID", help="From `table --trials`. Default: the top-scoring trial."),
]
Which = Annotated[
    Checkpoint,
    typer.Option(
        case_sensitive=False,
        help="The last policy, which `table` scores, or an earlier one if it proved better.",
    ),
]
Sample = Annotated[
    bool, typer.Option("--sample", help="Sample actions, instead of taking the top one.")
]


def evaluate(
    folder: Folder,
    trial: Trial = None,
    checkpoint: Which = Checkpoint.best,
    episodes: Annotated[int, typer.Option(min=1, metavar="N", help="Episodes to run.")] = 30,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31, metavar="N", help="Change it for other episodes.")
    ] = 0,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record episodes as .gif or .mp4.")
    ] = None,
    video_episodes: Annotated[
        int, typer.Option(min=1, metavar="N", help="Episodes to record.")
    ] = 3,
    sets: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change env_config.NAME, wrappers or max_episode_steps.",
        ),
    ] = None,
    sample: Sample = False,
    every_trial: Annotated[
        bool, typer.Option("--all", help="Score every finished trial, and rank the variants.")
    ] = False,
    format: Formatted = Format.text,
    verbose: Verbose = False,
) -> None:
    """Score a saved policy on new episodes."""
    from rlsweep.results.store import Store
    from rlsweep.sweep.evaluate import evaluate_trial, record_video
    from rlsweep.sweep.rescoring import Rescoring

    scoring = Rescoring(Store(folder), sets or [], sample, episodes, seed)
    if every_trial:
        if trial or video:
            cause = "these take one trial, so they cannot be combined with --all."
            raise InputError("--trial and --video", cause, "Use one or the other.")
        return _evaluate_all(scoring, checkpoint.value, Output(format, verbose=verbose))
    with redirect_stdout(sys.stderr):
        if video:
            frames = record_video(scoring, trial, checkpoint.value, video, video_episodes)
            print(printable(f"Wrote {frames:,} frames to {video}."))
        rows, notes = evaluate_trial(scoring, trial, checkpoint.value)
    to = Output(format)
    to.rows(rows if to.for_programs else list(map(_readable, rows)))
    for note in notes:
        say(note)


def _evaluate_all(scoring: "Rescoring", checkpoint: str, to: Output) -> None:
    from rlsweep.analysis.table import Table
    from rlsweep.sweep.evaluate import evaluate_all
    from rlsweep.text.summaries import show_variants

    with redirect_stdout(sys.stderr):
        stored, notes = evaluate_all(scoring, checkpoint)
    for note in notes:
        say(note)
    show_variants(Table.of(stored, stored.ranked_by), to, [], policy=checkpoint)


def export(
    folder: Folder,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="An .onnx or .zip file.")
    ],
    trial: Trial = None,
    checkpoint: Which = Checkpoint.best,
    agent: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="An agent or a role, where each role has a policy."),
    ] = None,
) -> None:
    """Save a policy as one file: an ONNX model, or a .zip for rlsweep.load_policy."""
    from rlsweep.results.store import Store
    from rlsweep.sweep.stored_policies import export_policy

    for line in export_policy(Store(folder), trial, checkpoint.value, output, agent):
        say(line)
    print(output)


def play(
    folder: Folder,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Your seat. Default: each in turn.")
    ] = None,
    trial: Trial = None,
    where: Where = None,
    checkpoint: Which = Checkpoint.best,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=2**31, metavar="N", help="Repeat the same random draws."),
    ] = None,
    sample: Sample = False,
    no_render: Annotated[
        bool, typer.Option("--no-render", help="Show only your own observation.")
    ] = False,
) -> None:
    """Play a game against its trained policy, in the terminal."""
    from rlsweep import api

    if where and trial:
        raise InputError("--trial and --where", "each chooses a trial.", "Use one or the other.")
    if where:
        from rlsweep.analysis.ranking import top_trial
        from rlsweep.analysis.selection import select
        from rlsweep.results.versions import open_sweeps

        trial = top_trial(select(open_sweeps([folder], False), where))
    api.play_trial(folder, trial, checkpoint.value, agent, seed, sample, not no_render)


def _readable(row: dict[str, Any]) -> dict[str, Any]:
    from rlsweep.analysis.wording import number, percent

    def cell(key: str, value: Any) -> Any:
        if key.partition(".")[0].endswith("_rate") or key.startswith("outcome."):
            return percent(value)
        return number(value) if isinstance(value, float) else value

    def heading(key: str) -> str:
        kind, dot, name = key.replace("win_rate.", "won_as.").partition(".")
        return kind.replace("_", " ") + (" " if kind == "won_as" else dot) + name

    return {heading(k): cell(k, v) for k, v in row.items() if v is not None}
