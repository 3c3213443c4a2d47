"""A results folder's job on Slurm: submitting it, its state, and stopping it."""

import os
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from rlsweep.cluster import slurm
from rlsweep.cluster.batch_script import Allocation, batch_script, sbatch_options
from rlsweep.cluster.job import JobState, ended, new_name
from rlsweep.cluster.submitted import SubmittedJob, find_submitted
from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
from rlsweep.results.records import Record

_STOP_WAIT_S = 180.0
_GO_ON = "Submit it again to go on from the last checkpoints."
_CUT_OFF = {
    "TIMEOUT": f"it met the time limit before it could queue itself again.\n  {_GO_ON}",
    "PREEMPTED": f"it was preempted, and this partition does not requeue.\n  {_GO_ON}",
    "OUT_OF_MEMORY": "it ran out of memory.\n  Submit it again with more --memory-per-node.",
}


class JobRecord(Record):
    """``logs/NAME.json``. Slurm forgets a job minutes after its end."""

    elapsed_s: float = 0.0
    """Over all the times that it has run."""
    exit_status: int | None = None

    @classmethod
    def read(cls, folder: Folder, name: str) -> "JobRecord":
        try:
            return cls.model_validate_json(folder.read(f"logs/{name}.json") or b"")
        except ValidationError:
            return cls()

    def write(self, folder: Folder, name: str) -> None:
        folder.write(f"logs/{name}.json", self.to_bytes())


class SlurmJob:
    place = "Slurm"
    poll_s = 5.0

    def __init__(self, folder: Folder, name: str, number: int) -> None:
        self._folder, self._name, self._number = folder, name, number
        self.id = str(number)

    def state(self) -> JobState:
        entry = self._entry()
        if entry and not entry.has_ended:
            if entry.is_running or entry.state in ("COMPLETING", "STAGE_OUT"):
                return JobState("running")
            waiting = f"Waiting in Slurm's queue ({entry.reason})."
            return JobState("pending", detail="" if entry.reason == "None" else waiting)
        state = entry.state if entry else None
        if state in ("COMPLETED", "CANCELLED"):
            return ended(0 if state == "COMPLETED" else 130)
        recorded = JobRecord.read(self._folder, self._name).exit_status
        if recorded is not None and state in ("FAILED", None):
            return ended(recorded)
        if state == "FAILED" and not self.log():
            remedy = "Give --out a folder that every node mounts, writable, at the same path."
            return ended(2, f"The job could not start: it wrote no log.\n  {remedy}")
        cause = f"Slurm says {state}" if state else "Slurm no longer lists it"
        cause = _CUT_OFF.get(state or "", f"{cause}, and its log may say why.\n  {_GO_ON}")
        return ended(1, f"The job was cut off: {cause}")

    def log(self) -> str:
        return (self._folder.read(f"logs/{self._name}.log") or b"").decode(errors="replace")

    def stop(self) -> None:
        if not (entry := self._entry()) or entry.has_ended:
            return
        if entry.user_id != str(os.getuid()):
            cause = f"Slurm's job {self.id} belongs to another user."
            raise InputError(self._folder.location, cause, "Ask them to stop it.")
        if entry.is_running:
            # A plain scancel would also end Ray, before the trials could save.
            slurm.cancel(self._number, self._name, "--batch", "--signal=INT")
            deadline = time.monotonic() + _STOP_WAIT_S
            while entry and entry.is_running and time.monotonic() < deadline:
                time.sleep(1)
                entry = self._entry()
        # It may wait in the queue, or have gone back there just now.
        if entry and not entry.has_ended:
            slurm.cancel(self._number, self._name)
        if JobRecord.read(self._folder, self._name).exit_status is None:
            JobRecord(exit_status=130).write(self._folder, self._name)

    def _entry(self) -> slurm.Entry | None:
        return slurm.find(self._number, self._name)


def is_live(earlier: SubmittedJob) -> bool:
    entry = earlier.slurm_id is not None and slurm.find(earlier.slurm_id, earlier.job)
    return bool(entry and not entry.has_ended)


def home_of(folder: Folder, name: str) -> Path:
    """Where a job's copy of the code lies. ``fetch`` leaves hidden folders behind."""
    if folder.path is None:
        cause = "a Slurm job runs from its results folder, so that cannot be on S3."
        raise InputError(folder.location, cause, "Give --out a folder that every node mounts.")
    if found := re.search(r"[:%\\]", folder.location):
        cause = f"Slurm or Python would read the {found[0]} in this path as syntax."
        raise InputError(folder.location, cause, "Give --out a folder without it.")
    return folder.path / f".{name}"


def submit(folder: Folder, wanted: Allocation, copy_to: Callable[[Path], None]) -> SlurmJob:
    name, earlier = new_name(), find_submitted(folder)
    home, script = home_of(folder, name), f"logs/{name}.sh"
    folder.write(script, os.fsencode(batch_script(name, wanted, home)))
    try:
        with folder.explained(home.name, "written"):
            home.mkdir(mode=0o700)
            copy_to(home)
        # Again as arguments, since a user's SBATCH_ variables outrank the script's lines.
        answer = slurm.run(
            "sbatch",
            *("--parsable", *sbatch_options(name, wanted), folder.place(script)),
            cwd=home,
            remedy=f"It was asked for {wanted}. Change that with --nodes, --cpus-per-node and "
            "--memory-per-node, or give what your site needs, such as --sbatch partition=NAME.",
        )
    except BaseException:
        shutil.rmtree(home, ignore_errors=True)
        folder.delete(script)
        raise
    # A site's wrapper may print lines of its own first.
    number = int(answer.split()[-1].partition(";")[0])
    SubmittedJob(job=name, slurm_id=number).write(folder)
    if earlier and earlier.job.startswith("rlsweep-"):
        shutil.rmtree(home_of(folder, earlier.job), ignore_errors=True)
    return SlurmJob(folder, name, number)
