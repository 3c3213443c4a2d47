"""MLflow, at ``MLFLOW_TRACKING_URI``."""

import os
import re
import time
from typing import Any

import mlflow
from mlflow.entities import Metric, Param

from rlsweep.results.events import Point
from rlsweep.sweep.tracking import fitted

_STATUSES = {"finished": "FINISHED", "failed": "FAILED"}
_LONGEST_NAME, _LONGEST_VALUE = 250, 6000


class Tracker:
    queues = False

    def __init__(self, experiment: str) -> None:
        self._client = client = mlflow.MlflowClient()
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or fitted(experiment, _LONGEST_NAME)
        found = client.get_experiment_by_name(name)
        self._experiment = found.experiment_id if found else client.create_experiment(name)
        created = client.get_experiment(self._experiment).creation_time
        self.destination = f"{client.tracking_uri} {name} {created}"
        self._params: dict[str, list[Param]] = {}

    def open(self, run: str | None, name: str, group: str, settings: dict[str, Any]) -> str:
        if run is None:
            tags, name = {"variant": fitted(group, _LONGEST_VALUE)}, fitted(name, _LONGEST_NAME)
            run = str(
                self._client.create_run(self._experiment, tags=tags, run_name=name).info.run_id
            )
        else:
            self._client.update_run(run, "RUNNING")
        # These go with the first points. Refused here, they would leave a new run at each try.
        self._params[run] = [
            Param(_allowed(key), fitted(str(value), _LONGEST_VALUE))
            for key, value in settings.items()
        ]
        return run

    def log(self, run: str, points: list[Point]) -> None:
        now = time.time_ns() // 1_000_000
        metrics = [
            Metric(_allowed(tag), value, now, env_steps)
            for env_steps, scalars in points
            for tag, value in scalars.items()
        ]
        self._client.log_batch(run, metrics, self._params.get(run, []), synchronous=True)
        self._params.pop(run, None)

    def close(self, run: str, status: str, summary: dict[str, float]) -> None:
        # In MLflow's file store a name is a path, so none may be another's folder.
        figures = {f"summary/{name}": value for name, value in summary.items()}
        self.log(run, [(int(summary["env_steps"]), figures)])
        self._client.set_terminated(run, _STATUSES.get(status, "KILLED"))


def _allowed(name: str) -> str:
    """Users' own keys may hold characters that MLflow refuses, or read as another path."""
    parts = re.sub(r"[^\w./ -]", "_", name).split("/")
    return fitted(name, _LONGEST_NAME, "/".join(part.strip(". ") or "_" for part in parts))
