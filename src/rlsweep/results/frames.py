"""A results folder as pandas DataFrames."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from rlsweep.results.lease import in_use
from rlsweep.results.records import Kind, Manifest, Summary, SweepRecord, TrialRecord, VariantRecord
from rlsweep.results.search import SearchRecord, read_search
from rlsweep.results.seeds import SeedsRecord, read_seeds
from rlsweep.results.store import Store
from rlsweep.spec.layers import lookup

COLUMNS: dict[Kind, list[str]] = {
    "episodes": [
        "env_steps",
        "wall_time_s",
        "env_index",
        "episode_return",
        "episode_length",
        "terminated",
    ],
    "iterations": [
        "env_steps",
        "wall_time_s",
        "gradient_steps",
        "sample_time_s",
        "learn_time_s",
        "sync_time_s",
    ],
    "evaluations": ["env_steps", "kind", "episode_return", "episode_length"],
}
_NUMBERS = [
    name
    for name, field in Summary.model_fields.items()
    if field.annotation in (float | None, int | None)
]


@dataclass(frozen=True)
class StoredSweep:
    """A folder's index and summaries at one moment. Episodes are read only when asked for."""

    store: Store
    sweep: SweepRecord
    manifests: dict[str, Manifest]
    search: SearchRecord | None = None
    auto_seeds: SeedsRecord | None = None

    @classmethod
    def open(cls, store: Store, *, earlier: bool = False) -> "StoredSweep":
        """With ``earlier``, trials that the experiment no longer asks for are included."""
        sweep = _with_earlier(store.sweep()) if earlier else store.sweep()
        manifests = store.manifests([trial.id for trial in sweep.trials])
        if any(m.status == "running" for m in manifests.values()) and not in_use(store.folder):
            # Their run was killed before it could say so.
            manifests = {
                trial: m.model_copy(update={"status": "interrupted"})
                if m.status == "running"
                else m
                for trial, m in manifests.items()
            }
        searched = any(variant.phase != "sweep" for variant in sweep.variants)
        search = read_search(store) if searched else None
        return cls(store, sweep, manifests, search, read_seeds(store))

    @cached_property
    def variants(self) -> dict[str, VariantRecord]:
        return {variant.name: variant for variant in self.sweep.variants}

    @cached_property
    def swept_keys(self) -> list[str]:
        return list(dict.fromkeys(key for v in self.sweep.variants for key in v.swept))

    @cached_property
    def trials(self) -> pd.DataFrame:
        frame = pd.DataFrame([self._row(trial) for trial in self.sweep.trials])
        return frame.astype(dict.fromkeys(_NUMBERS, float)) if len(frame) else frame

    def rows(self, kind: Kind) -> pd.DataFrame:
        """Every trial's records of one kind, in one frame."""
        parts = [self.store.rows(t.id, kind).assign(trial=t.id) for t in self.sweep.trials]
        parts = [part for part in parts if len(part)]
        frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        return frame.reindex(columns=list(dict.fromkeys(["trial", *COLUMNS[kind], *frame.columns])))

    def _row(self, trial: TrialRecord) -> dict[str, Any]:
        variant, manifest = self.variants[trial.variant], self.manifests[trial.id]
        status = manifest.status
        if status == "finished" and manifest.summary.env_steps < variant.steps:
            # `steps` was raised, and the trial has not gone on yet.
            status = "interrupted"
        return {
            "trial": trial.id,
            "variant": variant.name,
            "group": variant.group,
            "seed": trial.seed,
            "status": status,
            "engine": variant.engine,
            "algorithm": variant.algorithm,
            "workers": variant.workers,
            **{key: _setting(variant, key) for key in self.swept_keys},
            "env": variant.env,
            **summary_columns(manifest.summary),
            "error": manifest.error,
        }


def summary_columns(summary: Summary) -> dict[str, Any]:
    figures = summary.model_dump()
    outcomes, info = figures.pop("outcomes"), figures.pop("final_info")
    return {
        **figures,
        **{f"outcome.{name}": share for name, share in outcomes.items()},
        **{f"info.{key}": mean for key, mean in info.items()},
    }


def _setting(variant: VariantRecord, key: str) -> Any:
    """A key that only another group sweeps still has a value here, unless it does not apply."""
    if key in variant.swept:
        return variant.swept[key]
    return lookup(variant.settings, key)


def _with_earlier(sweep: SweepRecord) -> SweepRecord:
    variants, trials = list(sweep.variants), list(sweep.trials)
    names = {variant.model_dump_json(): variant.name for variant in variants}
    versions: Counter[str] = Counter()
    # An env whose source or options have changed may have other rewards, so it is another env.
    envs = {variant.env_key: variant.env for variant in variants}
    env_versions: Counter[str] = Counter()
    for old in sweep.earlier:
        key = old.variant.model_dump_json()
        if key not in names:
            versions[old.variant.name] += 1
            names[key] = f"{old.variant.name} (earlier {versions[old.variant.name]})"
            env, env_key = old.variant.env, old.variant.env_key
            if env_key not in envs:
                env_versions[env] += 1
                envs[env_key] = f"{env} (earlier {env_versions[env]})"
            changes = {"name": names[key], "env": envs[env_key]}
            variants.append(old.variant.model_copy(update=changes))
        trials.append(TrialRecord(id=old.id, variant=names[key], seed=old.seed))
    return sweep.model_copy(update={"variants": variants, "trials": trials, "earlier": []})
