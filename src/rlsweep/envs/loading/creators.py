"""Calls an env's class or factory the way its signature asks."""

import inspect
import sys
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

import gymnasium as gym

from rlsweep.envs.faults import definition_line
from rlsweep.envs.instances import instance_index

_CONFIG_NAMES = {"config", "env_config", "cfg", "conf", "env_context", "context", "ctx", "_"}


class BuildError(Exception):
    """The env cannot be built as asked. ``key`` is the experiment key to blame, ``line`` code."""

    def __init__(self, key: str, cause: str, remedy: str, line: str | None = None) -> None:
        super().__init__(f"{cause} {remedy}")
        self.key, self.cause, self.remedy, self.line = key, cause, remedy, line


class EnvContext(dict[str, Any]):
    """The one argument of an RLlib-style env. Such envs choose a port from these two indexes."""

    vector_index = 0

    @property
    def worker_index(self) -> int:
        return instance_index()


def suggestion(name: str, known: list[str], otherwise: str) -> str:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[close[0]]}?" if close else otherwise


def tune_creator(name: str) -> Callable[..., Any] | None:
    """What ``tune.register_env`` holds under ``name``, if the user's code has imported Ray."""
    tune = sys.modules.get("ray.tune.registry")
    if tune is None or not tune._global_registry.contains(tune.ENV_CREATOR, name):
        return None
    return tune._global_registry.get(tune.ENV_CREATOR, name)


def create(creator: Callable[..., Any], config: Mapping[str, Any], as_dict: bool) -> gym.Env:
    """Passes ``config`` as keyword arguments, or as one dict if the creator is RLlib-style."""
    parameters = inspect.signature(creator).parameters
    first = next(iter(parameters), None)
    options = dict(config)
    takes_dict = as_dict or (first in _CONFIG_NAMES and first not in config)
    render_mode = options.get("render_mode")
    if takes_dict:
        extra = {"render_mode": options.pop("render_mode")} if render_mode else {}
        if "render_mode" in parameters:
            env = creator(EnvContext(options), **extra)
        else:
            env = creator(EnvContext(options | extra))
    else:
        if "render_mode" not in parameters and not _takes_any_keyword(parameters):
            options.pop("render_mode", None)
        check_arguments(creator, options, "env_config")
        env = creator(**options)
    _check_is_env(env, creator)
    if render_mode and env.render_mode is None:
        env.unwrapped.render_mode = render_mode
    return env


def check_arguments(
    creator: Callable[..., Any], given: Mapping[str, Any], key: str, skip: int = 0
) -> None:
    parameters = inspect.signature(creator).parameters
    name = getattr(creator, "__name__", "the env")
    named = [
        parameter
        for parameter in list(parameters.values())[skip:]
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    known = [parameter.name for parameter in named]
    for argument in given:
        if argument not in known and not _takes_any_keyword(parameters):
            takes = f"It takes {', '.join(known) or 'no arguments'}."
            cause = f"{key} sets {argument}, which is not an argument of {name}."
            raise BuildError(key, cause, suggestion(argument, known, takes))
    for parameter in named:
        if parameter.default is parameter.empty and parameter.name not in given:
            cause = f"{name} needs the argument {parameter.name}."
            raise BuildError(key, cause, f"Give it a value under {key}.")


def _takes_any_keyword(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def _check_is_env(env: Any, creator: Callable[..., Any]) -> None:
    if isinstance(env, gym.Env):
        return
    name, line = type(env).__name__, definition_line(creator)
    if any(base.__module__.partition(".")[0] == "gym" for base in type(env).__mro__):
        raise BuildError(
            "env",
            f"{name} is written for the old gym package.",
            "Use `import gymnasium as gym`, return (observation, info) from reset, and "
            "(observation, reward, terminated, truncated, info) from step.",
            line,
        )
    if isinstance(env, gym.vector.VectorEnv):
        remedy = "Return a single env; num_envs sets how many copies there are."
        raise BuildError("env", f"{name} is a vector env.", remedy, line)
    if inspect.isclass(creator):
        remedy = "Subclass gymnasium.Env, with an observation_space, action_space, reset and step."
        raise BuildError("env", f"{name} is not a gymnasium.Env.", remedy, line)
    cause = f"the env's factory returned {name}, not a gymnasium.Env."
    raise BuildError("env", cause, "Return an instance of the env.", line)
