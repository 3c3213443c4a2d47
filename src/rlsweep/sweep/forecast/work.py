"""What a run will train, as waves. Each wave waits for the whole of the one before it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from rlsweep.errors import InputError
from rlsweep.planning.search import WAVE, fresh_seeds, rungs, survivors
from rlsweep.planning.trials import PlannedVariant, running_order, trials_of
from rlsweep.results.store import Store
from rlsweep.spec.search import Search
from rlsweep.spec.seeds import AutoSeeds
from rlsweep.sweep.missing import find_stored
from rlsweep.sweep.plan import Plan


class Task(NamedTuple):
    """A trial, over the env steps that it trains in one go."""

    variant: PlannedVariant
    steps: range


Waves = list[list[Task]]


class Work(NamedTuple):
    least: Waves
    most: Waves
    """More than the least only for ``seeds: auto`` and a search."""
    variants: Sequence[PlannedVariant]


def work_of(plan: Plan, store: Store | None) -> Work:
    """Given a store, a grid's waves hold only what it lacks."""
    if search := plan.experiment.search:
        return _of_search(plan, search)
    waves = _in_full(plan.at_most().variants, plan.experiment.auto_seeds, store)
    return Work(waves[:1], waves, plan.variants)


def _in_full(
    variants: Sequence[PlannedVariant], auto: AutoSeeds | None, store: Store | None = None
) -> Waves:
    trials = trials_of(variants)
    saved_at = {trial.id: 0 for trial in trials}
    if store is not None:
        found = [stored for stored in find_stored(store, trials) if stored.state != "kept"]
        trials, saved_at = [s.trial for s in found], {s.trial.id: s.saved_at for s in found}
    waves = [trials]
    if auto:
        parts = (variants[0].settings.seeds[a:b] for a, b in pairwise([0, *auto.waves]))
        waves = [[trial for trial in trials if trial.seed in part] for part in parts]
    return [
        [Task(t.variant, range(saved_at[t.id], t.variant.settings.steps)) for t in ordered]
        for ordered in map(running_order, waves)
    ]


def _of_search(plan: Plan, search: Search) -> Work:
    """At the most no candidate is stopped early, as happens while none has learned."""
    options, baseline = search.settings, plan.variants[0]
    samples, stops = _sample_candidates(plan, search), rungs(search, baseline.settings)
    candidates = [samples[n % len(samples)] for n in range(options.candidates)]

    def searching(thinned: bool) -> Waves:
        waves = []
        for first in range(0, len(candidates), WAVE):
            alive = candidates[first : first + WAVE]
            for steps in map(range, [0, *stops], stops):
                waves.append([Task(v, steps) for v in alive for _ in v.settings.seeds])
                alive = alive[: survivors(len(alive))] if thinned else alive
        return waves

    seeds = fresh_seeds(search, baseline.settings)
    finalists = [v.with_seeds(seeds) for v in (*candidates[: options.confirm.top], baseline)]
    confirming = _in_full(finalists, search.auto_seeds)
    return Work(
        searching(True) + confirming[:1], searching(False) + confirming, [baseline, *samples]
    )


def _sample_candidates(plan: Plan, search: Search) -> list[PlannedVariant]:
    """They stand for those that the search will propose, from all over its space."""
    found = []
    for n in range(min(WAVE, search.settings.candidates)):
        values = {
            d.key: d.samples[(n + index * (n // 2)) % len(d.samples)]
            for index, d in enumerate(search.space)
        }
        with suppress(InputError):
            found.append(plan.candidate(f"candidate-{n:02}", values))
    return found or [plan.variants[0]]
