"""``rlsweep check`` and ``rlsweep plan``."""

from pathlib import Path
from typing import Annotated

import typer

from rlsweep.cli.options import File, Formatted, MaxConcurrent, Sets
from rlsweep.text.formats import Format, Output, say


def check(file: File, sets: Sets = None, format: Formatted = Format.text) -> None:
    """Test the env with random actions, and estimate time and memory. Stores nothing."""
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
    forecast: Annotated[
        bool | None,
        typer.Option(
            help="Time a short trial, and forecast the sweep. Text has that by default; in "
            "another format its rows replace the plan's."
        ),
    ] = None,
    max_concurrent: MaxConcurrent = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Forecast a cluster of so many nodes.")
    ] = None,
    cpus_per_node: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The CPUs of each of them.")
    ] = None,
    cluster: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", readable=False, help="Take the nodes from cluster.yaml or kuberay.yaml."
        ),
    ] = None,
) -> None:
    """List each variant's batch size, CPUs and memory, and forecast the time. Stores nothing."""
    from rlsweep import running
    from rlsweep.errors import InputError
    from rlsweep.sweep.forecast.nodes import node_groups

    groups, to = node_groups(nodes, cpus_per_node, cluster), Output(format)
    if groups and forecast is False:
        cause = "a cluster's size is only for the forecast."
        raise InputError("--no-forecast", cause, "Leave out one or the other.")
    planned, store = running.prepare(file, sets, out)
    folder, is_text = None if out is None else store, format == Format.text
    is_asked = forecast or groups

    from rlsweep.text.plans import show_plan

    if is_text or not is_asked:
        show_plan(planned, folder, to)
    if not is_asked and (forecast is False or not is_text):
        return
    say("Timing a short trial." + " --no-forecast skips this." * (not is_asked), to.err)

    from rlsweep.text import forecasts

    if is_asked:
        found = forecasts.forecast(planned, folder, max_concurrent, groups)
    else:
        found = forecasts.forecast_or_why_not(planned, folder, max_concurrent)
    if not is_text:
        to.rows(found.rows)
    # Unasked, it is a note on the plan, so standard output holds the plan's table alone.
    say(f"\n{found.text}", to.out if is_text and is_asked else to.err)
