"""The Tune Trainable. RLlib is imported when a trial starts, so never in the driver."""

from typing import Any

from ray import tune

from rlsweep.envs.watchdog import may_end_process
from rlsweep.importing import own_process
from rlsweep.training.attempt import Attempt, restart_cause
from rlsweep.training.build import EngineBuilder


class TrialTrainable(tune.Trainable):
    _fault: Exception | None = None

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([dict(bundle) for bundle in config["job"].bundles])

    def setup(self, config: dict[str, Any]) -> None:
        own_process()
        may_end_process()
        self._builder = EngineBuilder()
        self._attempt = Attempt(config["job"], self._builder)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._attempt.close()
        self._attempt = Attempt(new_config["job"], self._builder)
        return True

    def step(self) -> dict[str, Any]:
        if self._fault is not None:
            raise self._fault
        try:
            result = self._attempt.advance()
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
