"""``rlsweep run``."""

from typing import TYPE_CHECKING, Annotated

import typer

from rlsweep.cli.options import File, Formatted, MaxConcurrent, Out, Sets, TimeLimit, Verbose
from rlsweep.text.formats import Format, Output

if TYPE_CHECKING:
    from rlsweep.results.store import Store
    from rlsweep.sweep.options import RunOptions
    from rlsweep.sweep.plan import Plan
    from rlsweep.sweep.progress import Display
    from rlsweep.sweep.run import Outcome


def run(
    file: File,
    out: Out = None,
    sets: Sets = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster to join, or auto.")
    ] = None,
    max_concurrent: MaxConcurrent = None,
    time_limit: TimeLimit = None,
    in_process: Annotated[
        bool,
        typer.Option(
            "--in-process",
            help="To debug: train without Ray, one trial at a time. print and breakpoint() work.",
        ),
    ] = False,
    format: Formatted = Format.text,
    verbose: Verbose = False,
) -> None:
    """Train the trials that the results folder lacks, print the table and write the report."""
    from rlsweep import running

    limits = running.limits(max_concurrent, time_limit)
    plan, store = running.prepare(file, sets, out, in_process=in_process)

    from rlsweep.cli.live import display_for_stderr
    from rlsweep.sweep.options import RunOptions
    from rlsweep.sweep.progress import Display

    # A display that redraws itself would write over the env's prints and a debugger's prompt.
    display = Display() if in_process else display_for_stderr()
    options = RunOptions(address, *limits, in_process=in_process)
    to = Output(format, verbose=verbose)
    raise typer.Exit(run_and_show(running.checked(plan, display), store, options, display, to))


def run_and_show(
    plan: "Plan", store: "Store", options: "RunOptions", display: "Display", to: Output | None
) -> int:
    """Returns the exit status. A cluster's job gives no ``to``, and shows no table."""
    from rlsweep import running
    from rlsweep.cli.reading import show_summary
    from rlsweep.results.frames import StoredSweep

    def show(stored: StoredSweep, outcome: "Outcome", report: str) -> str:
        say_what_is_left(outcome, display)
        if to is None:
            return ""
        display.note("")
        return show_summary(stored, to, report)

    outcome = running.execute(plan, store, options, display, show)
    if outcome.signalled:
        say_what_is_left(outcome, display)
    return outcome.exit_status


def say_what_is_left(outcome: "Outcome", display: "Display") -> None:
    if outcome.stopped:
        display.note("Stopped before the end. Run the same command again to resume.")
        return
    if outcome.failed:
        trials = "1 trial" if outcome.failed == 1 else f"{outcome.failed} trials"
        display.note(f"{trials} failed. Fix the cause and run the same command again to retry.")
    if outcome.unscored:
        display.note(
            "Some scores are missing. Fix the error above and run again: nothing retrains."
        )
