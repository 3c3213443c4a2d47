"""The Tune Trainable. RLlib is imported when a trial starts, so never in the driver."""

import time
from collections.abc import Callable
from typing import Any

from ray import tune

from rlsweep.envs.watchdog import may_end_process
from rlsweep.importing import own_process
from rlsweep.training.attempt import STEP_SECONDS, Attempt, restart_cause
from rlsweep.training.build import EngineBuilder

# Clouds give notice 30 s to two minutes ahead.
_NOTICE_EVERY_S = 2.0


class TrialTrainable(tune.Trainable):
    """On a cluster the config has ``has_notice``, which says whether the trial must move."""

    _fault: Exception | None = None
    _seconds = STEP_SECONDS

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([dict(bundle) for bundle in config["job"].bundles])

    def setup(self, config: dict[str, Any]) -> None:
        own_process()
        may_end_process()
        self._builder = EngineBuilder()
        self._has_notice: Callable[[], bool] | None = config.get("has_notice")
        self._notice_due = 0.0
        self._attempt = Attempt(config["job"], self._builder)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._attempt.close()
        self._attempt = Attempt(new_config["job"], self._builder)
        return True

    def train_for(self, seconds: float) -> dict[str, Any]:
        self._seconds = seconds
        return self.train()

    def step(self) -> dict[str, Any]:
        if self._fault is not None:
            raise self._fault
        try:
            if self._must_move():
                self._attempt.close()
                # Only a failure makes Tune give up these processes, and so their nodes.
                self._fault = RuntimeError("The trial left a node that was given notice.")
                return {"fault": "its node is being taken away, so it saved first.", "moved": True}
            result = self._attempt.advance(self._seconds)
            if result["done"]:
                self._attempt.close()
        except Exception as error:
            # Tune tells its searcher no cause, so the cause goes ahead as a result.
            self._fault = error
            return {"fault": restart_cause(error) or str(error)}
        return result

    def cleanup(self) -> None:
        try:
            self._attempt.close()
        finally:
            self._builder.close()

    def _must_move(self) -> bool:
        if self._has_notice is None or time.monotonic() < self._notice_due:
            return False
        self._notice_due = time.monotonic() + _NOTICE_EVERY_S
        return self._has_notice()
