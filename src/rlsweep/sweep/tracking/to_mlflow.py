"""MLflow, at ``MLFLOW_TRACKING_URI``."""

import os
import re
import time
from typing import Any

import mlflow
from mlflow.entities import Metric, Param

from rlsweep.results.events import Point

_STATUSES = {"finished": "FINISHED", "failed": "FAILED"}


class Tracker:
    def __init__(self, experiment: str) -> None:
        self._client = client = mlflow.MlflowClient()
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", experiment)
        found = client.get_experiment_by_name(name)
        self._experiment = found.experiment_id if found else client.create_experiment(name)
        created = client.get_experiment(self._experiment).creation_time
        self.destination = f"{client.tracking_uri} {name} {created}"

    def open(self, run: str | None, name: str, group: str, settings: dict[str, Any]) -> str:
        if run is not None:
            self._client.update_run(run, "RUNNING")
            return run
        info = self._client.create_run(
            self._experiment, tags={"variant": group}, run_name=name
        ).info
        params = [Param(_allowed(key), str(value)) for key, value in settings.items()]
        self._client.log_batch(info.run_id, params=params)
        return str(info.run_id)

    def log(self, run: str, points: list[Point]) -> None:
        now = time.time_ns() // 1_000_000
        metrics = [
            Metric(_allowed(tag), value, now, env_steps)
            for env_steps, scalars in points
            for tag, value in scalars.items()
        ]
        self._client.log_batch(run, metrics=metrics)

    def close(self, run: str, status: str, summary: dict[str, float]) -> None:
        # In MLflow's file store a name is a path, so none may be another's folder.
        figures = {f"summary/{name}": value for name, value in summary.items()}
        self.log(run, [(int(summary["env_steps"]), figures)])
        self._client.set_terminated(run, _STATUSES.get(status, "KILLED"))


def _allowed(name: str) -> str:
    """Users' own keys may hold characters that MLflow refuses."""
    return re.sub(r"[^\w./ -]", "_", name)[:250]
