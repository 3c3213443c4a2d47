"""``rlsweep submit``, and the commands that look after its job."""

import os
import shlex
import sys
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from rlsweep.cli.options import File, Formatted, MaxConcurrent, Sets, TimeLimit, Verbose
from rlsweep.errors import InputError
from rlsweep.text.formats import Format, Output, printable, say

if TYPE_CHECKING:
    from rlsweep.submitting import ClusterJob

JobFolder = Annotated[str, typer.Argument(metavar="DIR", help="The --out of `rlsweep submit`.")]
OtherUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="The dashboard. Default: where the job was sent.")
]


def submit(
    file: File,
    jobs_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A Ray dashboard, such as http://127.0.0.1:8265."),
    ] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit to Slurm instead.")] = False,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="A folder shared with every node, or on Ray an s3:// URI. Default on Slurm: "
            "results/NAME.",
        ),
    ] = None,
    sets: Sets = None,
    max_concurrent: MaxConcurrent = None,
    time_limit: TimeLimit = None,
    nodes: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Slurm: how many nodes. Default: 1.")
    ] = None,
    cpus_per_node: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Slurm. Default: what the trials can use, up to 16."),
    ] = None,
    memory_per_node: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Slurm: such as 64G. Default: what the trials need."),
    ] = None,
    sbatch: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Slurm: an option of sbatch, such as partition=gpu. May be repeated.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Slurm: print the batch script, and submit nothing.")
    ] = False,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Exit once the job is sent.")] = False,
    format: Formatted = Format.text,
    verbose: Verbose = False,
) -> None:
    """Check the env here, then run the experiment as a job on a Ray cluster or Slurm."""
    from rlsweep import running
    from rlsweep.cli.reading import show_summary
    from rlsweep.results.frames import StoredSweep
    from rlsweep.results.store import Store
    from rlsweep.submitting import destination, script_for, send

    to = destination(jobs_url, slurm, nodes, cpus_per_node, memory_per_node, sbatch)
    limits = running.limits(max_concurrent, time_limit)
    if dry_run:
        if isinstance(to, str):
            raise InputError("--dry-run", "this is for Slurm only.", "Try `rlsweep plan`.")
        print(script_for(file, sets, out, to, limits), end="")
        return
    job = send(file, sets, out, to, limits)
    commands = f"`rlsweep watch|status|logs|stop|fetch {shlex.quote(os.fspath(job))}`"
    say(f"Submitted job {job.id}. From any shell: {commands}.")
    if no_wait:
        return
    status, store = _follow(job), Store(job)
    if status in (0, 1) and store.find_sweep():
        show_summary(StoredSweep.open(store), Output(format, verbose=verbose))
    raise typer.Exit(status)


def status(folder: JobFolder, jobs_url: OtherUrl = None) -> None:
    """Say how a cluster job and its trials are doing."""
    job = _job_of(folder, jobs_url)
    say(job.status(), sys.stdout)
    if job.state == "failed":
        say(job.failure or f"`rlsweep logs {shlex.quote(folder)}` says why.")


def logs(
    folder: JobFolder,
    follow: Annotated[
        bool,
        typer.Option("--follow", help="Keep printing until the job ends; exit with its status."),
    ] = False,
    jobs_url: OtherUrl = None,
) -> None:
    """Print a cluster job's progress and errors."""
    job = _job_of(folder, jobs_url)
    log = job.logs()
    if follow:
        raise typer.Exit(_follow(job, sys.stdout))
    say(log.rstrip("\n"), sys.stdout)


def stop(folder: JobFolder, jobs_url: OtherUrl = None) -> None:
    """Stop a cluster job once its trials have saved. Submit it again to resume."""
    job = _job_of(folder, jobs_url)
    if job.state not in ("pending", "running"):
        say(f"Job {job.id} has already ended.")
        return
    say(f"Stopping job {job.id}: the trials are saving.")
    job.stop()
    say("Stopped. Submit the same experiment with the same --out to resume.")


def fetch(
    folder: JobFolder,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where the copy goes. Default: results/NAME.")
    ] = None,
) -> None:
    """Copy a cluster's results to this machine, also while their job runs."""
    from rlsweep import api

    location, copied = api.copy_here(folder, out)
    say(f"Copied {copied:,} files.")
    print(printable(location))


def _job_of(folder: str, jobs_url: str | None) -> "ClusterJob":
    from rlsweep.submitting import job_of

    return job_of(folder, jobs_url)


def _follow(job: "ClusterJob", file: TextIO | None = None) -> int:
    goes_on = "The job is still running: `rlsweep logs --follow` shows it, and `stop` stops it."
    try:
        status = job.follow(lambda text: say(text, file))
    except KeyboardInterrupt:
        say(goes_on)
        return 130
    except InputError as error:
        say(f"{error}\n{goes_on}")
        raise typer.Exit(1) from None
    if cause := job.failure:
        say(cause)
    return status
