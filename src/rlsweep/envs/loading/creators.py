"""Calls an env's class or factory the way its signature asks."""

import copy
import inspect
import sys
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Self

import gymnasium as gym

from rlsweep.envs.adapters.single import adapt
from rlsweep.envs.adapters.vector import Block, is_vector_env
from rlsweep.envs.faults import BuildError
from rlsweep.envs.guest.kinds import CONFIG_NAMES
from rlsweep.envs.instances import instance_index
from rlsweep.spelling import misspelling_of


class EnvContext(dict[str, Any]):
    """The one argument of an RLlib-style env, with all that RLlib's has.

    Such envs choose a port from ``worker_index``. The other figures are those of a run without
    workers, since what is learned must not depend on them.
    """

    vector_index = num_workers = 0
    remote = recreated_worker = False

    @cached_property
    def worker_index(self) -> int:
        return instance_index()

    def copy_with_overrides(self, env_config: Any = None, *indexes: Any, **named: Any) -> Self:
        twin = type(self)(self if env_config is None else copy.deepcopy(env_config))
        names = ("worker_index", "vector_index", "remote", "num_workers", "recreated_worker")
        given = dict(zip(names, indexes, strict=False)) | named
        vars(twin).update(vars(self) | {k: v for k, v in given.items() if v is not None})
        return twin

    def set_defaults(self, defaults: Mapping[str, Any]) -> None:
        self.update({key: value for key, value in defaults.items() if key not in self})


def suggestion(name: str, known: list[str], otherwise: str) -> str:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[close[0]]}?" if close else otherwise


def factory_advice(env: str, argument: str, path: str = "data.csv") -> str:
    return (
        "build it in a factory, and write `env: FILE.py:make` with no such env_config key:\n"
        f"    def make():\n        return {env}({argument}=pandas.read_csv({path!r}))"
    )


def tune_creator(name: str) -> Callable[..., Any] | None:
    """What ``tune.register_env`` holds under ``name``, if the user's code has imported Ray."""
    tune = sys.modules.get("ray.tune.registry")
    if tune is None or not tune._global_registry.contains(tune.ENV_CREATOR, name):
        return None
    return tune._global_registry.get(tune.ENV_CREATOR, name)


def create(
    creator: Callable[..., Any], config: Mapping[str, Any], as_dict: bool, block: int | None = None
) -> gym.Env:
    """Passes ``config`` as keyword arguments, or as one dict if the creator is RLlib-style.

    The factory of a vector env may also ask for ``num_envs`` and ``seed``.
    """
    ours: dict[str, int] = {}
    parameters = inspect.signature(creator).parameters
    first, options = next(iter(parameters), ""), dict(config)
    render_mode = options.get("render_mode")
    if as_dict or (first in CONFIG_NAMES and first not in config):
        named = render_mode and "render_mode" in parameters
        extra = {"render_mode": options.pop("render_mode")} if named else {}
        has_default = not as_dict and parameters[first].default is not inspect.Parameter.empty
        if has_default and options.keys() <= {"render_mode"}:
            made = _with_default(creator, EnvContext(options), extra)
        else:
            made = creator(EnvContext(options), **extra)
    else:
        if "render_mode" not in parameters and not _takes_any_keyword(parameters):
            options.pop("render_mode", None)
        for name, value in (("num_envs", block or 1), ("seed", 0)):
            needed = name in parameters and parameters[name].default is inspect.Parameter.empty
            if needed and name not in options:
                ours[name] = value
        check_arguments(creator, options | ours, "env_config")
        made = creator(**options, **ours)
    if is_vector_env(made):
        rebuild = (
            (lambda seed: creator(**options | ours | {"seed": seed})) if "seed" in ours else None
        )
        return Block(made, rebuild, resizable="num_envs" in ours)
    if ours:
        check_arguments(creator, options, "env_config")
    env = adapt(made, creator)
    if render_mode and env.render_mode is None:
        env.unwrapped.render_mode = render_mode
    return env


def _with_default(creator: Callable[..., Any], context: EnvContext, extra: dict[str, Any]) -> Any:
    """With no env_config the default stands, unless the env counts on RLlib's always giving one."""
    try:
        return creator(**extra)
    except (AttributeError, TypeError) as error:
        if not any(word in str(error) for word in ("NoneType", "_index", "num_workers")):
            raise
    return creator(context, **extra)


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
            meant = misspelling_of(argument, known)
            raise BuildError(key, cause, f"Did you mean {meant}?" if meant else takes)
    for parameter in named:
        if parameter.default is parameter.empty and parameter.name not in given:
            cause = f"{name} needs the argument {parameter.name}."
            remedy = f"If it is a number, text, list or mapping, give it under {key}."
            if key == "env_config":
                remedy += f" Otherwise {factory_advice(name, parameter.name)}"
            raise BuildError(key, cause, remedy)


def _takes_any_keyword(parameters: Mapping[str, inspect.Parameter]) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
