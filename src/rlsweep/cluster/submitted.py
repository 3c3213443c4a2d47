"""``job.json``: the job that was last submitted for a results folder."""

from pydantic import ValidationError

from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
from rlsweep.results.records import FileName, Record
from rlsweep.results.trust import is_trusted, trust_command, trust_own

JOB_FILE = "job.json"


class SubmittedJob(Record):
    job: FileName
    jobs_url: str

    @property
    def content(self) -> list[str]:
        """What must be trusted, since the user's token goes to the address."""
        return ["job", self.job, self.jobs_url]

    def write(self, folder: Folder) -> None:
        trust_own(self.content)
        folder.write(JOB_FILE, self.model_dump_json(indent=1).encode())


def find_submitted(folder: Folder) -> SubmittedJob | None:
    try:
        return SubmittedJob.model_validate_json(folder.read(JOB_FILE) or b"")
    except ValidationError:
        return None


def read_submitted(folder: Folder, jobs_url: str | None = None) -> SubmittedJob:
    """``jobs_url`` is an address that the user gave in place of the stored one."""
    if (submitted := find_submitted(folder)) is None:
        raise InputError(
            folder.location,
            f"no job was submitted for this folder (it has no readable {JOB_FILE}).",
            "Give the --out of `rlsweep submit`. Ctrl-C stops a `rlsweep run`.",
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
