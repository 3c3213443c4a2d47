"""``job.json``: the job that was last submitted for a results folder."""

from pydantic import ValidationError

from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
from rlsweep.results.records import Record

JOB_FILE = "job.json"


class SubmittedJob(Record):
    job: str
    jobs_url: str

    def write(self, folder: Folder) -> None:
        folder.write(JOB_FILE, self.model_dump_json(indent=1).encode())


def find_submitted(folder: Folder) -> SubmittedJob | None:
    try:
        return SubmittedJob.model_validate_json(folder.read(JOB_FILE) or b"")
    except ValidationError:
        return None


def read_submitted(folder: Folder) -> SubmittedJob:
    if (submitted := find_submitted(folder)) is None:
        raise InputError(
            folder.location,
            f"no job was submitted for this folder (it has no readable {JOB_FILE}).",
            "Give the --out of `rlsweep submit`. Ctrl-C stops a `rlsweep run`.",
        )
    return submitted
