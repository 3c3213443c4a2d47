"""``job.json``: the job that was last submitted for a results folder."""

from collections.abc import Callable
from typing import Self

from pydantic import PositiveInt, ValidationError, model_validator

from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
from rlsweep.results.lease import busy, in_use
from rlsweep.results.records import FileName, Record
from rlsweep.results.trust import is_trusted, trust_command, trust_own

JOB_FILE = "job.json"


class SubmittedJob(Record):
    job: FileName
    jobs_url: str | None = None
    slurm_id: PositiveInt | None = None

    @model_validator(mode="after")
    def _has_one_scheduler(self) -> Self:
        if (self.jobs_url is None) == (self.slurm_id is None):
            raise ValueError("A job is either Ray's or Slurm's.")
        return self

    @property
    def content(self) -> list[str]:
        """What must be trusted: the user's token goes to the address, and `stop` ends the job."""
        return ["job", self.job, self.jobs_url or f"slurm {self.slurm_id}"]

    def write(self, folder: Folder) -> None:
        trust_own(self.content)
        folder.write(JOB_FILE, self.model_dump_json(indent=1).encode())


def find_submitted(folder: Folder) -> SubmittedJob | None:
    try:
        return SubmittedJob.model_validate_json(folder.read(JOB_FILE) or b"")
    except ValidationError:
        return None


def require_free(folder: Folder, is_live: Callable[[SubmittedJob], bool]) -> None:
    """A job that is still starting holds no lease yet."""
    earlier = find_submitted(folder)
    if earlier is None and folder.read(JOB_FILE):
        cause = "this file is not rlsweep's, and the job's record would replace it."
        raise InputError(folder.place(JOB_FILE), cause, "Move it, or give another --out.")
    if in_use(folder) or (earlier and is_live(earlier)):
        raise busy(folder)


def read_submitted(folder: Folder, jobs_url: str | None = None) -> SubmittedJob:
    """``jobs_url`` is an address that the user gave in place of the stored one."""
    if (submitted := find_submitted(folder)) is None:
        raise InputError(
            folder.location,
            f"no job was submitted for this folder (it has no readable {JOB_FILE}).",
            "Give the --out of `rlsweep submit`. Ctrl-C stops a `rlsweep run`.",
        )
    if submitted.slurm_id and jobs_url:
        cause = "this folder's job was submitted to Slurm, and has no dashboard."
        raise InputError("--jobs-url", cause, "Leave it out.")
    if submitted.slurm_id and not is_trusted(submitted.content):
        raise InputError(
            folder.place(JOB_FILE),
            f"this names Slurm's job {submitted.slurm_id}, and you did not submit that job from "
            "this account.",
            f"If it is the right one: {trust_command(folder.location)}",
        )
    if jobs_url:
        return submitted.model_copy(update={"jobs_url": jobs_url})
    if not is_trusted(submitted.content):
        raise InputError(
            folder.place(JOB_FILE),
            f"this would send your Ray token to {submitted.jobs_url!r}, and you did not submit "
            "this job from this account.",
            "Give your cluster's address with --jobs-url, or if that one is right: "
            + trust_command(folder.location),
        )
    return submitted
