"""The trials of an experiment, and their ids."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from rlsweep.algorithms.base import Batch
from rlsweep.envs.request import EnvFacts
from rlsweep.planning.batch import batch_for
from rlsweep.planning.engines import engine_for
from rlsweep.planning.env_kinds import require_blocks
from rlsweep.planning.identity import evaluation_record, training_record
from rlsweep.planning.spaces import require_actions
from rlsweep.planning.start import StartPolicies, StartPolicy
from rlsweep.spec.experiment import Variant
from rlsweep.spec.settings import Settings

Phase = Literal["sweep", "search", "confirm"]


@dataclass(frozen=True)
class PlannedVariant:
    variant: Variant
    facts: EnvFacts
    engine: str
    batch: Batch
    phase: Phase = "sweep"
    scoring: str | None = None
    """Its scoring key, unless it is scored greedily on the env that it trains on."""
    start: StartPolicies | None = None

    @property
    def name(self) -> str:
        return self.variant.name

    @property
    def settings(self) -> Settings:
        return self.variant.settings

    @property
    def target_return(self) -> float | None:
        target = self.settings.target_return
        return self.facts.reward_threshold if target is None else target

    @cached_property
    def task(self) -> dict[str, Any]:
        """What makes one env differ from another."""
        return task_of(self.settings, self.facts)

    @cached_property
    def evaluation(self) -> dict[str, Any]:
        return evaluation_record(self.settings, self.scoring)

    @cached_property
    def identity(self) -> str:
        """A hash of all that shapes training but the seed. Stored sweeps rely on it staying put."""
        if self.start is None:
            return self.settings_identity
        contents = sorted((seed, start.content) for seed, start in self.start.by_seed.items())
        return digest([self.settings_identity, contents, self.start.top_seed])

    @property
    def counts_workers(self) -> bool:
        """Whether the worker count shapes what is learned, or a search's choice by time."""
        scales = self.settings.batch_scaling != "fixed"
        return scales or self.engine == "stock" or self.phase == "search"

    @cached_property
    def settings_identity(self) -> str:
        return self.identity_with(self.settings.workers if self.counts_workers else 0)

    def identity_with(self, workers: int) -> str:
        return digest({**self._training, "workers": workers})

    @cached_property
    def _training(self) -> dict[str, Any]:
        return {**self.task, **training_record(self.settings), "engine": self.engine}


@dataclass(frozen=True)
class Trial:
    id: str
    planned: PlannedVariant
    seed: int

    @property
    def start(self) -> StartPolicy | None:
        return self.planned.start.for_seed(self.seed) if self.planned.start else None

    @property
    def identity(self) -> str:
        """Only its own starting policy counts, so a source that gains seeds retrains no trial."""
        return self.starting(self.planned.settings_identity)

    def starting(self, identity: str) -> str:
        return digest([identity, self.start.content]) if self.start else identity


def task_of(settings: Settings, facts: EnvFacts) -> dict[str, Any]:
    written = settings.as_written()
    options = {key: written[key] for key in ("env_config", "wrappers", "max_episode_steps")}
    return {"env": facts.name, "source": facts.source_hash, **options}


def plan_variant(
    variant: Variant, facts: EnvFacts, auto: str, phase: Phase = "sweep", masked: bool = False
) -> PlannedVariant:
    if variant.settings.action_mask == "auto":
        settings = variant.settings.model_copy(update={"action_mask": masked})
        variant = replace(variant, settings=settings)
    require_actions(variant, facts)
    engine = engine_for(variant, facts, auto)
    batch = batch_for(variant)
    require_blocks(variant, facts, batch)
    return PlannedVariant(variant, facts, engine, batch, phase)


def trials_of(variants: Sequence[PlannedVariant]) -> list[Trial]:
    """With the ids of a fresh folder. The twin of an earlier variant is told apart by its name."""
    trials: dict[str, Trial] = {}
    for planned in variants:
        for seed in planned.settings.seeds:
            ids = possible_ids(
                Trial("", planned, seed).identity, seed, planned.name, planned.settings.steps
            )
            plain, by_steps, by_name, _ = ids
            own = by_steps if "steps" in planned.variant.swept else plain
            key = by_name if own in trials else own
            trials[key] = Trial(key, planned, seed)
    return list(trials.values())


def possible_ids(identity: str, seed: int, name: str, steps: int) -> tuple[str, str, str, str]:
    plain, by_name = digest([identity, seed]), digest([identity, seed, name])
    return plain, digest([plain, steps]), by_name, digest([by_name, steps])


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
