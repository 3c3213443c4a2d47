"""What the commands need of a submitted job, whether Ray or Slurm runs it."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class JobState:
    name: str
    """``pending``, ``running``, ``succeeded``, ``failed`` or ``stopped``."""
    exit_status: int | None = None
    """What ``rlsweep run`` would have exited with. None until the job has ended."""
    failure: str | None = None
    """Why it failed, where its log cannot say."""
    detail: str = ""
    """What the scheduler adds, such as what the job waits for."""


def ended(exit_status: int, failure: str | None = None) -> JobState:
    name = {0: "succeeded", 130: "stopped"}.get(exit_status, "failed")
    return JobState(name, exit_status, failure)


class SchedulerJob(Protocol):
    id: str
    place: str
    poll_s: float
    """How often its scheduler may be asked."""

    def state(self) -> JobState: ...
    def log(self) -> str: ...
    def stop(self) -> None:
        """Has the trials save and the job end, which it may not have done on return."""


def new_name() -> str:
    return f"rlsweep-{uuid.uuid4().hex[:12]}"


def follow(job: SchedulerJob, show: Callable[[str], None]) -> int:
    """Shows each line of the job's log once, and returns its exit status."""
    shown, detail = 0, ""
    while True:
        state, log = job.state(), job.log()
        whole = log.rfind("\n") + 1 if state.exit_status is None else len(log)
        if whole > shown:
            show(log[shown:whole].removesuffix("\n"))
            shown = whole
        if state.exit_status is not None:
            return state.exit_status
        if state.detail and state.detail != detail:
            show(detail := state.detail)
        # Each answer holds the whole log, so a long one is asked for less often.
        time.sleep(job.poll_s + len(log) / 100_000)
