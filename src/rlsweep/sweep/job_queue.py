"""Feeding jobs to Tune as they fit, and telling the run what becomes of them."""

import queue
from collections import deque
from contextlib import suppress
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from rlsweep.errors import StorageError
from rlsweep.results.store import Store
from rlsweep.sweep.messages import Channel, Ended, Launch, Progress, Restarting, Work
from rlsweep.training.job import Job


class JobQueue(Searcher):
    """One Tuner serves a whole run, so that processes are reused even across a search's waves."""

    def __init__(self, channel: Channel, launch: Launch, jobs: list[Job]) -> None:
        super().__init__()
        self._channel, self._launch, self._store = channel, launch, Store(launch.location)
        self.waiting = deque(jobs)
        self.live: dict[str, Job] = {}
        self.stopping = False
        self._faults: dict[str, str] = {}
        self._restarts: dict[str, tuple[int, int]] = {}

    def listen(self, *, block: bool = False) -> None:
        with suppress(queue.Empty):
            while not self.stopping:
                message, block = self._channel.inbox.get(block), False
                if isinstance(message, Work):
                    self.waiting += message.jobs
                else:
                    self.stopping = True

    def suggest(self, trial_id: str) -> Any:
        self.listen(block=not self.live and not self.waiting)
        if self.stopping:
            return Searcher.FINISHED
        if not self.waiting or not self._has_room(self.waiting[0]):
            return None
        self.live[trial_id] = self.waiting.popleft()
        return {"job": self.live[trial_id]}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "fault" in result:
            self._faults[trial_id] = result["fault"]
        elif "env_steps" in result:
            trial = self.live[trial_id].trial
            self._channel.send(Progress(trial, result["env_steps"], result["recent_return"]))

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if trial_id not in self.live:
            return
        if error:
            cause = self._faults.pop(trial_id, "the trial's process or its node died.")
            self._restart(self.live.pop(trial_id), cause)
        else:
            self.on_trial_result(trial_id, result)
            self._channel.send(Ended(self.live.pop(trial_id).trial, result.get("error")))

    def _has_room(self, job: Job) -> bool:
        """Here, and not by leaving it to Ray, so that local trials start in the planned order."""
        if len(self.live) >= (self._launch.max_concurrent or 1 << 62):
            return False
        cpus = sum(bundle["CPU"] for each in (job, *self.live.values()) for bundle in each.bundles)
        return (
            self._launch.address is not None or not self.live or cpus <= self._launch.cores + 1e-6
        )

    def _restart(self, job: Job, cause: str) -> None:
        """The count starts again with each new checkpoint, so a long trial may outlive many nodes."""
        checkpoint = self._store.manifests([job.trial])[job.trial].checkpoint
        saved_at = checkpoint.env_steps if checkpoint else 0
        before, count = self._restarts.get(job.trial, (saved_at, 0))
        count = count + 1 if saved_at == before else 1
        self._restarts[job.trial] = saved_at, count
        if count <= job.settings.recovery.restarts:
            self.waiting.appendleft(job)
            self._channel.send(Restarting(job.trial, cause))
            return
        message = (
            f"{cause}\nIt was restarted {count - 1} times from {saved_at:,} env steps without "
            "getting further (recovery.restarts)."
        )
        with suppress(StorageError):
            self._store.mark(job.trial, "failed", message)
        self._channel.send(Ended(job.trial, message))

    # Tune snapshots its searcher, but the store is what a later run resumes from.
    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {}


class StopOnRequest(tune.Stopper):
    """Tune then stops each trial, and a trial saves itself as it stops."""

    def __init__(self, jobs: JobQueue) -> None:
        self._jobs = jobs

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        self._jobs.listen()
        return self._jobs.stopping
