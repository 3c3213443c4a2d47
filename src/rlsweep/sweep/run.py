"""One run: hold the folder, train what it is missing, and stop in good order."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rlsweep.errors import StorageError
from rlsweep.evaluation.baselines.stored import write_baselines
from rlsweep.planning.trials import trials_of
from rlsweep.results.lease import lease
from rlsweep.results.seeds import clear_seeds
from rlsweep.results.store import Store
from rlsweep.sweep.clips import record_clips
from rlsweep.sweep.driver.launch import scratch_folder
from rlsweep.sweep.final_scores import play_missing
from rlsweep.sweep.index import Index, commit_of
from rlsweep.sweep.options import RunOptions, launch_for, run_notes
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.progress import Display
from rlsweep.sweep.ray_session import RaySession
from rlsweep.sweep.session import Session, StoppedError
from rlsweep.sweep.trial_runner import TrialRunner


@dataclass(frozen=True)
class Outcome:
    failed: int
    stopped: bool
    signalled: bool
    unscored: int = 0
    """How many baselines, and trials on the test env, could not be played."""

    @property
    def exit_status(self) -> int:
        return 130 if self.stopped else 1 if self.failed or self.unscored else 0


def run_sweep(
    plan: Plan,
    store: Store,
    options: RunOptions,
    display: Display,
    meanwhile: Callable[[], None] = lambda: None,
) -> Outcome:
    """``meanwhile`` is called in a thread, while this process only waits for Ray."""
    with lease(store.folder) as token, scratch_folder() as scratch:
        store.begin_run()
        plan = plan.for_folder(store.sweep_to_continue())
        for note in run_notes(plan, options):
            display.note(note)
        index = Index(store, plan, options.commit or commit_of(plan.experiment.base_dir))
        write_baselines(store, plan.baselines.values())
        session: Session
        if options.in_process:
            from rlsweep.sweep.in_process import InProcessSession

            session = InProcessSession(store, display, options.time_limit_s)
        else:
            launch = launch_for(plan, options, store.folder.location, Path(scratch), token)
            session = RaySession(store, display, options.time_limit_s, launch, meanwhile)
        run = TrialRunner(store, plan, options, index, session, display)
        judged, stopped, unscored = None, False, 0
        try:
            with session:
                judged = _train(run)
                session.end_training()
                display.close()
                unscored = play_missing(run)
                record_clips(run)
        except StoppedError:
            stopped = True
        finally:
            display.close()
        _record_failures(store, session.errors)
    failed = [trial for trial in session.errors if judged is None or trial in judged]
    return Outcome(len(failed), stopped, session.signals > 0, unscored)


def _train(run: TrialRunner) -> set[str] | None:
    """Waves of seeds, a grid or a search. Returns the trials that must not fail, or None for all.

    A grid starts sooner without the statistics and Optuna, which the other two import.
    """
    experiment = run.plan.experiment
    if auto := experiment.auto_seeds:
        from rlsweep.sweep.waves import run_waves

        run_waves(run, run.plan.variants, auto, range(auto.max))
        return None
    clear_seeds(run.store)
    if experiment.search is None:
        run.complete(trials_of(run.plan.variants))
        return None
    from rlsweep.sweep.search.search_run import run_search

    return run_search(run)


def _record_failures(store: Store, errors: dict[str, str]) -> None:
    """A trial that failed because it could not write has not recorded that itself."""
    for trial, error in errors.items():
        with suppress(StorageError):
            # A finished trial that could not be opened to be scored again is still finished.
            if store.manifest(trial).status not in ("failed", "finished"):
                store.mark(trial, "failed", error)
