"""The trials of an experiment, and their ids."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from rlsweep.envs.request import EnvFacts
from rlsweep.errors import InputError
from rlsweep.planning.batch import Batch, batch_for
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
        written = self.settings.as_written()
        options = {key: written[key] for key in ("env_config", "wrappers", "max_episode_steps")}
        return {"env": self.facts.name, "source": self.facts.source_hash, **options}

    @cached_property
    def identity(self) -> str:
        """A hash of all that shapes training but the seed. Stored sweeps rely on it staying put."""
        written = self.settings.as_written()
        keys = ("algorithm", "num_envs", "batch_scaling", "params", "rllib", "workers")
        return digest({**self.task, **{key: written[key] for key in keys}, "engine": self.engine})


@dataclass(frozen=True)
class Trial:
    id: str
    planned: PlannedVariant
    seed: int


def plan_variant(
    variant: Variant, facts: EnvFacts, auto: str, phase: Phase = "sweep"
) -> PlannedVariant:
    settings = variant.settings
    if settings.algorithm == "dqn" and facts.action_kind != "discrete":
        raise InputError(
            variant.place("algorithm"),
            f"DQN needs Discrete actions, but those of {facts.name} are {facts.action_space}.",
            "Use `algorithm: ppo`, or give the env a Discrete action space.",
        )
    engine = auto if settings.engine == "auto" else settings.engine
    return PlannedVariant(variant, facts, engine, batch_for(variant), phase)


def trials_of(variants: Sequence[PlannedVariant]) -> list[Trial]:
    """Variants that train alike (a sweep over ``steps``, say) are told apart by their names."""
    copies = Counter((v.identity, seed) for v in variants for seed in v.settings.seeds)
    return [
        Trial(
            digest([v.identity, seed, *([v.name] if copies[v.identity, seed] > 1 else [])]), v, seed
        )
        for v in variants
        for seed in v.settings.seeds
    ]


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
