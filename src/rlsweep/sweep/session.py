"""What every way of running jobs shares: signals, the time limit, progress and restarts."""

import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, Self

from rlsweep.errors import StorageError
from rlsweep.results.fencing import Generation, next_generation
from rlsweep.results.live import delete_live_files
from rlsweep.results.progress import ProgressWriter
from rlsweep.results.store import Store
from rlsweep.sweep.messages import Ended, Progress, Restarting
from rlsweep.sweep.progress import Display
from rlsweep.training.job import Job


class StoppedError(Exception):
    """The run was told to stop, or its time ran out."""


class Session(ABC):
    def __init__(self, store: Store, display: Display, time_limit_s: float | None) -> None:
        self.store, self.display = store, display
        self._deadline = time.monotonic() + time_limit_s if time_limit_s else float("inf")
        self._exit, self._training = ExitStack(), ExitStack()
        self._progress = ProgressWriter(store)
        self.signals = 0
        self.errors: dict[str, str] = {}
        self.storage_failures: set[str] = set()
        """The trials in ``errors`` whose files failed them, which says nothing of their merit."""

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                self._exit.callback(signal.signal, number, signal.signal(number, self.on_signal))
        self._exit.callback(delete_live_files, self.store)
        self._exit.callback(self._progress.close)
        self._exit.push(self._training)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._exit.close()

    def run(self, jobs: Sequence[Job]) -> None:
        """Returns once all have ended. Those that failed are then in ``errors``."""
        self.stop_if_due()
        if jobs:
            for job in jobs:
                self.store.reported.pop(job.trial, None)
            self.train([next_attempt(job, self.store.generation) for job in jobs])

    @abstractmethod
    def train(self, jobs: Sequence[Job]) -> None:
        """Run these to their ends, calling ``report`` and ``stop_if_due`` on the way."""

    def end_training(self) -> None:
        """Lets a cluster's nodes go, since what follows needs none of them."""
        self._training.close()

    def report(self, message: Progress | Restarting | Ended) -> None:
        if isinstance(message, Ended) and message.error:
            # If a later run took the trial, it has the rest of the folder too.
            with suppress(StorageError):
                self.store.require_latest_run()
            self.errors[message.trial] = message.error
            if message.storage_failed:
                self.storage_failures.add(message.trial)
        if isinstance(message, Ended) and message.manifest:
            self.store.reported[message.trial] = message.manifest
        self.display.update(message)
        self._progress.show(self.display.record)

    def on_signal(self, *arguments: Any) -> None:
        self.signals += 1

    def stop_if_due(self) -> None:
        if self.signals:
            self.display.note("Stopping: the trials are saving. Ctrl-C again stops at once.")
            raise StoppedError
        if time.monotonic() >= self._deadline:
            self.display.note("The time limit is up: the trials are saving.")
            raise StoppedError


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
