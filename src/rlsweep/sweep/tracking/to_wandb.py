"""Weights & Biases, as ``wandb login`` and the ``WANDB_*`` variables set it up."""

import os
import re
from typing import Any

import wandb

from rlsweep.results.events import Point
from rlsweep.sweep.tracking import fitted

_LONGEST_NAME = 128


class Tracker:
    queues = True

    def __init__(self, experiment: str) -> None:
        project = fitted(re.sub(r"[/\\#?%:]", "_", experiment), _LONGEST_NAME)
        self._project = os.environ.get("WANDB_PROJECT") or project
        settings = wandb.setup().settings
        self.destination = f"{settings.base_url} {settings.entity} {self._project} {settings.mode}"
        self._runs: dict[str, Any] = {}

    def open(self, run: str | None, name: str, group: str, settings: dict[str, Any]) -> str:
        opened = wandb.init(
            project=self._project,
            id=run,
            resume="allow" if run else None,
            name=fitted(name, _LONGEST_NAME),
            group=fitted(group, _LONGEST_NAME),
            config=settings,
            reinit="create_new",
            # This process only reads files, so its output, load and code say nothing of the trial.
            settings=wandb.Settings(
                console="off",
                save_code=False,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
            ),
        )
        opened.define_metric("*", step_metric="env_steps")
        self._runs[opened.id] = opened
        return str(opened.id)

    def log(self, run: str, points: list[Point]) -> None:
        for env_steps, scalars in points:
            self._runs[run].log({"env_steps": env_steps, **scalars})

    def close(self, run: str, status: str, summary: dict[str, float]) -> None:
        opened = self._runs.pop(run)
        opened.summary.update({**summary, "status": status})
        opened.finish(exit_code=int(status == "failed"))
