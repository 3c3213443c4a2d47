"""A curriculum's lesson, and how it gets into an env, whichever interpreter holds that."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym

from rlsweep.envs.adapters.env_adapter import remote_of
from rlsweep.envs.adapters.vector import BatchedEnv
from rlsweep.envs.faults import BuildError
from rlsweep.envs.subprocess_env import attributes
from rlsweep.spelling import closest


class Lesson(NamedTuple):
    number: int
    """From 1."""
    attributes: Mapping[str, Any]
    is_final: bool

    def columns(self) -> dict[str, Any]:
        """Those of an episode's row."""
        values = {
            f"lesson.{name}": value if isinstance(value, int | float) else str(value)
            for name, value in self.attributes.items()
        }
        return {"lesson": self.number, "final_lesson": self.is_final, **values}


def set_attributes(env: gym.Env, values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those that were not so already."""
    if not values:
        return {}
    changed, remote = attributes.set_attributes(env, values), remote_of(env)
    if remote:
        changed |= remote.ask("set_attributes", dict(values))
    if isinstance(env.unwrapped, BatchedEnv):
        env.unwrapped.attributes = values
    for name in values:
        if name not in changed:
            known = attributes.attribute_names(env) + (remote.ask("names") if remote else [])
            cause = f"curriculum sets {name}, but the env has no such attribute that can be set."
            remedy = f"Set self.{name} in __init__, and read it in reset or step."
            raise BuildError("curriculum", cause, closest(name, known) if known else remedy)
    return {name: value for name, value in values.items() if changed[name]}
