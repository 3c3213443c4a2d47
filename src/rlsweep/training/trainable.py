"""The Tune Trainable. RLlib is imported when a trial starts, so never in the driver."""

import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ray import tune
from ray.exceptions import RayError

from rlsweep.errors import EnvTimeoutError, RlsweepError, StorageError, TrialError
from rlsweep.results.store import Store
from rlsweep.training.job import Job
from rlsweep.training.process import load_rllib

if TYPE_CHECKING:
    from rlsweep.training.trial import TrialRun

# How often Tune hears from a trial, and so about how long it takes to stop one.
STEP_SECONDS = 1.0

_log = logging.getLogger(__name__)


class TrialTrainable(tune.Trainable):
    """A fault that would only recur fails the trial. Any other is raised, to restart it."""

    _algorithm: Any = None
    _fault: Exception | None = None
    _run: "TrialRun | None" = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([dict(bundle) for bundle in config["job"].bundles])

    def setup(self, config: dict[str, Any]) -> None:
        self._job: Job = config["job"]
        self._began = time.perf_counter()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._pause()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        if self._fault is not None:
            raise self._fault
        try:
            result = self._advance()
            if self._run is None and self._algorithm is not None:
                self._algorithm.ask("stop")
        except Exception as error:
            # Tune tells its searcher no cause, so the cause goes ahead as a result.
            self._fault = error
            timed_out = isinstance(error, EnvTimeoutError)
            return {"fault": str(error) if timed_out else "a worker's process or its node died."}
        return {**result, "done": self._run is None}

    def _advance(self) -> dict[str, Any]:
        # Until this ends well, the run's state may be half a round along and must not be saved.
        run, self._run = self._run, None
        try:
            run = run or self._start()
            if not run.advance(STEP_SECONDS):
                self._run = run
        except Exception as error:
            if _may_pass(error):
                raise
            return {"error": self._fail(run, error)}
        return {"env_steps": run.algorithm.env_steps, "recent_return": run.recent_return()}

    def cleanup(self) -> None:
        try:
            self._pause()
        finally:
            if self._algorithm is not None:
                self._algorithm.stop()

    def _start(self) -> "TrialRun":
        load_rllib()
        from rlsweep.training.build import build_algorithm
        from rlsweep.training.trial import TrialRun

        earlier, self._algorithm = self._algorithm, None
        self._algorithm = build_algorithm(self._job, earlier)
        return TrialRun(self._job, self._algorithm, self._began)

    def _pause(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.save("interrupted")

    def _fail(self, run: "TrialRun | None", error: Exception) -> str:
        if not isinstance(error, RlsweepError):
            _log.exception("Trial %s failed", self._job.trial)
            cause = f"rlsweep failed with {type(error).__name__}: {error}"
            error = TrialError(f"{cause}\nThe traceback is in the run's log.")
        message = str(error)
        # On a full disk even this may fail. The driver then tells the user all the same.
        with suppress(StorageError):
            if run is not None and isinstance(error, TrialError):
                return run.fail(error)
            Store(self._job.location).mark(self._job.trial, "failed", message)
        return message


def _may_pass(error: BaseException | None) -> bool:
    """RLlib sometimes raises another error while it handles the loss of a worker."""
    if error is None:
        return False
    return isinstance(error, RayError | EnvTimeoutError) or _may_pass(error.__context__)
