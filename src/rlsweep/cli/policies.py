"""``rlsweep evaluate`` and ``rlsweep export``."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlsweep.cli.formats import Format, print_rows, printable, say
from rlsweep.cli.options import Formatted
from rlsweep.cli.reading import Folder
from rlsweep.errors import InputError
from rlsweep.redaction import masked_text

if TYPE_CHECKING:
    from rlsweep.sweep.rescoring import Rescoring

_CHOSEN = (
    "was chosen on this evaluation env, so its data is not held out, and it may score too high."
)
_USE_LAST = "`--checkpoint last` gives a policy that it did not choose."
_ONE_EPISODE = "so they count as one. Randomise the env's reset, or try --sample."


class Checkpoint(StrEnum):
    best = "best"
    last = "last"


_WHICH = {
    Checkpoint.best: "It is the last one, which the table scores, unless an earlier one proved "
    "better on new episodes.",
    Checkpoint.last: "It is the one that training ended with, which the table scores.",
}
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
    sample: Annotated[
        bool,
        typer.Option("--sample", help="Sample actions as in training, instead of the top one."),
    ] = False,
    every_trial: Annotated[
        bool, typer.Option("--all", help="Score every finished trial, and rank the variants.")
    ] = False,
    format: Formatted = Format.text,
) -> None:
    """Score a saved policy on new episodes."""
    from rlsweep import api
    from rlsweep.evaluation.video import check_video_path, film
    from rlsweep.results.store import Store
    from rlsweep.sweep.rescoring import Rescoring, are_identical

    store = Store(folder)
    scoring = Rescoring(store, sets or [], sample, episodes, seed)
    if every_trial:
        if trial or video:
            cause = "these take one trial, so they cannot be combined with --all."
            raise InputError("--trial and --video", cause, "Use one or the other.")
        return _evaluate_all(scoring, checkpoint.value, format)
    if video:
        check_video_path(video)
    is_top = trial is None and len(store.sweep().trials) > 1
    trial, as_stored = api.stored_policy(store, trial, checkpoint.value)
    [stored] = (found for found in store.sweep().all_trials() if found.id == trial)
    variant, policy = stored.variant, scoring.policy(stored, checkpoint.value)
    with redirect_stdout(sys.stderr):
        if video:
            first = range(min(video_episodes, episodes))
            with scoring.opened(stored, "rgb_array") as filmed, _writing(video):
                frames = film(policy, filmed, first, video, sample=not policy.greedy)
            print(printable(f"Wrote {frames:,} frames to {video}."))
        rows = scoring.play(stored, policy)
    summary = store.manifest(trial).summary
    recorded = summary.best_return if checkpoint == Checkpoint.best else summary.final_return
    if sets or (sample and variant.greedy and as_stored.greedy):
        recorded = None  # It is a score of another kind.
    row: dict[str, Any] = {
        "trial": trial,
        "variant": masked_text(variant.name),
        "seed": stored.seed,
    }
    row |= {"checkpoint": checkpoint.value} | _figures(
        rows, recorded, scoring.env(variant).record_info
    )
    print_rows([row if format in (Format.csv, Format.json) else _readable(row)], format)
    how = "greedy actions (no exploration)" if policy.greedy else "sampled actions"
    where = variant.scoring_env.removesuffix(" (sampled)")
    where += f", changed by {', '.join(sets)}" if sets else ""
    say(f"This is the {checkpoint.value} policy, with {how}, on {where}. {_WHICH[checkpoint]}")
    if scoring.chose(stored, checkpoint.value):
        say(f"This policy {_CHOSEN} {_USE_LAST}")
    elif is_top and scoring.is_held_out(variant):
        say(f"This trial {_CHOSEN} `--all` scores every trial.")
    if are_identical(rows):
        say(f"All {episodes} episodes are identical, {_ONE_EPISODE}")


def _evaluate_all(scoring: "Rescoring", checkpoint: str, format: Format) -> None:
    from rlsweep.analysis.table import Table
    from rlsweep.cli.summaries import show_variants
    from rlsweep.sweep.rescoring import are_identical

    with redirect_stdout(sys.stderr):
        stored, played = scoring.play_all(checkpoint)
    how = "".join([", sampling" * scoring.sample, *(f", {flag}" for flag in scoring.sets)])
    say(
        f"The final scores below are of each trial's {checkpoint} policy, on "
        f"{scoring.episodes} episodes{how}. The folder is not changed."
    )
    show_variants(Table.of(stored, "final_return"), format, [], policy=checkpoint)
    trials = (trial for trial in scoring.store.sweep().all_trials() if trial.id in played)
    if chosen := sum(scoring.chose(trial, checkpoint) for trial in trials):
        say(f"In {chosen} of {len(played)} trials the policy {_CHOSEN} {_USE_LAST}")
    if same := sum(map(are_identical, played.values())):
        say(f"In {same} of {len(played)} trials all episodes are identical, {_ONE_EPISODE}")


def export(
    folder: Folder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="An .onnx file.")],
    trial: Trial = None,
    checkpoint: Which = Checkpoint.best,
) -> None:
    """Save a policy as an ONNX model that maps the env's observations to its actions."""
    if output.suffix.lower() != ".onnx":
        raise InputError(str(output), "export writes ONNX.", "End the file's name in .onnx.")
    if find_spec("onnx") is None:
        raise InputError("export", "this needs onnx.", "Install it: pip install onnx")
    from rlsweep import api
    from rlsweep.networks.onnx_graph import signature, to_onnx
    from rlsweep.results.store import Store

    trial, policy = api.stored_policy(Store(folder), trial, checkpoint.value)
    with _writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(model := to_onnx(policy))
    say(f"The {checkpoint.value} policy of trial {trial}:")
    for line in signature(model):
        say(f"  {line}")
    if not policy.greedy:
        say("It samples its actions, as it did when it was scored.")
    say(_WHICH[checkpoint])
    print(output)


def _figures(
    rows: list[dict[str, Any]], recorded: float | None, record_info: tuple[str, ...]
) -> dict[str, Any]:
    import numpy as np

    from rlsweep.results.summary import score_figures

    returns, figures = (
        np.array([r["episode_return"] for r in rows]),
        score_figures(rows, record_info),
    )
    return {
        "episodes": len(rows),
        "mean_return": figures["final_return"],
        "std_return": float(returns.std(ddof=1)) if len(rows) > 1 else None,
        "min_return": float(returns.min()),
        "max_return": float(returns.max()),
        "recorded_return": recorded,
        "mean_length": float(np.mean([row["episode_length"] for row in rows])),
        "success_rate": figures.get("success_rate"),
        **{f"outcome.{name}": share for name, share in figures["outcomes"].items()},
        **{f"info.{key}": mean for key, mean in figures["final_info"].items()},
    }


def _readable(row: dict[str, Any]) -> dict[str, Any]:
    from rlsweep.analysis.wording import number, percent

    def cell(key: str, value: Any) -> Any:
        if key == "success_rate" or key.startswith("outcome."):
            return percent(value)
        return number(value) if isinstance(value, float) else value

    return {k.replace("_", " "): cell(k, v) for k, v in row.items() if v is not None}


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"this could not be written: {error.strerror or error}."
        raise InputError(str(path), cause, "Choose another place.") from error
