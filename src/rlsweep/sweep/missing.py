"""What a results folder already holds of each trial. The store, not Tune, decides what to run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rlsweep.planning.trials import Trial, digest
from rlsweep.results.records import Manifest
from rlsweep.results.store import Store
from rlsweep.results.summary import CURVE_COLUMNS, training_figures
from rlsweep.training.job import evaluation_record


@dataclass(frozen=True)
class Standing:
    trial: Trial
    manifest: Manifest

    @property
    def saved_at(self) -> int:
        return self.manifest.checkpoint.env_steps if self.manifest.checkpoint else 0

    @property
    def is_trained(self) -> bool:
        return (
            self.manifest.status == "finished"
            and self.saved_at >= self.trial.planned.settings.steps
        )

    @property
    def state(self) -> Literal["kept", "continued", "new"]:
        if self.is_trained and self.manifest.evaluation == evaluation_record(
            self.trial.planned.settings
        ):
            return "kept"
        return "continued" if self.saved_at else "new"


def standings(store: Store, trials: Sequence[Trial]) -> list[Standing]:
    """Where a stored trial cannot become the one asked for, that one gets an id of its own."""
    manifests = store.manifests([trial.id for trial in trials])
    found = [Standing(trial, manifests[trial.id]) for trial in trials]
    for index, standing in enumerate(found):
        if not _can_become(standing):
            trial = standing.trial
            trial = replace(trial, id=digest([trial.id, trial.planned.settings.steps]))
            found[index] = Standing(trial, store.manifests([trial.id])[trial.id])
    return found


def retarget(store: Store, standing: Standing) -> None:
    """Work out a kept trial's time to target again, if ``target_return`` has changed."""
    summary, trial = standing.manifest.summary, standing.trial
    if summary.target_return != trial.planned.target_return:
        episodes = store.rows(trial.id, "episodes", CURVE_COLUMNS)
        iterations = store.rows(trial.id, "iterations")
        figures = training_figures(
            episodes, iterations, summary.env_steps, trial.planned.target_return
        )
        changes = {"summary": summary.model_copy(update=figures)}
        store.write_manifest(trial.id, standing.manifest.model_copy(update=changes))


def _can_become(standing: Standing) -> bool:
    """A trial cannot be shortened, and only the fast engine goes on as a longer run would have."""
    planned = standing.trial.planned
    if not standing.saved_at or standing.manifest.steps == planned.settings.steps:
        return True
    round_size = planned.batch.steps_per_round
    end = math.ceil(planned.settings.steps / round_size) * round_size
    return planned.engine == "fast" and standing.saved_at <= end
