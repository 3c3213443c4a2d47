"""Several folders, and a folder's earlier trials, read as one sweep."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from rlsweep.results.frames import Origin, StoredSweep, read_manifests
from rlsweep.results.records import SweepRecord, VariantRecord
from rlsweep.results.store import Store
from rlsweep.spec.settings import AFTER_TRAINING
from rlsweep.spec.trial import Trial


def open_sweeps(folders: Sequence[str | os.PathLike[str]], earlier: bool = False) -> StoredSweep:
    """The folders go from old to new. ``earlier`` adds what their files no longer ask for."""
    stores = {store.folder.location: store for store in map(Store, folders)}
    opened = [StoredSweep.open(store) for store in stores.values()]
    if len(opened) == 1 and not (earlier and opened[0].sweep.earlier):
        return opened[0]
    labels = _labels(list(stores)) if opened[1:] else [""]
    last = opened[-1]
    variants, seeds, manifests, homes, versions = [], [], {}, {}, {}
    envs = {key: env for stored in opened for key, env in stored.sweep.envs.items()}
    for stored, label in zip(opened, labels, strict=True):
        own = list(_variants(stored.sweep, earlier, searched=not label))
        found = stored.manifests | read_manifests(
            stored.store, stored.sweep.earlier if earlier else []
        )
        for variant, age, members in own:
            name = f"{variant.name} ({age})" if age else variant.name
            name = name if not label else f"{label}: {name}" if own[1:] else label
            variants.append(variant.model_copy(update={"name": name}))
            dates = [date for trial in members if (date := found[trial.id].date)]
            date = _date(dates, stored.sweep, bool(age))
            versions[name] = Origin(stored.store, stored.sweep, label, variant.name, age, date)
            for trial in members:
                key = f"{label}:{trial.id}" if trial.id in homes else trial.id
                homes[key], manifests[key] = (stored.store, trial.id), found[trial.id]
                seeds.append((key, name, trial.seed))
    variants = _relabelled(variants, versions)
    named = {variant.name: variant for variant in variants}
    trials = [Trial(key, named[name], seed) for key, name, seed in seeds]
    if not opened[1:]:
        variants.sort(key=lambda variant: bool(versions[variant.name].age))
        trials.sort(key=lambda trial: bool(versions[trial.variant.name].age))
    sweep = last.sweep.model_copy(
        update={
            "name": ", ".join(labels) or last.sweep.name,
            "variants": variants,
            "trials": trials,
            "earlier": [] if earlier else [t for s in opened for t in s.sweep.earlier],
            "envs": envs,
            "runs": [run for stored in opened for run in stored.sweep.runs],
        }
    )
    joined = replace(last, sweep=sweep, manifests=manifests, homes=homes, versions=versions)
    if not opened[1:]:
        return joined
    # Seeds that were chosen by their scores still call for the lower significance level.
    autos = [s.auto_seeds.model_copy(update={"races": []}) for s in opened if s.auto_seeds]
    return replace(joined, search=None, auto_seeds=min(autos, key=lambda a: a.level, default=None))


def _variants(
    sweep: SweepRecord, earlier: bool, searched: bool
) -> Iterator[tuple[VariantRecord, str, list[Trial[VariantRecord]]]]:
    """Each version of each variant, oldest first, with its age and its trials."""

    def content(variant: VariantRecord) -> str:
        later = "baselines", "trained_baselines", "test_key", "test_env_key", "test_episodes"
        labels = dict.fromkeys(["env", "scoring_env", "identity", *later], True)
        return variant.model_dump_json(exclude={**labels, "settings": {"seeds", *AFTER_TRAINING}})

    current = {content(variant): variant for variant in sweep.variants}
    members: dict[str, list[Trial[VariantRecord]]] = {}
    for trial in sweep.all_trials() if earlier else sweep.trials:
        if searched or trial.variant.phase != "search":
            members.setdefault(content(trial.variant), []).append(trial)
    count: Counter[str] = Counter()
    for key, trials in members.items():
        if key not in current:
            count[trials[0].variant.name] += 1
            yield trials[0].variant, f"earlier {count[trials[0].variant.name]}", trials
    yield from ((variant, "", members[key]) for key, variant in current.items() if key in members)


def _relabelled(variants: list[VariantRecord], versions: dict[str, Origin]) -> list[VariantRecord]:
    """An env whose source or options differ may have other rewards, so it gets another label."""
    labels: dict[str, str] = {}

    def label(variant: VariantRecord, env_key: str, name: str, sampled: bool = False) -> str:
        version = versions[variant.name]
        task = version.task(env_key) + str(sampled)
        mark = ", ".join(filter(None, [version.folder, version.age]))
        options = (name, f"{name} ({mark})", f"{name} ({variant.name})", f"{name} ({env_key})")
        if task not in labels:
            labels[task] = next(option for option in options if option not in labels.values())
        return labels[task]

    newest_first = [
        v.model_copy(
            update={
                "env": label(v, v.env_key, v.env),
                "scoring_env": label(v, v.scoring_env_key, v.scoring_env, not v.greedy),
            }
        )
        for v in reversed(variants)
    ]
    return newest_first[::-1]


def _date(dates: list[str], sweep: SweepRecord, earlier: bool) -> str:
    """Trials with no date of their own go by the folder's runs."""
    known = dates or [run.started for run in sweep.runs]
    if not known:
        return "undated"
    return "before " * (earlier and not dates) + max(known)[:16].replace("T", " ") + " UTC"


def _labels(locations: list[str]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    parts = [PurePath(location).parts for location in locations]
    for depth in range(1, max(map(len, parts))):
        if len(set(labels := ["/".join(p[-depth:]) for p in parts])) == len(parts):
            return labels
    return locations
