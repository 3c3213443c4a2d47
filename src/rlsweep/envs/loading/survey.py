"""What kind of env a factory has built, and what only that env or its interpreter can tell."""

import inspect
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlsweep.envs.adapters.env_adapter import EnvAdapter, has_many_agents, innermost, remote_of
from rlsweep.envs.adapters.lessons import set_attributes
from rlsweep.envs.adapters.vector import DEFAULT_BLOCK, BatchedEnv
from rlsweep.envs.faults import BuildError
from rlsweep.envs.loading.factory import EnvFactory
from rlsweep.envs.request import EnvRequest


@dataclass
class Survey:
    facts: dict[str, Any] = field(default_factory=dict)
    """Fields of EnvFacts."""
    notes: tuple[str, ...] = ()
    identity: str = ""
    build: frozenset[Path] = frozenset()
    versions: dict[str, str] = field(default_factory=dict)


def with_final_lesson(factory: EnvFactory, env: gym.Env, request: EnvRequest) -> EnvFactory:
    """Sets it in ``env`` too. What the env has anyway is left out: it is the same env then."""
    if not request.lessons:
        return factory
    if factory.is_unity:
        cause = "a Unity scene has no attributes for a curriculum to set."
        raise BuildError("curriculum", cause, "Train in stages instead, with start_from.")
    return replace(factory, attributes=set_attributes(env, request.lessons[-1]))


def survey(factory: EnvFactory, found: Any, env: gym.Env) -> Survey:
    bare, result = env.unwrapped, Survey()
    if isinstance(bare, BatchedEnv):
        size = DEFAULT_BLOCK if bare.resizable else bare.size
        result.facts = {"kind": "vector", "block": size, "fixed_block": not bare.resizable}
    elif factory.vectorize:
        if not offers_vector(found):
            raise BuildError(
                "vectorize",
                f"{factory.target} has no vector implementation that rlsweep can use.",
                "Remove vectorize, or register the env with a vector_entry_point and run it "
                "without env_python.",
            )
        if factory.wrappers:
            cause = "wrappers cannot be applied to a vector env."
            raise BuildError("vectorize", cause, "Remove vectorize or wrappers.")
        result.facts = {"kind": "vector", "block": DEFAULT_BLOCK}
    elif has_many_agents(env):
        result.facts = {"kind": "many_agents"}
    if isinstance(bare, EnvAdapter) and bare.note:
        result.notes = (bare.note,)
    if remote := remote_of(env):
        ask, facts = remote.interpreter.ask, remote.facts
        result.identity = remote.call("fingerprint") if factory.is_unity else facts["identity"]
        result.identity += str(facts["max_episode_steps"])
        result.facts["reward_threshold"] = facts["reward_threshold"]
        result.build = frozenset(map(Path, remote.call("files") if factory.is_unity else ()))
        result.versions = {f"env {name}": version for name, version in ask("versions").items()}
    own = _numeric_options(env)
    result.facts |= {"final_lesson": dict(factory.attributes), "numeric_options": own}
    return result


def _numeric_options(env: gym.Env) -> dict[str, float]:
    bare = innermost(env)
    values = {name: vars(bare).get(name) for name in inspect.signature(type(bare)).parameters}
    return {
        name: value
        for name, value in values.items()
        if type(value) in (int, float) and math.isfinite(value) and name != "seed"
    }


def offers_vector(found: Any) -> bool:
    return bool(getattr(found, "vector_entry_point", None))
