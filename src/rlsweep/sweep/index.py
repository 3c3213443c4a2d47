"""Writing ``sweep.json``: the trials that a folder should hold, and what made them."""

from collections.abc import Sequence

from rlsweep.planning.identity import later_options
from rlsweep.planning.trials import PlannedVariant, Trial, digest
from rlsweep.results.records import (
    EarlierTrial,
    EnvRecord,
    SweepRecord,
    TrialRecord,
    VariantRecord,
)
from rlsweep.results.store import Store
from rlsweep.results.writer import copy_trial
from rlsweep.spec.experiment import text_of
from rlsweep.sweep.missing import StoredTrial
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.run_record import this_run


class Index:
    """Trials that the experiment no longer asks for stay in the folder, listed as earlier ones."""

    def __init__(self, store: Store, plan: Plan, commit: str | None) -> None:
        self._store, self._plan = store, plan
        before = store.find_sweep() or SweepRecord(name="", engine="")
        self._earlier = stored_trials(store, before)
        self._envs = dict(before.envs)
        self._runs = [*before.runs, this_run(plan, commit)]

    def keep_finished(self, found: Sequence[StoredTrial]) -> int:
        """Copy the finished trials that are about to go on to more steps, as earlier trials."""
        records = {trial.id: trial for trial in self._earlier}
        taken, count = {*records, *(stored.trial.id for stored in found)}, 0
        for stored in found:
            key, manifest = stored.trial.id, stored.manifest
            record = records.get(key)
            if manifest.status != "finished" or stored.is_trained or record is None:
                continue
            # Otherwise the run that raised `steps` in the index has made the copy.
            if record.variant.steps <= stored.saved_at:
                copy = digest([key, manifest.steps])
                while copy in taken:
                    copy = digest([copy, manifest.steps])
                copy_trial(self._store, key, self._store, copy)
                self._earlier.append(record.model_copy(update={"id": copy}))
                count += 1
        return count

    def write(self, trials: Sequence[Trial]) -> SweepRecord:
        plan, current = self._plan, {trial.id for trial in trials}
        variants = list({trial.planned.name: trial.planned for trial in trials}.values())
        labels = _env_labels(variants)
        records = {v.name: self._variant(v, labels[digest(v.task)]) for v in variants}
        # A copy is of no use once `steps` is back and its trial has not moved.
        same = {(t.planned.name, t.seed) for t in trials if t.planned.phase != "search"}
        earlier = [
            old
            for old in self._earlier
            if old.id not in current
            and not (
                (old.variant.name, old.seed) in same and old.variant == records[old.variant.name]
            )
        ]
        sweep = SweepRecord(
            name=plan.experiment.name,
            engine=plan.engine,
            defaults=dict(plan.defaults),
            experiment=plan.experiment.text,
            variants=list(records.values()),
            trials=[TrialRecord(id=t.id, variant=t.planned.name, seed=t.seed) for t in trials],
            earlier=earlier,
            envs=self._envs,
            runs=self._runs,
        )
        self._store.write_sweep(sweep)
        return sweep

    def _variant(self, planned: PlannedVariant, label: str) -> VariantRecord:
        settings, batch, resolved = planned.settings, planned.batch, self._plan.resolved(planned)
        key = digest([planned.task, settings.as_written()["record_info"], *sorted(later_options(settings).items())])
        if key not in self._envs or self._envs[key].sources != list(resolved.sources):
            for name, data in resolved.sources.items():
                self._store.folder.write(f"source/{key}/{name}", data)
        check = self._plan.check(planned)
        self._envs[key] = EnvRecord(
            recipe=resolved.to_json(),
            sources=list(resolved.sources),
            random_return=check.random_return if check else None,
        )
        return VariantRecord(
            name=planned.name,
            group=planned.variant.group,
            swept=dict(planned.variant.swept),
            settings=settings.as_written(),
            env=label,
            env_key=key,
            algorithm=settings.algorithm,
            engine=planned.engine,
            workers=settings.workers,
            num_envs=batch.num_envs,
            steps=settings.steps,
            steps_per_round=batch.steps_per_round,
            minibatch_size=batch.minibatch_size,
            gradient_steps_per_round=float(batch.gradient_steps_per_round),
            target_return=planned.target_return,
            phase=planned.phase,
            identity=planned.identity,
        )


def stored_trials(store: Store, sweep: SweepRecord) -> list[EarlierTrial]:
    """The trials of an index, current or earlier, that have anything stored."""
    manifests = store.manifests([trial.id for trial in sweep.trials])
    pending = {key for key, manifest in manifests.items() if manifest.status == "pending"}
    return [trial for trial in sweep.all_trials() if trial.id not in pending]


def _env_labels(variants: Sequence[PlannedVariant]) -> dict[str, str]:
    """An env's name, with whatever tells it from others of that name in the sweep."""
    tasks = {}
    for variant in variants:
        task = dict(variant.task)
        options = {f"{key}": value for key, value in task.pop("env_config").items()}
        tasks[digest(variant.task)] = (
            task.pop("env"),
            {**options, **{f" {k}": v for k, v in task.items()}},
        )
    labels = {}
    for key, (name, options) in tasks.items():
        others = [other for twin, other in tasks.values() if twin == name]
        differing = [k for k in options if any(other.get(k, ...) != options[k] for other in others)]
        labels[key] = " ".join([name, *(f"{k.strip()}={text_of(options[k])}" for k in differing)])
    return labels
