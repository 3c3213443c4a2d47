"""One run: hold the folder, train what it is missing, and stop in good order."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rlsweep.errors import StorageError
from rlsweep.planning.cpus import bundles, is_oversubscribed
from rlsweep.planning.order import running_order
from rlsweep.planning.trials import Trial, trials_of
from rlsweep.results.lease import lease
from rlsweep.results.store import Store
from rlsweep.sweep.index import Index, commit_of
from rlsweep.sweep.local_ray import scratch_folder
from rlsweep.sweep.missing import Standing, retarget, standings
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.progress import Display
from rlsweep.sweep.session import Session, StoppedError
from rlsweep.sweep.venue import Venue, launch_for, local_notes
from rlsweep.training.job import Job


@dataclass(frozen=True)
class Outcome:
    failed: int
    stopped: bool
    signalled: bool


@dataclass(frozen=True)
class Run:
    store: Store
    plan: Plan
    venue: Venue
    index: Index
    session: Session
    display: Display

    def complete(self, trials: Sequence[Trial], alongside: Sequence[Trial] = ()) -> list[Trial]:
        """Train these to their end, and return them under the ids that they are stored by."""
        found = standings(self.store, trials)
        trials = [standing.trial for standing in found]
        earlier = len(self.index.write([*alongside, *trials]).earlier)
        for note in _standing_notes(found, earlier):
            self.display.note(note)
        for standing in found:
            if standing.state == "kept":
                retarget(self.store, standing)
        self.train([standing for standing in found if standing.state != "kept"])
        return trials

    def train(self, wanted: Sequence[Standing], stop_at: int | None = None) -> None:
        jobs = [self._job(trial, stop_at) for trial in running_order([s.trial for s in wanted])]
        self.display.expect(jobs, {standing.trial.id: standing.saved_at for standing in wanted})
        self.session.run(jobs)

    def _job(self, trial: Trial, stop_at: int | None) -> Job:
        planned, cores = trial.planned, self.venue.cores
        check = self.plan.check(planned)
        return Job(
            location=self.store.folder.location,
            trial=trial.id,
            variant=planned.name,
            seed=trial.seed,
            settings=planned.settings,
            batch=planned.batch,
            engine=planned.engine,
            recipe=self.plan.recipe(planned),
            stop_at=stop_at or planned.settings.steps,
            target_return=planned.target_return,
            bundles=bundles(planned.settings, cores),
            oversubscribed=cores is not None and is_oversubscribed(planned.settings, cores),
            obeys_seed=check is None or check.obeys_seed,
            autograd=planned.settings.resources.gpus > 0,
        )


def run_sweep(plan: Plan, store: Store, venue: Venue, display: Display) -> Outcome:
    with lease(store.folder) as token, scratch_folder() as scratch:
        plan = plan.for_folder(store.find_sweep())
        for note in local_notes(plan, venue.max_concurrent) if venue.address is None else []:
            display.note(note)
        index = Index(store, plan, venue.commit or commit_of(plan.experiment.base_dir))
        launch = launch_for(plan, venue, store.folder.location, Path(scratch), token)
        session, stopped = Session(launch, display, venue.time_limit_s), False
        run, judged = Run(store, plan, venue, index, session, display), None
        try:
            with session:
                if plan.experiment.search is None:
                    run.complete(trials_of(plan.variants))
                else:
                    from rlsweep.sweep.search.course import run_search

                    judged = run_search(run)
        except StoppedError:
            stopped = True
        finally:
            display.close()
        _record_failures(store, session.errors)
    failed = [trial for trial in session.errors if judged is None or trial in judged]
    return Outcome(len(failed), stopped, session.signals > 0)


def _record_failures(store: Store, errors: dict[str, str]) -> None:
    """A trial that failed because it could not write has not recorded that itself."""
    for trial, manifest in store.manifests(list(errors)).items():
        if manifest.status != "failed":
            with suppress(StorageError):
                store.mark(trial, "failed", errors[trial])


def _standing_notes(found: Sequence[Standing], earlier: int) -> list[str]:
    counts = Counter(standing.state for standing in found)
    notes = []
    if counts["new"] < len(found):
        notes.append(
            f"Trials: {counts['kept']} kept, {counts['continued']} continued, {counts['new']} new."
        )
    if rescored := sum(s.is_trained and s.state != "kept" for s in found):
        notes.append(
            f"The evaluation or record_info settings changed, so {rescored} finished trials get "
            "their final scores again. What they recorded during training stays as it was."
        )
    if earlier:
        notes.append(
            f"{earlier} stored trials no longer match the experiment or its env's source. They are "
            "kept apart; `rlsweep table --earlier` shows them."
        )
    return notes
