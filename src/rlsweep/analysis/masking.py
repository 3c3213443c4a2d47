"""A sweep as it may be shown. Every table, page and figure is made from this."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from rlsweep.redaction import masked, masked_text, masked_yaml, secrets_in
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import Manifest, Record, VariantRecord

R = TypeVar("R", bound=Record)


def without_secrets(stored: StoredSweep) -> StoredSweep:
    sweep = stored.sweep
    variants = [*sweep.variants, *(trial.variant for trial in sweep.earlier)]
    given = [*(variant.settings for variant in variants), *(run.overrides for run in sweep.runs)]
    secrets = sorted(secrets_in(given))

    @cache
    def text(written: str) -> str:
        return masked_text(written, secrets=secrets)

    def apart(labels: Iterable[str]) -> dict[str, str]:
        """Labels that differed only in a secret get a number, since they are keys too."""
        found = {label: text(label) for label in labels}
        taken = {label for label, shown in found.items() if label == shown}
        for label, shown in found.items():
            number = 1
            while label != shown and found[label] in taken:
                found[label] = f"{shown} ({(number := number + 1)})"
            taken.add(found[label])
        return found

    names = apart([*(variant.name for variant in sweep.variants), *stored.versions])
    envs = apart(label for v in sweep.variants for label in (v.env, v.scoring_env))

    def variant(own: VariantRecord) -> VariantRecord:
        labels = {"name": names[own.name], "env": envs[own.env]}
        labels["scoring_env"] = envs[own.scoring_env]
        values = {key: masked(getattr(own, key)) for key in ("settings", "swept", "pip")}
        values["panel"] = [other._replace(name=text(other.name)) for other in own.panel]
        return own.model_copy(update=labels | values)

    def manifest(own: Manifest) -> Manifest:
        return own.model_copy(update={"error": text(own.error)}) if own.error else own

    shown = {own.name: variant(own) for own in sweep.variants}
    changes = {
        "experiment": masked_yaml(sweep.experiment, secrets),
        "variants": list(shown.values()),
        "trials": [replace(t, variant=shown[t.variant.name]) for t in sweep.trials],
        "envs": {
            key: env.model_copy(update={"warnings": list(map(text, env.warnings))})
            for key, env in sweep.envs.items()
        },
        "runs": [r.model_copy(update={"overrides": masked(r.overrides)}) for r in sweep.runs],
    }
    return replace(
        stored,
        sweep=sweep.model_copy(update=changes),
        manifests={trial: manifest(own) for trial, own in stored.manifests.items()},
        search=stored.search and _renamed(stored.search, names),
        auto_seeds=stored.auto_seeds and _renamed(stored.auto_seeds, names),
        versions={names[name]: version for name, version in stored.versions.items()},
    )


def _renamed(record: R, names: dict[str, str]) -> R:
    def renamed(value: Any) -> Any:
        if isinstance(value, dict):
            return {renamed(key): renamed(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        return names.get(value, value) if isinstance(value, str) else value

    return record.model_validate(renamed(record.model_dump()))
