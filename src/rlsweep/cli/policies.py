"""``rlsweep evaluate`` and ``rlsweep export``."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stdout
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rlsweep.cli.formats import Format, print_rows, printable
from rlsweep.cli.options import Formatted
from rlsweep.cli.reading import Folder
from rlsweep.errors import InputError, TrialError

if TYPE_CHECKING:
    from rlsweep.results.records import SweepRecord, VariantRecord


class Checkpoint(StrEnum):
    best = "best"
    last = "last"


Trial = Annotated[str | None, typer.Option(metavar="ID", help="By default the top trial.")]
Which = Annotated[Checkpoint, typer.Option(case_sensitive=False, help="Which of its policies.")]


def evaluate(
    folder: Folder,
    trial: Trial = None,
    checkpoint: Which = Checkpoint.best,
    episodes: Annotated[int, typer.Option(min=1, metavar="N", help="How many to play.")] = 30,
    seed: Annotated[
        int, typer.Option(min=0, max=2**31, metavar="N", help="Another gives other episodes.")
    ] = 0,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Film the first episodes as .gif or .mp4.")
    ] = None,
    video_episodes: Annotated[int, typer.Option(min=1, metavar="N", help="How many to film.")] = 3,
    format: Formatted = Format.text,
) -> None:
    """Score a saved policy on fresh episodes. This runs the env's code as stored in DIR."""
    from rlsweep import api
    from rlsweep.envs.adapters.seeded import SeededEnv
    from rlsweep.envs.loading.resolved import ResolvedEnv
    from rlsweep.envs.seeds import Stream
    from rlsweep.evaluation.scoring import score
    from rlsweep.evaluation.video import check_video_path, film
    from rlsweep.results.store import Store

    if video:
        check_video_path(video)
    store = Store(folder)
    trial, policy = api.stored_policy(store, trial, checkpoint.value)
    sweep = store.sweep()
    variant, trial_seed = _variant_and_seed(sweep, trial)
    sources = store.sources(sweep, variant.env_key)
    resolved = ResolvedEnv.from_json(sweep.envs[variant.env_key].recipe, sources)
    timeout_s = variant.settings.get("recovery", {}).get("env_timeout")

    def opened(render_mode: str | None) -> "closing[SeededEnv]":
        try:
            return closing(
                SeededEnv(resolved, trial_seed, Stream.FRESH, seed, timeout_s, render_mode)
            )
        except TrialError as error:
            if not isinstance(missing := error.__context__, ModuleNotFoundError):
                raise
            cause = f"{resolved.facts.name} needs {missing.name}, which is not installed here."
            raise InputError(folder, cause, "Install it beside rlsweep.") from missing

    with redirect_stdout(sys.stderr):
        if video:
            with opened("rgb_array") as filmed, _writing(video):
                frames = film(policy, filmed, range(min(video_episodes, episodes)), video)
            print(printable(f"Wrote {frames:,} frames to {video}."))
        with opened(None) as played:
            rows = score(policy, played, range(episodes))
    summary = store.manifest(trial).summary
    recorded = summary.best_return if checkpoint == Checkpoint.best else summary.final_return
    head = {"trial": trial, "variant": variant.name, "seed": trial_seed}
    row = head | {"checkpoint": checkpoint.value} | _figures(rows, recorded, resolved.record_info)
    print_rows([row if format in (Format.csv, Format.json) else _readable(row)], format)


def export(
    folder: Folder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="An .onnx file.")],
    trial: Trial = None,
    checkpoint: Which = Checkpoint.best,
) -> None:
    """Write a policy as ONNX, from the env's raw observation to its action."""
    if output.suffix.lower() != ".onnx":
        raise InputError(str(output), "export writes ONNX.", "End the file's name in .onnx.")
    if find_spec("onnx") is None:
        raise InputError("export", "this needs onnx.", "Run: pip install 'rlsweep[export]'")
    from rlsweep import api
    from rlsweep.networks.onnx_graph import signature, to_onnx
    from rlsweep.results.store import Store

    trial, policy = api.stored_policy(Store(folder), trial, checkpoint.value)
    with _writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(model := to_onnx(policy))
    print(f"The {checkpoint.value} policy of trial {trial}:", file=sys.stderr)
    for line in signature(model):
        print(printable(f"  {line}"), file=sys.stderr)
    print(output)


def _variant_and_seed(sweep: "SweepRecord", trial: str) -> tuple["VariantRecord", int]:
    variants = {variant.name: variant for variant in sweep.variants}
    earlier = {t.id: (t.variant, t.seed) for t in sweep.earlier}
    return (earlier | {t.id: (variants[t.variant], t.seed) for t in sweep.trials})[trial]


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
