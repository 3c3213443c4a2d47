"""Training whatever a folder is missing of some trials."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.errors import RlsweepError
from rlsweep.planning.cpus import bundles, is_oversubscribed
from rlsweep.planning.trials import PlannedVariant, running_order
from rlsweep.results.late_files import LateFiles
from rlsweep.results.migrations.trials import pin_workers
from rlsweep.results.records import Manifest
from rlsweep.results.store import Store
from rlsweep.spec.trial import Trial
from rlsweep.sweep.fit import memory_of
from rlsweep.sweep.index import Index
from rlsweep.sweep.missing import StoredTrial, drop_scores, find_stored, retarget
from rlsweep.sweep.options import RunOptions
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.progress import Display
from rlsweep.sweep.session import Session
from rlsweep.training.job import Job


@dataclass(frozen=True)
class TrialRunner:
    store: Store
    plan: Plan
    options: RunOptions
    index: Index
    session: Session
    display: Display

    def complete(
        self,
        trials: Sequence[Trial[PlannedVariant]],
        alongside: Sequence[Trial[PlannedVariant]] = (),
    ) -> list[Trial[PlannedVariant]]:
        """Train these to their end, and return them under the ids that they are stored by."""
        return self.complete_stored(self.find(trials), alongside)

    def find(self, trials: Sequence[Trial[PlannedVariant]]) -> list[StoredTrial]:
        """What the folder holds of them. Call it before the index is written with them."""
        found = find_stored(self.store, trials)
        for stored in found:
            if stored.is_timed_otherwise:
                pin_workers(self.store, stored.trial.id, stored.manifest)
        return found

    def complete_stored(
        self, before: Sequence[StoredTrial], alongside: Sequence[Trial[PlannedVariant]] = ()
    ) -> list[Trial[PlannedVariant]]:
        """As ``complete``. A finished trial that goes on comes back under a new id."""
        found = self.index.continued_apart(before)
        copied = [old for old, new in zip(before, found, strict=True) if old is not new]
        trials = [stored.trial for stored in found]
        earlier = len(self.index.write([*alongside, *trials]).earlier)
        for note in _notes(found, earlier, copied):
            self.display.note(note)
        for stored in found:
            if stored.is_scored_otherwise:
                drop_scores(self.store, stored)
            if stored.state == "kept":
                retarget(self.store, stored)
        self.train([stored for stored in found if stored.state != "kept"])
        return trials

    def train(self, wanted: Sequence[StoredTrial], stop_at: int | None = None) -> None:
        jobs = [self._job(trial, stop_at) for trial in running_order([s.trial for s in wanted])]
        self.display.expect(jobs, {stored.trial.id: stored.saved_at for stored in wanted})
        self.session.run(jobs)

    def require_stored(
        self,
        trials: Sequence[Trial[PlannedVariant]],
        is_done: Callable[[Manifest], bool] = lambda manifest: manifest.status == "finished",
    ) -> None:
        """A result that storage lost, or does not show yet, must decide no wave and no search."""
        session = self.session
        for trial, manifest in self.store.manifests([trial.id for trial in trials]).items():
            failed_itself = trial in session.errors and trial not in session.storage_failures
            if not is_done(manifest) and not failed_itself:
                place = self.store.folder.place(f"trials/{trial}")
                raise RlsweepError(
                    f"{place}: this trial's result could not be read back, so nothing was decided "
                    "without it.\n  Run the same command again once the storage answers."
                )

    def _recording(self, env: ResolvedEnv) -> ResolvedEnv:
        return env.recording(LateFiles(self.store.folder, env.facts.source_hash))

    def _job(self, trial: Trial[PlannedVariant], stop_at: int | None) -> Job:
        planned, cores = trial.variant, self.options.cores
        check, memory = self.plan.check(planned), memory_of(self.plan, planned)
        return Job(
            location=self.store.folder.location,
            trial=trial.id,
            variant=planned.name,
            seed=trial.seed,
            settings=planned.settings,
            batch=planned.batch,
            engine=planned.engine,
            resolved=self._recording(self.plan.resolved(planned)),
            stop_at=stop_at or planned.settings.steps,
            target_return=planned.target_return,
            bundles=bundles(planned.settings, cores, memory),
            memory=memory,
            oversubscribed=cores is not None and is_oversubscribed(planned.settings, cores),
            obeys_seed=check is None or check.obeys_seed,
            autograd=planned.settings.resources.gpus > 0,
            evaluation_env=self._recording(self.plan.evaluation_env(planned))
            if planned.scoring
            else None,
            scoring=planned.scoring,
            start=planned.start.for_seed(trial.seed) if planned.start else None,
            network=planned.network,
            demonstrations=planned.demonstrations,
        )


def _notes(found: Sequence[StoredTrial], earlier: int, copied: Sequence[StoredTrial]) -> list[str]:
    counts = Counter(stored.state for stored in found)
    notes = []
    if counts["new"] < len(found):
        notes.append(
            f"Trials: {counts['kept']} kept, {counts['continued']} continued, {counts['new']} new."
        )
    if moved := sum(stored.is_scored_otherwise for stored in found):
        notes.append(
            f"The evaluation env or evaluation.greedy changed, so {moved} trials are scored again "
            "without being trained again. `best` is chosen anew, but only from the old best policy "
            "and what comes after the last save; for a whole evaluation curve, use another --out."
            + (" `rlsweep table --earlier` shows the old scores." if copied else "")
        )
    rescored = sum(s.is_trained and s.state != "kept" and not s.is_scored_otherwise for s in found)
    if rescored:
        notes.append(
            f"The evaluation or record_info settings changed, so {rescored} finished trials get "
            "their final scores again. What they recorded during training stays as it was."
        )
    if longer := sum(not stored.is_trained for stored in copied):
        notes.append(
            f"{longer} finished trials go on to more steps, under new ids. The old ones stay: "
            "`rlsweep table --earlier` shows them, and the old `steps` brings them back."
        )
    if retimed := sum(s.is_timed_otherwise and s.is_trained for s in found):
        notes.append(
            f"{retimed} trials ran with another number of workers, which changes nothing that is "
            "learned. Their timings are left out; to time worker counts, sweep over them."
        )
    if (earlier := earlier - len(copied)) > 0:
        notes.append(
            f"{earlier} stored trials no longer match the experiment or its env's source. They are "
            "kept apart; `rlsweep table --earlier` shows them."
        )
    return notes
