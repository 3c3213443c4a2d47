"""Turns what an env's class or factory returned into the one Gymnasium env that we step."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial, update_wrapper
from typing import Any

import gymnasium as gym

from rlsweep.envs.faults import BuildError, definition_line


def adapt(made: Any, creator: Callable[..., Any]) -> gym.Env:
    if not isinstance(made, gym.Env):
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
    if any(base.__module__.partition(".")[0] == "gym" for base in type(env).__mro__):
        return BuildError(
            "env",
            f"{name} is written for the old gym package.",
            "Use `import gymnasium as gym`, return (observation, info) from reset, and "
            "(observation, reward, terminated, truncated, info) from step.",
            line,
        )
    if isinstance(env, gym.vector.VectorEnv):
        remedy = "Return a single env; num_envs sets how many copies there are."
        return BuildError("env", f"{name} is a vector env.", remedy, line)
    if inspect.isclass(creator):
        remedy = "Subclass gymnasium.Env, with an observation_space, action_space, reset and step."
        return BuildError("env", f"{name} is not a gymnasium.Env.", remedy, line)
    cause = f"the env's factory returned {name}, not a gymnasium.Env."
    return BuildError("env", cause, "Return an instance of the env.", line)
