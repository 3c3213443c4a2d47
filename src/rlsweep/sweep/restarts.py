"""Whether a trial that died or hung is tried again."""

from dataclasses import replace

from rlsweep.errors import StorageError
from rlsweep.results.fencing import Generation, next_generation
from rlsweep.results.store import Store
from rlsweep.sweep.messages import Ended, Restarting
from rlsweep.training.job import Job


def next_attempt(job: Job, within: Generation | None) -> Job:
    """The job, outranking each earlier attempt at it, whose process may yet wake."""
    return job if within is None else replace(job, generation=next_generation(within))


class Restarts:
    """Each new checkpoint resets a trial's count, so a long trial may outlive many nodes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._counts: dict[str, tuple[int, int]] = {}

    def after(self, job: Job, cause: str) -> Restarting | Ended:
        before, count = self._counts.get(job.trial, (0, 0))
        try:
            checkpoint = self._store.manifest(job.trial).checkpoint
            saved_at, unreadable = checkpoint.env_steps if checkpoint else 0, False
        except StorageError:
            saved_at, unreadable = before, True
        count = count + 1 if saved_at == before else 1
        self._counts[job.trial] = saved_at, count
        if count <= job.settings.recovery.restarts:
            return Restarting(job.trial, cause)
        return Ended(
            job.trial,
            f"{cause}\nIt was restarted {count - 1} times from {saved_at:,} env steps without "
            "getting further (recovery.restarts).",
            storage_failed=unreadable,
        )
