"""Turns what an env's class or factory returned into the one Gymnasium env that we step."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from typing import Any

import gymnasium as gym

from rlsweep.envs.adapters.env_adapter import EnvAdapter
from rlsweep.envs.faults import BuildError, definition_line
from rlsweep.envs.subprocess_env.building import agents_adapter
from rlsweep.envs.subprocess_env.gym_compat import GymCompat, comes_from

_OLD_GYM = (
    "is written for the old gym package; its spaces, reset and step are adapted. With one done "
    'flag, an end is a time-out only if info["TimeLimit.truncated"] says so.'
)


def adapt(made: Any, creator: Callable[..., Any]) -> gym.Env:
    if adapter := agents_adapter(made):
        return EnvAdapter(adapter)
    if not isinstance(made, gym.Env):
        if comes_from(made, "gym") and not hasattr(made, "single_action_space"):
            return EnvAdapter(GymCompat(made), f"{type(made.unwrapped).__name__} {_OLD_GYM}")
        raise _refusal(made, creator)
    for layer in layers(made):
        parameters = inspect.signature(layer.reset, follow_wrapped=False).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        if "seed" in parameters and "options" not in parameters and not takes_any:
            # Gymnasium's wrappers always pass options, and we never have any.
            layer.reset = update_wrapper(partial(_without_options, layer.reset), layer.reset)  # type: ignore[method-assign]
    return made


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """Each wrapper from the outermost in, and then the env itself."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def _without_options(reset: Callable[..., Any], seed: Any = None, options: Any = None) -> Any:
    return reset(seed=seed)


def _refusal(env: Any, creator: Callable[..., Any]) -> BuildError:
    name, line = type(env).__name__, definition_line(creator)
    if inspect.isclass(creator):
        remedy = "Subclass gymnasium.Env, with an observation_space, action_space, reset and step."
        remedy += " For a game, list its players in possible_agents, as PettingZoo does."
        return BuildError("env", f"{name} is not a gymnasium.Env.", remedy, line)
    cause = f"the env's factory returned {name}, not a gymnasium.Env."
    return BuildError("env", cause, "Return an instance of the env.", line)
