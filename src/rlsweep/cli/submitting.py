"""``rlsweep submit``, and the commands that look after its job."""

import shlex
import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from rlsweep.cli.options import File, Formatted, MaxConcurrent, Sets, TimeLimit, time_limit_s
from rlsweep.errors import InputError
from rlsweep.text.formats import Format, printable, say

if TYPE_CHECKING:
    from rlsweep.cluster.client import Jobs

JobFolder = Annotated[str, typer.Argument(metavar="DIR", help="The --out of `rlsweep submit`.")]
OtherUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="The dashboard. Default: where the job was sent.")
]


def submit(
    file: File,
    jobs_url: Annotated[
        str, typer.Option(metavar="URL", help="The Ray dashboard, such as http://127.0.0.1:8265.")
    ],
    out: Annotated[
        str, typer.Option(metavar="DIR", help="An s3:// URI, or a folder shared with every node.")
    ],
    sets: Sets = None,
    max_concurrent: MaxConcurrent = None,
    time_limit: TimeLimit = None,
    no_wait: Annotated[bool, typer.Option("--no-wait", help="Exit once the job is sent.")] = False,
    format: Formatted = Format.text,
) -> None:
    """Check the env here, then run the experiment as a job on a Ray cluster."""
    from rlsweep import api
    from rlsweep.cli.reading import show_summary
    from rlsweep.cluster.client import Jobs
    from rlsweep.results.frames import StoredSweep

    limit, jobs = time_limit_s(time_limit), Jobs(jobs_url)
    job, store = api.submit(file, sets, out, jobs, max_concurrent, limit)
    commands = f"`rlsweep status|logs|stop|fetch {shlex.quote(store.folder.location)}`"
    say(f"Submitted {job}. From any shell: {commands}.")
    if no_wait:
        return
    status = _follow(jobs, job)
    if status in (0, 1) and store.find_sweep():
        show_summary(StoredSweep.open(store), format)
    raise typer.Exit(status)


def status(folder: JobFolder, jobs_url: OtherUrl = None) -> None:
    """Say how a cluster job and its trials are doing."""
    from rlsweep.cluster.submission import exit_status, unexplained
    from rlsweep.results.frames import StoredSweep
    from rlsweep.results.store import Store

    (jobs, job), store = _job_of(folder, jobs_url), Store(folder)
    details = jobs.details(job)
    state = details.status.value.lower()
    if state == "failed" and exit_status(details) == 130:
        state = "stopped"
    print(printable(f"Job {job} on {jobs.url}: {state}."))
    if store.find_sweep() and len(trials := StoredSweep.open(store).trials):
        counts = ", ".join(f"{n} {name}" for name, n in Counter(trials["status"]).most_common())
        print(f"Trials: {counts}. {trials['env_steps'].sum():,.0f} env steps are saved.")
    if state == "failed":
        say(unexplained(details) or f"`rlsweep logs {shlex.quote(folder)}` says why.")


def logs(
    folder: JobFolder,
    follow: Annotated[
        bool,
        typer.Option("--follow", help="Keep printing until the job ends; exit with its status."),
    ] = False,
    jobs_url: OtherUrl = None,
) -> None:
    """Print a cluster job's progress and errors."""
    from rlsweep.cluster.submission import job_log

    jobs, job = _job_of(folder, jobs_url)
    jobs.details(job)
    if follow:
        raise typer.Exit(_follow(jobs, job, sys.stdout))
    say(job_log(jobs, job).rstrip("\n"), sys.stdout)


def stop(folder: JobFolder, jobs_url: OtherUrl = None) -> None:
    """Stop a cluster job once its trials have saved. Submit it again to resume."""
    from rlsweep.cluster.submission import wait

    jobs, job = _job_of(folder, jobs_url)
    if jobs.details(job).status.is_terminal():
        say(f"Job {job} has already ended.")
        return
    jobs.stop(job)
    say(f"Stopping {job}: the trials are saving.")
    wait(jobs, job)
    say("Stopped. Submit the same experiment with the same --out to resume.")


def fetch(
    folder: JobFolder,
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Where the copy goes. Default: results/NAME.")
    ] = None,
) -> None:
    """Copy a cluster's results to this machine, also while their job runs."""
    from rlsweep.cluster import fetching
    from rlsweep.results.store import Store
    from rlsweep.sweep.plan import default_folder

    source = Store(folder)
    target = Store(out or default_folder(source.sweep().name))
    say(f"Copied {fetching.fetch(source, target):,} files.")
    print(printable(target.folder.location))


def _job_of(folder: str, jobs_url: str | None) -> tuple["Jobs", str]:
    from rlsweep.cluster.client import Jobs
    from rlsweep.cluster.submitted import read_submitted
    from rlsweep.results.folder import Folder

    submitted = read_submitted(Folder(folder), jobs_url)
    return Jobs(submitted.jobs_url), submitted.job


def _follow(jobs: "Jobs", job: str, file: TextIO | None = None) -> int:
    from rlsweep.cluster import submission

    goes_on = "The job is still running: `rlsweep logs --follow` shows it, and `stop` stops it."
    try:
        details = submission.follow(jobs, job, lambda text: say(text, file))
    except KeyboardInterrupt:
        say(goes_on)
        return 130
    except InputError as error:
        say(f"{error}\n{goes_on}")
        raise typer.Exit(1) from None
    if cause := submission.unexplained(details):
        say(cause)
    return submission.exit_status(details)
