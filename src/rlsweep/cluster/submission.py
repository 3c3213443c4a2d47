"""Starting a results folder's job, and following it to its end."""

import re
import time
import uuid
from collections.abc import Callable
from typing import Any

from ray.job_submission import JobDetails, JobStatus

from rlsweep.cluster.client import Jobs
from rlsweep.cluster.submitted import JOB_FILE, SubmittedJob, find_submitted
from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
from rlsweep.results.lease import busy, in_use
from rlsweep.results.sharing import leave_marker
from rlsweep.spec.pip import setup_failure

# Without `exec`, the shell in between would die of the signal that asks the job to save.
_ENTRYPOINT = "exec python -m rlsweep.cli.job"
# By default Ray kills a job three seconds after asking it to stop.
_STOPPING = {"RAY_JOB_STOP_SIGNAL": "SIGINT", "RAY_JOB_STOP_WAIT_TIME_S": "180"}
_RAYS_OWN_LINES = re.compile(
    r"^(.*job_manager\.py:\d+ -- Runtime env is setting up\.|Running entrypoint for job .*)\n",
    re.MULTILINE,
)


def require_free(jobs: Jobs, folder: Folder) -> None:
    """A job that is still starting holds no lease yet."""
    submitted = find_submitted(folder)
    if submitted is None and folder.read(JOB_FILE):
        cause = "this file is not rlsweep's, and the job's record would replace it."
        raise InputError(folder.place(JOB_FILE), cause, "Move it, or give another --out.")
    earlier = jobs.find(submitted.job) if submitted else None
    if in_use(folder) or (earlier and not earlier.status.is_terminal()):
        raise busy(folder)


def submit(jobs: Jobs, folder: Folder, runtime_env: dict[str, Any]) -> str:
    """Returns the job's id. The job looks for a marker, to be sure that it sees this folder."""
    job, marker = f"rlsweep-{uuid.uuid4().hex[:12]}", leave_marker(folder)
    try:
        jobs.submit(job, f"{_ENTRYPOINT} {marker}", {**runtime_env, "env_vars": _STOPPING})
    except InputError:
        folder.delete(marker)
        raise
    SubmittedJob(job=job, jobs_url=jobs.url).write(folder)
    return job


def job_log(jobs: Jobs, job: str) -> str:
    return _RAYS_OWN_LINES.sub("", jobs.logs(job))


def follow(jobs: Jobs, job: str, show: Callable[[str], None]) -> JobDetails:
    """Shows each line of the job's log once, until the job has ended."""
    shown = 0
    while True:
        details, log = jobs.details(job), job_log(jobs, job)
        ended = details.status.is_terminal()
        whole = len(log) if ended else log.rfind("\n") + 1
        if whole > shown:
            show(log[shown:whole].removesuffix("\n"))
            shown = whole
        if ended:
            return details
        # Each answer holds the whole log, so a long one is asked for less often.
        time.sleep(0.5 + len(log) / 100_000)


def wait(jobs: Jobs, job: str) -> JobDetails:
    while not (details := jobs.details(job)).status.is_terminal():
        time.sleep(0.3)
    return details


def exit_status(details: JobDetails) -> int:
    if details.status == JobStatus.STOPPED:
        return 130
    if details.status == JobStatus.SUCCEEDED:
        return 0
    if details.driver_exit_code in (1, 2, 130):
        return int(details.driver_exit_code)
    return 2 if _never_began(details) else 1


def unexplained(details: JobDetails) -> str | None:
    """Why a job failed, where its own log cannot say."""
    if details.status != JobStatus.FAILED or details.driver_exit_code in (1, 2, 130):
        return None
    if details.driver_exit_code == 127:
        return (
            "The job could not start: the head has no `python` on its PATH.\n"
            "  Run `ray start` with the virtual environment activated."
        )
    if _never_began(details):
        return "\n  ".join(["The job could not start:", *setup_failure(details.message or "")])
    cause = (details.message or "").strip().partition("\n")[0].partition(", last available logs")[0]
    return f"The job was cut off: {cause}\n  Submit it again to go on from the last checkpoints."


def _never_began(details: JobDetails) -> bool:
    return details.driver_exit_code == 127 or details.error_type == "RUNTIME_ENV_SETUP_FAILURE"
