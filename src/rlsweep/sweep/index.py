"""Writing ``sweep.json``: the trials that a folder should hold, and what made them."""

import json
import platform
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from rlsweep.envs.adapters.opponents import side_name
from rlsweep.envs.checks.check import CheckReport
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.planning.machine import local_cores, total_memory
from rlsweep.planning.trials import PlannedVariant, later_options, task_of
from rlsweep.redaction import masked
from rlsweep.results.records import (
    EnvRecord,
    RunRecord,
    SweepRecord,
    VariantRecord,
    scoring_key,
)
from rlsweep.results.store import Store
from rlsweep.results.trust import trust_own_envs
from rlsweep.results.writer import copy_trial
from rlsweep.spec.names import text_of
from rlsweep.spec.settings import Settings
from rlsweep.spec.trial import Trial, digest
from rlsweep.sweep.missing import StoredTrial
from rlsweep.sweep.plan import Plan

_PACKAGES = ("rlsweep", "ray", "torch", "gymnasium", "numpy")


class Index:
    """Trials that the experiment no longer asks for stay in the folder, listed as earlier ones."""

    def __init__(self, store: Store, plan: Plan, commit: str | None) -> None:
        self._store, self._plan = store, plan
        before = store.find_sweep() or SweepRecord(name="", engine="")
        self._earlier = stored_trials(store, before)
        self._envs = dict(before.envs)
        self.variants: dict[str, PlannedVariant] = {}
        """Those that it lists, by name."""
        self._written: set[str] = set()
        self._runs = [*before.runs, _this_run(plan, commit)]

    def continued_apart(self, found: Sequence[StoredTrial]) -> list[StoredTrial]:
        """A finished trial that is to go on, or to be scored otherwise, does so as a copy.

        So an id names the same policies and scores for good.
        """
        records = {trial.id: trial.variant for trial in self._earlier}
        taken, result = {*records, *(stored.trial.id for stored in found)}, []
        for stored in found:
            key, planned = stored.trial.id, stored.trial.variant
            if stored.manifest.status == "finished" and self._changes(stored, records.get(key)):
                copy = key
                while copy in taken:
                    copy = digest([copy, planned.settings.steps, planned.evaluation])
                taken.add(copy)
                copy_trial(self._store, key, self._store, copy)
                stored = replace(stored, trial=replace(stored.trial, id=copy))
            result.append(stored)
        return result

    def _changes(self, stored: StoredTrial, listed: VariantRecord | None) -> bool:
        """Where the index already asks for the change, the run that wrote it made the copy."""
        if listed is None or stored.state == "kept":
            return False
        planned = stored.trial.variant
        return (
            (not stored.is_trained and listed.steps <= stored.saved_at)
            or listed.scoring_key != self._scoring_key(planned)
            or listed.settings.get("evaluation") != planned.settings.as_written()["evaluation"]
        )

    def write(self, trials: Sequence[Trial[PlannedVariant]]) -> SweepRecord:
        plan, current = self._plan, {trial.id for trial in trials}
        self.variants = {trial.variant.name: trial.variant for trial in trials}
        variants = list(self.variants.values())
        labels = _env_labels([*(v.task for v in variants), *map(self._scoring_task, variants)])
        records = {variant.name: self._variant(variant, labels) for variant in variants}
        sweep = SweepRecord(
            name=plan.experiment.name,
            engine=plan.engine,
            defaults=dict(plan.defaults),
            derives_settings=plan.deriver.derives_settings,
            derivations=plan.deriver.derivations,
            experiment=plan.experiment.text,
            variants=list(records.values()),
            trials=[Trial(t.id, records[t.variant.name], t.seed, t.identity) for t in trials],
            earlier=[old for old in self._earlier if old.id not in current],
            envs=self._envs,
            runs=self._runs,
        )
        self._store.write_sweep(sweep)
        return sweep

    def _scoring_key(self, planned: PlannedVariant) -> str:
        return planned.scoring or scoring_key(self._plan.resolved(planned).to_json(), greedy=True)

    def _scoring_task(self, planned: PlannedVariant) -> dict[str, Any]:
        return task_of(planned.settings.for_evaluation(), self._plan.evaluation_env(planned).facts)

    def _add_env(self, settings: Settings, env: ResolvedEnv, check: CheckReport | None) -> str:
        """Store an env's recipe and source. Returns its key."""
        options = settings.as_written()["record_info"], *sorted(later_options(settings).items())
        key = digest([task_of(settings, env.facts), *options])
        if key in self._written:
            return key
        self._written.add(key)
        trust_own_envs([env])
        for name, data in env.sources.items():
            if self._store.folder.read(path := f"source/{key}/{name}") != data:
                self._store.folder.write(path, data)
        record = self._envs.get(key) or EnvRecord(recipe={}, sources=[])
        changes: dict[str, Any] = {"recipe": env.to_json(), "sources": list(env.sources)}
        if check:
            changes["warnings"] = list(check.warnings)
        # Tables have been read against the first baseline, so it stands.
        if check and record.random_return is None:
            changes |= {
                "random_return": check.random_return,
                "random_std": check.random_std,
                "random_episodes": check.episodes,
                "random_success_rate": check.random_success_rate,
            }
        self._envs[key] = record.model_copy(update=changes)
        return key

    def _variant(self, planned: PlannedVariant, labels: dict[str, str]) -> VariantRecord:
        plan, settings, batch = self._plan, planned.settings, planned.batch
        key = scorer = self._add_env(settings, plan.resolved(planned), plan.check(planned))
        if planned.scoring:
            env, check = plan.evaluation_env(planned), plan.evaluation_check(planned)
            scorer = self._add_env(settings.for_evaluation(), env, check)
        scoring_label = labels[digest(self._scoring_task(planned))]
        facts = plan.evaluation_env(planned).facts
        return VariantRecord(
            name=planned.name,
            group=planned.group,
            swept=dict(planned.swept),
            settings=settings.as_written(),
            json_losses=settings.json_losses,
            pip=list(plan.experiment.pip),
            env=labels[digest(planned.task)],
            env_key=key,
            algorithm=settings.algorithm,
            reasons=planned.reasons,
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
            scoring_key=self._scoring_key(planned),
            scoring_env=scoring_label if settings.greedy else f"{scoring_label} (sampled)",
            scoring_env_key=scorer,
            greedy=settings.evaluation.greedy if settings.evaluation else True,
            sides=tuple(map(side_name, facts.sides)) if facts.competitive else (),
            **({} if planned.phase == "search" else self._after_training(planned)),
        )

    def _after_training(self, planned: PlannedVariant) -> dict[str, Any]:
        plan, settings = self._plan, planned.settings
        found = plan.baselines_of(planned).items()
        baselines = {
            "baselines": {name: each.identity for name, each in found},
            "trained_baselines": [name for name, each in found if each.is_trained],
        }
        if settings.test is None:
            return baselines
        env = plan.test_env(planned)
        return baselines | {
            "test_key": scoring_key(env.to_json(), settings.greedy),
            "test_env_key": self._add_env(settings.for_test(), env, plan.test_check(planned)),
            "test_episodes": settings.test_episodes,
        }


def stored_trials(store: Store, sweep: SweepRecord) -> list[Trial[VariantRecord]]:
    """The trials of an index, current or earlier, that have anything stored."""
    manifests = store.manifests([trial.id for trial in sweep.trials])
    pending = {key for key, manifest in manifests.items() if manifest.status == "pending"}
    return [trial for trial in sweep.all_trials() if trial.id not in pending]


def _env_labels(tasks: Sequence[dict[str, Any]]) -> dict[str, str]:
    """An env's name, with whatever tells it from others of that name, by its task's digest."""
    envs = {}
    for task in tasks:
        options = {f"{key}": value for key, value in task["env_config"].items()}
        options |= {f" {key}": task[key] for key in ("wrappers", "max_episode_steps")}
        envs[digest(task)] = task["env"], options, task["source"]
    labels: dict[str, str] = {}
    for key, (name, options, source) in envs.items():
        others = [other for twin, other, _ in envs.values() if twin == name]
        differing = [k for k in options if any(other.get(k, ...) != options[k] for other in others)]
        parts = [name, *(f"{k.strip()}={text_of(masked(options[k], k))}" for k in differing)]
        # Options that name data files change the source too, and already say so.
        label = " ".join([*parts, f"source={source}"] if others.count(options) > 1 else parts)
        # Two secrets look the same once masked.
        labels[key] = f"{label} ({len(labels) + 1})" if label in labels.values() else label
    return labels


def commit_of(folder: Path) -> str | None:
    """The git commit around the experiment file, marked if files have changed since."""
    command = ["git", "-C", str(folder), "describe", "--always", "--dirty", "--abbrev=40"]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run([*command, "--exclude=*"], capture_output=True, text=True, timeout=5)
        return done.stdout.strip() or None
    return None


def _this_run(plan: Plan, commit: str | None) -> RunRecord:
    return RunRecord(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={
            "python": platform.python_version(),
            **{p: metadata.version(p) for p in _PACKAGES if _installed(p)},
            **{name: v for env in plan.envs.values() for name, v in env.versions.items()},
        },
        hardware={
            "cpu": _cpu_name(),
            "cores": local_cores(),
            "memory_gb": round(total_memory() / 1e9, 1),
            "system": f"{platform.system()} {platform.machine()}",
        },
        commit=commit,
        overrides=json.loads(json.dumps(plan.experiment.overrides.data, default=str)),
    )


def _installed(package: str) -> bool:
    """On a cluster, rlsweep itself is shipped and not installed."""
    return any(True for _ in metadata.distributions(name=package))


def _cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()
