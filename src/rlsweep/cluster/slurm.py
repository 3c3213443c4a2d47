"""Slurm's commands, with time limits and with errors that name a remedy."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from rlsweep.errors import InputError

_TIMEOUT_S = 120
# Of the SLURM_ variables, these say where Slurm is. The others describe a job that we may be in.
_SETTINGS = ("SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS")
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL"),
    *("OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
}


class Entry(NamedTuple):
    """A job in Slurm's queue, which keeps it for some minutes after its end."""

    user_id: str
    state: str
    reason: str

    @property
    def is_running(self) -> bool:
        """Slurm names another state for the moment in which it delivers a signal."""
        return self.state in ("RUNNING", "SIGNALING")

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED


def find(number: int, name: str) -> Entry | None:
    """Slurm gives a number out again, but the name is random."""
    flags = "--all", "--noheader", "--states=all", f"--name={name}", "--format=%A|%U|%T|%r"
    rows = (line.split("|", 3) for line in run("squeue", *flags).splitlines())
    return next((Entry(*rest) for found, *rest in rows if found == str(number)), None)


def cancel(number: int, name: str, *flags: str) -> None:
    run("scancel", *flags, f"--name={name}", str(number))


def run(program: str, *arguments: str, cwd: Path | None = None, remedy: str = "") -> str:
    # A user's SQUEUE_PARTITION, say, would hide the job.
    variables = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_SETTINGS) or not name.startswith(("SLURM_", "SQUEUE_", "SCANCEL_"))
    }
    unreachable = "`sinfo` shows whether Slurm answers."
    try:
        done = subprocess.run(
            [program, *arguments],
            env=variables,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except OSError as error:
        cause = f"this command of Slurm's could not be started: {error.strerror}."
        raise InputError(program, cause, "Run this on the cluster's login node.") from None
    except subprocess.TimeoutExpired:
        raise InputError(program, f"no answer came in {_TIMEOUT_S} s.", unreachable) from None
    if done.returncode:
        said = " ".join(done.stderr.replace(f"{program}: ", "").replace("error: ", "").split())
        raise InputError(program, f"Slurm says: {said[-600:]}", remedy or unreachable)
    return done.stdout
