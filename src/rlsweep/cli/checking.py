"""``rlsweep check`` and ``rlsweep plan``."""

from typing import Annotated

import typer

from rlsweep.cli.options import File, Formatted, Sets
from rlsweep.text.formats import Format, Output


def check(file: File, sets: Sets = None, format: Formatted = Format.text) -> None:
    """Test the env with random actions, and estimate time and memory. Trains nothing."""
    from rlsweep import running

    planned = running.prepare(file, sets, None)[0].checked()

    from rlsweep.text.checks import show_check

    show_check(planned, Output(format))


def plan(
    file: File,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Say which trials this folder still needs.")
    ] = None,
    sets: Sets = None,
    format: Formatted = Format.text,
) -> None:
    """List each variant's batch size, gradient steps, CPUs and memory. Trains nothing."""
    from rlsweep import running
    from rlsweep.text.plans import show_plan

    planned, store = running.prepare(file, sets, out)
    show_plan(planned, None if out is None else store, Output(format))
