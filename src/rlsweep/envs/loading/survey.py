"""What kind of env a factory has built, and what only that env or its interpreter can tell."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlsweep.envs.adapters.env_adapter import EnvAdapter, has_many_agents, remote_of
from rlsweep.envs.adapters.vector import DEFAULT_BLOCK, BatchedEnv
from rlsweep.envs.faults import BuildError
from rlsweep.envs.loading.factory import EnvFactory


@dataclass
class Survey:
    facts: dict[str, Any] = field(default_factory=dict)
    """Fields of EnvFacts."""
    notes: tuple[str, ...] = ()
    identity: str = ""
    build: frozenset[Path] = frozenset()
    versions: dict[str, str] = field(default_factory=dict)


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
    return result


def offers_vector(found: Any) -> bool:
    return bool(getattr(found, "vector_entry_point", None))
