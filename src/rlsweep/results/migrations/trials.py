"""The manifests and identities of an older folder's trials."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from rlsweep.errors import StorageError
from rlsweep.results.records import Manifest, VariantRecord
from rlsweep.results.store import Store
from rlsweep.results.summary import train_return
from rlsweep.spec.trial import Trial, possible_ids


def lifted_manifest(store: Store, trial: Trial[VariantRecord], manifest: Manifest) -> Manifest:
    """Formats 1 and 2 left the worker count and the kind of actions to the variant.

    They stored no ``train_return`` for a seed with no episode that ended in the last tenth.
    """
    summary, figures = manifest.summary, dict[str, Any]()
    if summary.greedy is None and summary.final_return is not None:
        figures["greedy"] = bool(trial.variant.greedy)
    is_missing = summary.train_return is None and summary.episodes and not summary.lessons
    if manifest.status == "finished" and is_missing and not trial.variant.sides:
        with suppress(StorageError):
            if len(episodes := store.rows(trial.id, "episodes", ["env_steps", "episode_return"])):
                figures["train_return"] = train_return(episodes, summary.env_steps)
    if manifest.checkpoint and manifest.workers is None:
        manifest = manifest.model_copy(update={"workers": trial.variant.workers})
    return manifest.model_copy(update={"summary": summary.model_copy(update=figures)})


def pin_workers(store: Store, trial: str, lifted: Manifest) -> None:
    """Before the index forgets the worker count that the trial ran with."""
    if store.manifest(trial).workers is None:
        store.amend(trial, workers=lifted.workers)


def lifted_identities(
    stored: Iterable[Trial[VariantRecord]], wanted: Iterable[Trial[Any]]
) -> dict[str, str | None]:
    """By id, the identity that each stored trial has today, if it is like a planned one.

    Formats 1 and 2 counted the workers in every identity. Format 1 did not store it, so there it
    is the one that gives the trial's id.
    """
    stored, wanted = list(stored), list(wanted)
    today: Mapping[Any, str | None] = {
        trial.variant.trial_identity(trial.seed, workers): trial.identity
        for workers in {0, *(trial.variant.workers for trial in stored)}
        for trial in wanted
        if not trial.variant.counts_workers
    } | {trial.identity: trial.identity for trial in wanted}
    owners = {
        key: t.identity
        for t in wanted
        for key in possible_ids(t.identity, t.seed, t.variant.name, t.variant.settings.steps)
    }

    def identity_of(trial: Trial[VariantRecord]) -> str | None:
        name, steps = trial.variant.name, trial.variant.steps
        giving = (i for i in today if trial.id in possible_ids(i, trial.seed, name, steps))
        identity = trial.identity or owners.get(trial.id) or next(giving, None)
        return today.get(identity, identity)

    return {trial.id: identity_of(trial) for trial in stored}
