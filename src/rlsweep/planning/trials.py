"""An experiment's variants as they will train, and their trials, ids and order.

Stored trials are found by a hash of the settings that shape training. A setting that a release
added counts only where it differs from its original value, so neither a new setting nor a new
default changes an id.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from rlsweep.algorithms.base import Batch, BatchError, Derived
from rlsweep.envs.request import EnvFacts
from rlsweep.envs.spaces import Role
from rlsweep.envs.user_code import UserNetwork
from rlsweep.errors import InputError
from rlsweep.planning.agents import with_groups
from rlsweep.planning.engines import as_stock, engine_for
from rlsweep.planning.env_kinds import require_blocks
from rlsweep.planning.games import with_self_play
from rlsweep.planning.spaces import require_actions
from rlsweep.planning.start import StartPolicies
from rlsweep.spec.defaults import original_values
from rlsweep.spec.experiment import Variant
from rlsweep.spec.settings import AFTER_TRAINING, Settings
from rlsweep.spec.trial import Trial, digest, possible_ids

Phase = Literal["sweep", "search", "confirm"]
_NOT_TRAINING = {
    *("steps", "seeds", "target_return", "evaluation", "record_info"),
    *("resources", "recovery", "track", "env_python"),
    *AFTER_TRAINING,
    # These count as what they resolve to.
    *("env", "imports", "files", "engine", "start_from"),
    *("network", "network_config", "demonstrations"),
}


@dataclass(frozen=True)
class PlannedVariant(Variant):
    """A variant with all that follows once its env is known."""

    facts: EnvFacts
    engine: str
    batch: Batch
    phase: Phase = "sweep"
    scoring: str | None = None
    """Its scoring key, unless it is scored greedily on the env that it trains on."""
    start: StartPolicies | None = None
    network: UserNetwork | None = None
    demonstrations: Any = None
    """``evaluation.demonstrations.Demonstrations``."""
    derived_today: Mapping[str, Derived] = field(default_factory=dict)
    """What ``derived`` would be in a new folder."""

    @property
    def target_return(self) -> float | None:
        target = self.settings.target_return
        return self.facts.reward_threshold if target is None else target

    @cached_property
    def task(self) -> dict[str, Any]:
        """What makes one env differ from another."""
        return task_of(self.settings, self.facts)

    @property
    def parts(self) -> dict[str, str]:
        """The digest of its network and of its demonstrations, if it has them."""
        parts = {"network": self.network, "demonstrations": self.demonstrations}
        return {key: part.digest for key, part in parts.items() if part}

    @cached_property
    def evaluation(self) -> dict[str, Any]:
        return evaluation_record(self.settings, self.scoring)

    @cached_property
    def identity(self) -> str:
        """A hash of all that shapes training but the seed. Stored sweeps rely on it staying put."""
        settings = self.identity_with(self._counted_workers)
        if self.start is None:
            return settings
        contents = sorted((seed, start.content) for seed, start in self.start.by_seed.items())
        return digest([settings, contents, self.start.top_seed])

    @property
    def counts_workers(self) -> bool:
        """Whether the worker count shapes what is learned, or a search's choice by time."""
        scales = self.settings.batch_scaling != "fixed"
        return scales or self.engine == "stock" or self.phase == "search"

    def identity_with(self, workers: int) -> str:
        return digest({**self._training, "workers": workers})

    def trial_identity(self, seed: int, workers: int | None = None) -> str:
        """Only its own starting policy counts, so a source that gains seeds retrains no trial."""
        settings = self.identity_with(self._counted_workers if workers is None else workers)
        return digest([settings, self.start.for_seed(seed).content]) if self.start else settings

    def with_seeds(self, seeds: Sequence[int]) -> "PlannedVariant":
        return replace(self, settings=self.settings.model_copy(update={"seeds": tuple(seeds)}))

    @property
    def _counted_workers(self) -> int:
        return self.settings.workers if self.counts_workers else 0

    @cached_property
    def _training(self) -> dict[str, Any]:
        return {**self.task, **training_record(self.settings), **self.parts, "engine": self.engine}


def task_of(settings: Settings, facts: EnvFacts) -> dict[str, Any]:
    written = settings.as_written()
    options = {key: written[key] for key in ("env_config", "wrappers", "max_episode_steps")}
    options["env_config"] |= facts.final_lesson
    return {"env": facts.name, "source": facts.source_hash, **options}


def plan_variant(
    variant: Variant,
    facts: EnvFacts,
    auto: str,
    phase: Phase = "sweep",
    masked: bool = False,
    roles: Sequence[Role] = (),
) -> PlannedVariant:
    if variant.settings.action_mask == "auto":
        settings = variant.settings.model_copy(update={"action_mask": masked})
        variant = replace(variant, settings=settings)
    variant = with_self_play(with_groups(variant, facts, roles), facts)
    require_actions(variant, facts)
    engine = engine_for(variant, facts, auto)
    variant = as_stock(variant) if engine == "stock" else variant
    batch = batch_for(variant)
    require_blocks(variant, facts, batch)
    return PlannedVariant(**vars(variant), facts=facts, engine=engine, batch=batch, phase=phase)


def trials_of(variants: Sequence[PlannedVariant]) -> list[Trial[PlannedVariant]]:
    """With the ids of a fresh folder. The twin of an earlier variant is told apart by its name."""
    trials: dict[str, Trial[PlannedVariant]] = {}
    for planned in variants:
        for seed in planned.settings.seeds:
            identity, steps = planned.trial_identity(seed), planned.settings.steps
            plain, by_steps, by_name, _ = possible_ids(identity, seed, planned.name, steps)
            own = by_steps if "steps" in planned.swept else plain
            key = by_name if own in trials else own
            trials[key] = Trial(key, planned, seed, identity)
    return list(trials.values())


def running_order(trials: Sequence[Trial[PlannedVariant]]) -> list[Trial[PlannedVariant]]:
    """Worker counts go up and then down (A B C C B A), with half their trials each way.

    A machine that speeds up or slows down over the sweep then favours none of them, and trials of
    one worker count still follow each other, so they reuse the same processes. Within a count,
    seeds go in turn, so a sweep that is cut short has some seeds of every variant.
    """
    by_workers: dict[int, dict[int, list[Trial[PlannedVariant]]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for trial in trials:
        by_workers[trial.variant.settings.workers][trial.seed].append(trial)
    first: list[Trial[PlannedVariant]] = []
    second: list[Trial[PlannedVariant]] = []
    for index, workers in enumerate(sorted(by_workers)):
        passes = enumerate(by_workers[workers].values())
        block = [trial for n, row in passes for trial in (row[::-1] if n % 2 else row)]
        half = (len(block) + index % 2) // 2
        first += sorted(block[:half], key=lambda t: shape(t.variant))
        second = sorted(block[half:], key=lambda t: shape(t.variant), reverse=True) + second
    return first + second


def shape(planned: PlannedVariant) -> tuple[str, str]:
    """Besides the worker count, what must agree for processes to be reused."""
    return planned.engine, repr(planned.settings.resources)


def batch_for(variant: Variant) -> Batch:
    settings, params = variant.settings, variant.settings.params
    scale = max(1, settings.workers) if settings.batch_scaling == "per_worker" else 1
    if settings.workers > settings.num_envs * scale:
        raise InputError(
            variant.place("workers"),
            f"workers is {settings.workers}, but num_envs is only {settings.num_envs} in total, "
            "so some workers would have no env.",
            f"Set num_envs to {settings.workers} or more, or use fewer workers.",
        )
    steps = math.ceil(params.steps_per_round / settings.num_envs) * settings.num_envs
    try:
        return params.batch(settings.num_envs, steps, scale)
    except BatchError as error:
        cause, remedy, keys = error.args
        raise InputError(variant.place(*(f"params.{key}" for key in keys)), cause, remedy) from None


def training_record(settings: Settings) -> dict[str, Any]:
    """The settings that shape training."""
    original = original_values(settings.algorithm)
    written = _changed(settings.as_written(), original)
    written["params"] = _changed(written["params"], original["params"])
    return {key: value for key, value in written.items() if key not in _NOT_TRAINING}


def later_options(settings: Settings) -> dict[str, Any]:
    """Those of them that a release added, beside ``params``. Some of them change the env."""
    added = original_values(settings.algorithm).keys() - {"params"}
    return {key: value for key, value in training_record(settings).items() if key in added}


def evaluation_record(settings: Settings, scoring: str | None = None) -> dict[str, Any]:
    """The settings that shape a trial's scores but not its training, and its ``scoring``."""
    written = settings.as_written()
    if evaluation := written["evaluation"]:
        evaluation = _changed(evaluation, original_values(settings.algorithm)["evaluation"])
        evaluation |= {"scoring": scoring} if scoring else {}
    return {"evaluation": evaluation, "record_info": written["record_info"]}


def _changed(written: dict[str, Any], original: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in written.items() if value != original.get(key, ...)}
