"""Writing ``sweep.json``: the trials that a folder should hold, and what made them."""

import json
import platform
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from rlsweep.planning.machine import local_cores, total_memory
from rlsweep.planning.trials import PlannedVariant, Trial, digest
from rlsweep.results.records import (
    EarlierTrial,
    EnvRecord,
    RunRecord,
    SweepRecord,
    TrialRecord,
    VariantRecord,
)
from rlsweep.results.store import Store
from rlsweep.spec.experiment import text_of
from rlsweep.sweep.plan import Plan

_PACKAGES = ("rlsweep", "ray", "torch", "gymnasium", "numpy")


class Index:
    """Trials that the experiment no longer asks for stay in the folder, listed as earlier ones."""

    def __init__(self, store: Store, plan: Plan, commit: str | None) -> None:
        self._store, self._plan = store, plan
        before = store.find_sweep() or SweepRecord(name="", engine="")
        self._earlier = stored_trials(store, before)
        self._envs = dict(before.envs)
        self._runs = [*before.runs, _this_run(plan, commit)]

    def write(self, trials: Sequence[Trial]) -> SweepRecord:
        plan, current = self._plan, {trial.id for trial in trials}
        variants = list({trial.planned.name: trial.planned for trial in trials}.values())
        labels = _env_labels(variants)
        sweep = SweepRecord(
            name=plan.experiment.name,
            engine=plan.engine,
            defaults=dict(plan.defaults),
            experiment=plan.experiment.text,
            variants=[self._variant(v, labels[digest(v.task)]) for v in variants],
            trials=[TrialRecord(id=t.id, variant=t.planned.name, seed=t.seed) for t in trials],
            earlier=[trial for trial in self._earlier if trial.id not in current],
            envs=self._envs,
            runs=self._runs,
        )
        self._store.write_sweep(sweep)
        return sweep

    def _variant(self, planned: PlannedVariant, label: str) -> VariantRecord:
        settings, batch, resolved = planned.settings, planned.batch, self._plan.resolved(planned)
        key = digest([planned.task, settings.record_info])
        if key not in self._envs:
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
        )


def stored_trials(store: Store, sweep: SweepRecord) -> list[EarlierTrial]:
    """The trials of an index, current or earlier, that have anything stored."""
    variants = {variant.name: variant for variant in sweep.variants}
    current = [
        EarlierTrial(id=t.id, variant=variants[t.variant], seed=t.seed) for t in sweep.trials
    ]
    manifests = store.manifests([trial.id for trial in current])
    return [*sweep.earlier, *(t for t in current if manifests[t.id].status != "pending")]


def commit_of(folder: Path) -> str | None:
    """The git commit around the experiment file, marked if files have changed since."""
    command = [
        "git",
        "-C",
        str(folder),
        "describe",
        "--always",
        "--dirty",
        "--abbrev=40",
        "--exclude=*",
    ]
    with suppress(OSError, subprocess.SubprocessError):
        return (
            subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip()
            or None
        )
    return None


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


def _this_run(plan: Plan, commit: str | None) -> RunRecord:
    return RunRecord(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={
            "python": platform.python_version(),
            **{p: metadata.version(p) for p in _PACKAGES if _installed(p)},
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
