"""The state of an env, whichever interpreter holds it."""

from typing import NamedTuple

import gymnasium as gym

from rlsweep.envs.adapters.env_adapter import remote_of
from rlsweep.envs.loading.ownership import is_user_file
from rlsweep.envs.subprocess_env import state


class Attribute(NamedTuple):
    scope: str
    """env, wrapper, or shared for a variable of a class or a module."""
    holds_floats: bool
    checksum: int


State = dict[str, Attribute]


def state_of(env: gym.Env) -> State:
    found = state.state_of(env, is_user_file)
    if remote := remote_of(env):
        found |= remote.ask("state")
    return {name: Attribute(*each) for name, each in found.items()}


def changed(before: State, after: State) -> State:
    return {name: now for name, now in after.items() if before.get(name, now) != now}


def shared_counters(env: gym.Env) -> state.SharedCounters:
    return state.SharedCounters(env, is_user_file)


def listed(names: list[str] | State) -> str:
    return ", ".join(list(names)[:4])
