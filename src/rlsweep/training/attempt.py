"""One attempt at a trial, and what becomes of its faults. Tune and ``--in-process`` share it."""

import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rlsweep.errors import (
    EnvTimeoutError,
    ReplacedError,
    RlsweepError,
    StorageBusyError,
    StorageError,
    TrialError,
)
from rlsweep.results.store import Store
from rlsweep.training.build import EngineBuilder
from rlsweep.training.job import Job

if TYPE_CHECKING:
    from rlsweep.training.engine import Engine
    from rlsweep.training.trial import TrialRun

# How often a trial reports, and so about how long it takes to stop one.
STEP_SECONDS = 0.5
# The longest step leaves half of the time that a trial has to stop, for it to save.
_REPORTS_PER_S, _LONGEST_STEP_S = 200, 2.0

_log = logging.getLogger(__name__)


class Attempt:
    """A fault that would only recur fails the trial. Any other is raised, to restart it."""

    def __init__(self, job: Job, builder: EngineBuilder) -> None:
        self._job, self._builder, self._began = job, builder, time.perf_counter()
        self._engine: Engine | None = None
        self._run: TrialRun | None = None

    def advance(self, seconds: float = STEP_SECONDS) -> dict[str, Any]:
        """Train for a moment. The result has ``done``, and either progress or an ``error``."""
        # Until this ends well, the run's state may be half a round along and must not be saved.
        run, self._run = self._run, None
        try:
            run = run or self._start()
            done = run.advance(seconds)
        except BaseException as error:
            if run is not None:
                run.abandon()
            if not isinstance(error, Exception) or restart_cause(error):
                raise
            failure = self._fail(run, error)
            return {
                "done": True,
                "error": failure,
                "storage_failed": isinstance(error, StorageError),
            }
        self._run = None if done else run
        progress = {"env_steps": run.engine.env_steps, "recent_return": run.recent_return()}
        return {"done": done, **progress, **({"manifest": run.manifest} if done else {})}

    def close(self) -> None:
        """Save an unfinished trial, and end its envs."""
        run, engine, self._run, self._engine = self._run, self._engine, None, None
        try:
            with suppress(StorageError, ReplacedError, TrialError):
                if run is not None:
                    run.save("interrupted")
        finally:
            if run is not None:
                run.abandon()
            if engine is not None:
                engine.close()

    def _start(self) -> "TrialRun":
        self._engine = self._builder.build(self._job)
        from rlsweep.training.trial import TrialRun

        return TrialRun(self._job, self._engine, self._began)

    def _fail(self, run: "TrialRun | None", error: Exception) -> str:
        if not isinstance(error, RlsweepError):
            _log.exception("Trial %s failed", self._job.trial)
            cause = f"rlsweep failed with {type(error).__name__}: {error}"
            error = TrialError(f"{cause}\nThe traceback is in the run's log.")
        # On a full disk even this may fail. The run then tells the user all the same.
        with suppress(StorageError, ReplacedError):
            if run is not None and isinstance(error, TrialError):
                return run.fail(error)
            if not isinstance(error, ReplacedError):
                store = Store(self._job.location, self._job.generation)
                store.mark(self._job.trial, "failed", str(error))
        return str(error)


def step_seconds(running: int) -> float:
    """How long each of so many trials trains between reports, for the driver to keep up."""
    return min(max(STEP_SECONDS, running / _REPORTS_PER_S), _LONGEST_STEP_S)


def restart_cause(error: BaseException | None) -> str | None:
    """What to tell the user, if a restart may get past this error."""
    from ray.exceptions import RayError

    if isinstance(error, EnvTimeoutError | StorageBusyError):
        return str(error)
    if isinstance(error, RayError):
        return "a worker's process or its node died."
    # RLlib sometimes raises another error while it handles the loss of a worker.
    return None if error is None else restart_cause(error.__context__)
