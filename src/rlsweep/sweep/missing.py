"""What a results folder already holds of each trial. The store, not Tune, decides what to run."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rlsweep.planning.trials import PlannedVariant
from rlsweep.results.migrations.trials import lifted_identities, lifted_manifest
from rlsweep.results.records import Manifest, Summary, VariantRecord
from rlsweep.results.store import Store
from rlsweep.results.summary import CURVE_COLUMNS, SCORE_FIELDS, training_figures
from rlsweep.spec.trial import Trial, digest, possible_ids


@dataclass(frozen=True)
class StoredTrial:
    """A trial that the experiment asks for, with what the folder holds under its id."""

    trial: Trial[PlannedVariant]
    manifest: Manifest

    @property
    def saved_at(self) -> int:
        return self.manifest.checkpoint.env_steps if self.manifest.checkpoint else 0

    @property
    def is_trained(self) -> bool:
        return (
            self.manifest.status == "finished"
            and self.saved_at >= self.trial.variant.settings.steps
        )

    @property
    def state(self) -> Literal["kept", "continued", "new"]:
        if self.is_trained and self.manifest.evaluation == self.trial.variant.evaluation:
            return "kept"
        return "continued" if self.saved_at else "new"

    @property
    def is_scored_otherwise(self) -> bool:
        """Whether the scores that it holds come from another env, or other kind of actions."""
        return bool(self.saved_at) and self.manifest.scoring != self.trial.variant.scoring

    @property
    def is_timed_otherwise(self) -> bool:
        return self.manifest.workers not in (None, self.trial.variant.settings.workers)

    @property
    def fits(self) -> bool:
        """A trial cannot be shortened, and only the fast engine goes on as a longer run would."""
        planned = self.trial.variant
        if not self.saved_at or self.manifest.steps == planned.settings.steps:
            return True
        round_size = planned.batch.steps_per_round
        end = math.ceil(planned.settings.steps / round_size) * round_size
        return planned.engine == "fast" and self.saved_at <= end


def find_stored(store: Store, trials: Sequence[Trial[PlannedVariant]]) -> list[StoredTrial]:
    """Give each trial the stored one that is nearest to it, or else an id that is free.

    Variants that train alike, such as a sweep over ``steps``, could each go on from the other's
    trial. So those that match best choose first, and adding a twin takes nothing from the others.
    """
    listed = _listed(store)
    choices = _choices(listed, trials)
    manifests = store.manifests(list({key for keys in choices for key in keys}))
    for key in manifests.keys() & listed.keys():
        manifests[key] = lifted_manifest(store, listed[key], manifests[key])
    # Where worker counts are compared, each needs its own timings.
    is_timed = len({trial.variant.settings.workers for trial in trials}) > 1
    offers = []
    for index, trial in enumerate(trials):
        for order, key in enumerate(choices[index]):
            stored = StoredTrial(replace(trial, id=key), manifests[key])
            same_name = key in listed and listed[key].variant.name == trial.variant.name
            same_workers = not stored.is_timed_otherwise
            if is_timed and not same_workers:
                continue
            if stored.fits and (same_name or stored.manifest.status != "pending"):
                same_steps = stored.manifest.steps == trial.variant.settings.steps
                done = stored.is_trained, not stored.is_scored_otherwise, stored.state == "kept"
                rank = same_steps, done, same_workers, same_name, stored.saved_at, -order, -index
                offers.append((rank, index, stored))
    found: dict[int, StoredTrial] = {}
    taken = set()
    for _, index, stored in sorted(offers, key=lambda offer: offer[0], reverse=True):
        if index not in found and stored.trial.id not in taken:
            found[index] = stored
            taken.add(stored.trial.id)
    taken |= {key for key, manifest in manifests.items() if manifest.status != "pending"}
    for index, trial in enumerate(trials):
        if index not in found:
            key = trial.id
            while key in taken:
                key = digest([key, trial.variant.settings.steps])
            found[index] = StoredTrial(replace(trial, id=key), Manifest())
            taken.add(key)
    return [found[index] for index in range(len(trials))]


def retarget(store: Store, stored: StoredTrial) -> None:
    """Work out a kept trial's time to target again, if ``target_return`` has changed."""
    summary, trial = stored.manifest.summary, stored.trial
    if summary.target_return != trial.variant.target_return:
        episodes = store.rows(trial.id, "episodes", CURVE_COLUMNS)
        iterations = store.rows(trial.id, "iterations")
        figures = training_figures(
            episodes, iterations, summary.env_steps, trial.variant.target_return
        )
        if summary.train_return is None:  # As in a game, where training returns count for nothing.
            figures = {"target_return": trial.variant.target_return}
        store.amend(trial.id, summary=summary.model_copy(update=figures))


def drop_scores(store: Store, stored: StoredTrial) -> None:
    """So that no table shows the scores from one env under the name of another."""
    from rlsweep.results.events import drop_evaluations, run_folder

    manifest, trial = stored.manifest, stored.trial
    drop_evaluations(store.folder, run_folder(trial.variant.name, trial.seed, trial.id))
    blank = {name: Summary.model_fields[name].default for name in (*SCORE_FIELDS, "greedy")}
    store.amend(
        stored.trial.id,
        status="interrupted",
        summary=manifest.summary.model_copy(update=blank),
        chunks={**manifest.chunks, "evaluations": []},
        tail={**manifest.tail, "evaluations": []},
        evaluation=None,
        scoring=stored.trial.variant.scoring,
        stops={},
    )


def _listed(store: Store) -> dict[str, Trial[VariantRecord]]:
    """Each trial in the index. A search finds its own candidates."""
    sweep = store.find_sweep()
    everything = sweep.all_trials() if sweep else []
    return {t.id: t for t in everything if t.variant.phase != "search"}


def _choices(
    listed: dict[str, Trial[VariantRecord]], trials: Sequence[Trial[PlannedVariant]]
) -> list[list[str]]:
    """For each trial, the ids under which one that trains alike may be stored."""
    alike = defaultdict(list)
    for key, identity in lifted_identities(listed.values(), trials).items():
        alike[identity, listed[key].seed].append(key)
    choices = []
    for trial in trials:
        identity, seed, variant = trial.identity, trial.seed, trial.variant
        own = possible_ids(identity, seed, variant.name, variant.settings.steps)
        choices.append(list(dict.fromkeys([trial.id, *own, *alike[identity, seed]])))
    return choices
