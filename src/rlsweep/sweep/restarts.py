"""Whether a trial that died or hung is tried again."""

from rlsweep.results.store import Store
from rlsweep.sweep.messages import Ended, Restarting
from rlsweep.training.job import Job


class Restarts:
    """Each new checkpoint resets a trial's count, so a long trial may outlive many nodes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._counts: dict[str, tuple[int, int]] = {}

    def after(self, job: Job, cause: str) -> Restarting | Ended:
        checkpoint = self._store.manifests([job.trial])[job.trial].checkpoint
        saved_at = checkpoint.env_steps if checkpoint else 0
        before, count = self._counts.get(job.trial, (saved_at, 0))
        count = count + 1 if saved_at == before else 1
        self._counts[job.trial] = saved_at, count
        if count <= job.settings.recovery.restarts:
            return Restarting(job.trial, cause)
        return Ended(
            job.trial,
            f"{cause}\nIt was restarted {count - 1} times from {saved_at:,} env steps without "
            "getting further (recovery.restarts).",
        )
