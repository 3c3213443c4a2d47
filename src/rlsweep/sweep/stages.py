"""What a search and ``seeds: auto`` share: they train in stages, and judge each before the next."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rlsweep.errors import RlsweepError
from rlsweep.planning.trials import PlannedVariant, Trial
from rlsweep.results.records import Manifest
from rlsweep.sweep.trial_runner import TrialRunner


def with_seeds(planned: PlannedVariant, seeds: Sequence[int]) -> PlannedVariant:
    settings = planned.settings.model_copy(update={"seeds": tuple(seeds)})
    return replace(planned, variant=replace(planned.variant, settings=settings))


def require_stored(
    run: TrialRunner,
    trials: Sequence[Trial],
    is_done: Callable[[Manifest], bool] = lambda manifest: manifest.status == "finished",
) -> None:
    """After training: a result that storage lost, or does not show yet, must decide nothing."""
    for trial, manifest in run.store.manifests([trial.id for trial in trials]).items():
        failed_itself = trial in run.session.errors and trial not in run.session.storage_failures
        if not is_done(manifest) and not failed_itself:
            place = run.store.folder.place(f"trials/{trial}")
            raise RlsweepError(
                f"{place}: this trial's result could not be read back, so nothing was decided "
                "without it.\n  Run the same command again once the storage answers."
            )
