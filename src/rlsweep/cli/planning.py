"""``rlsweep plan``."""

from collections import Counter
from typing import Annotated, Any

import typer

from rlsweep.cli.formats import Format, print_rows, say
from rlsweep.cli.options import File, Formatted, Sets

Row = dict[str, Any]
_HEADINGS = {
    "num_envs": "envs",
    "steps_per_round": "steps per round",
    "minibatch_size": "minibatch",
    "gradient_steps_per_round": "gradient steps per round",
    "gradient_steps": "gradient steps",
    "env_steps": "env steps",
    "cpus": "CPUs",
    "memory_bytes": "memory",
    "checkpoint_bytes": "checkpoint",
}


def plan(
    file: File,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Say which trials this folder still needs.")
    ] = None,
    sets: Sets = None,
    format: Formatted = Format.text,
) -> None:
    """List each variant's batch size, gradient steps, CPUs and memory. Trains nothing."""
    from rlsweep import api
    from rlsweep.sweep.preview import plan_notes, trial_rows, variant_row

    planned, store = api.prepare(file, sets, out)
    notes = plan_notes(planned)
    if out is not None and planned.experiment.search is None:
        rows = trial_rows(planned, store)
        states = Counter(row["state"] for row in rows)
        notes.append(f"Trials: {', '.join(f'{n} {state}' for state, n in states.items())}.")
    else:
        rows = [variant_row(planned, variant) for variant in planned.variants]
        if format == Format.text:
            rows = [_readable(row) for row in rows]
            notes.append("A round samples one batch of env steps, and then learns.")
            notes.append("Memory is for one trial, without the env's own, which `check` measures.")
    print_rows(rows, format)
    for note in notes:
        say(note)


def _readable(row: Row) -> Row:
    from rlsweep.planning.memory import size_text

    if "most_seeds" in row:
        row = row | {"seeds": f"{row['seeds']} to {row['most_seeds']}"}
    return {
        _HEADINGS.get(key, key): size_text(value) if key.endswith("_bytes") else value
        for key, value in row.items()
        if key not in ("algorithm", "engine", "oversubscribed", "most_seeds")
    }
