"""A results folder's job on a Ray cluster: submitting it, its state, and stopping it."""

import re
from typing import Any

from ray.job_submission import JobDetails, JobStatus

from rlsweep.cluster.client import Jobs
from rlsweep.cluster.job import JobState, ended, new_name
from rlsweep.cluster.submitted import SubmittedJob
from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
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


class RayJob:
    poll_s = 0.5

    def __init__(self, jobs: Jobs, job: str) -> None:
        self._jobs, self.id, self.place = jobs, job, jobs.url

    def state(self) -> JobState:
        details = self._jobs.details(self.id)
        if details.status.is_terminal():
            return ended(exit_status(details), unexplained(details))
        return JobState(str(details.status.value).lower())

    def log(self) -> str:
        return _RAYS_OWN_LINES.sub("", self._jobs.logs(self.id))

    def stop(self) -> None:
        self._jobs.stop(self.id)


def is_live(jobs: Jobs, earlier: SubmittedJob) -> bool:
    details = jobs.find(earlier.job)
    return details is not None and not details.status.is_terminal()


def submit(jobs: Jobs, folder: Folder, runtime_env: dict[str, Any]) -> RayJob:
    """The job looks for a marker, to be sure that it sees this folder."""
    job, marker = new_name(), leave_marker(folder)
    try:
        jobs.submit(job, f"{_ENTRYPOINT} {marker}", {**runtime_env, "env_vars": _STOPPING})
    except InputError:
        folder.delete(marker)
        raise
    SubmittedJob(job=job, jobs_url=jobs.url).write(folder)
    return RayJob(jobs, job)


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
