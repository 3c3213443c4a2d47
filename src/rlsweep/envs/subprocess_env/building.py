"""Imports the user's code, and calls its class or factory. Our own interpreter does so alike."""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.util import spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any

from .aec import AECEnvAdapter
from .agents import AgentsAdapter
from .gym_compat import GymCompat, UnsupportedEnvError, comes_from
from .parallel import ParallelEnvAdapter
from .rllib import RLlibEnvAdapter
from .unity import Unity, listen_on_loopback

_CONFIG_NAMES = {"config", "env_config", "cfg", "conf", "env_context", "context", "ctx", "_"}


class FrozenCode(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Runs modules as they were when the sweep began. ``files`` has each one's path and source."""

    def __init__(self, files: Mapping[str, tuple[Any, bytes]]) -> None:
        self.files = {name: (str(path), source) for name, (path, source) in files.items()}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        found = self.files.get(name)
        return found and spec_from_file_location(name, found[0], loader=self)

    def get_filename(self, fullname: str) -> str:
        return self.files[fullname][0]

    def get_data(self, path: str) -> bytes:
        source = dict(self.files.values()).get(path)
        return Path(path).read_bytes() if source is None else source


class EnvContext(dict):
    """The one argument of an RLlib-style env, with all that RLlib's has.

    Such envs choose a port from ``worker_index``. The other figures are those of a run without
    workers, since what is learned must not depend on them.
    """

    vector_index = num_workers = 0
    remote = recreated_worker = False

    @cached_property
    def worker_index(self) -> int:
        return sys.modules["rlsweep"].instance_index()

    def copy_with_overrides(self, env_config: Any = None, *indexes: Any, **named: Any) -> Any:
        twin = type(self)(self if env_config is None else copy.deepcopy(env_config))
        names = ("worker_index", "vector_index", "remote", "num_workers", "recreated_worker")
        given = {**dict(zip(names, indexes)), **named}
        vars(twin).update(vars(self), **{k: v for k, v in given.items() if v is not None})
        return twin

    def set_defaults(self, defaults: Mapping[str, Any]) -> None:
        self.update({key: value for key, value in defaults.items() if key not in self})


def load_entry_point(entry: Any) -> Any:
    """What ``module:name`` stands for. Anything but a text stands for itself."""
    if not isinstance(entry, str):
        return entry
    module, _, attribute = entry.partition(":")
    return attrgetter(attribute)(import_module(module))


def is_rllib_style(creator: Callable[..., Any], config: Mapping[str, Any]) -> bool:
    parameters = inspect.signature(creator).parameters.values()
    first = next((each.name for each in parameters if each.kind is not each.VAR_KEYWORD), "")
    return first in _CONFIG_NAMES and first not in config


def call_with_context(
    creator: Callable[..., Any], config: Mapping[str, Any], always: bool = False
) -> Any:
    """With no env_config a default stands, unless the env counts on RLlib's always giving one."""
    parameters, context = inspect.signature(creator).parameters, EnvContext(config)
    named = context.get("render_mode") and "render_mode" in parameters
    extra = {"render_mode": context.pop("render_mode")} if named else {}
    may_default = not always and context.keys() <= {"render_mode"}
    if may_default and next(iter(parameters.values())).default is not inspect.Parameter.empty:
        try:
            return creator(**extra)
        except (AttributeError, TypeError) as error:
            if not any(word in str(error) for word in ("NoneType", "_index", "num_workers")):
                raise
    return creator(context, **extra)


def build(
    imports: list[str], target: str, config: dict[str, Any], limit: int | None = None
) -> tuple[Any, Any]:
    """The env, and the spec of its id if it has one. The caller adds the time limit."""
    listen_on_loopback()
    for module in imports:
        import_module(module)
    if target == "unity":
        config.pop("render_mode", None)
        return _create(Unity, config), None
    module, _, name = target.rpartition(":")
    creator, spec = getattr(sys.modules.get(module), name, None), None
    if creator is None:
        spec = _registered(name)
        creator = load_entry_point(spec.entry_point or spec.vector_entry_point)
        config = {**(registered_kwargs(spec) or {}), **config}
    made = _create(creator, config)
    if adapter := agents_adapter(made):
        return adapter, spec
    if hasattr(made, "single_action_space") or not hasattr(made, "unwrapped"):
        raise UnsupportedEnvError(
            f"{name} gave {type(made).__name__}, which env_python cannot run.",
            "Return a single Gymnasium or gym env, a PettingZoo one, or RLlib's MultiAgentEnv.",
        )
    wrappers = getattr(spec, "additional_wrappers", ())
    if spec and wrappers and (limit := limit or spec.max_episode_steps):
        # As in gymnasium.make, it counts the steps that those wrappers take, and they see it end.
        made = import_module("gymnasium.wrappers").TimeLimit(made, limit)
    for wrapper in wrappers:
        made = load_entry_point(wrapper.entry_point)(env=made, **wrapper.kwargs)
    return GymCompat(made), spec


def agents_adapter(made: Any) -> AgentsAdapter | None:
    """For an env with many agents, known by its base class or else by what it has."""
    if not (hasattr(made, "reset") and hasattr(made, "step")):
        return None
    if comes_from(made, "ray") and "MultiAgentEnv" in (b.__name__ for b in type(made).__mro__):
        return RLlibEnvAdapter(made)
    space = getattr(made, "observation_space", None)
    by_method = callable(space) or comes_from(made, "pettingzoo")
    is_env = comes_from(made, "gymnasium") or comes_from(made, "gym")
    lists = any(hasattr(made, name) for name in ("possible_agents", "observation_spaces"))
    if not by_method and (not lists or (is_env and space is not None)):
        return None
    if callable(getattr(made, "observe", None)) and _steps_one_agent(made):
        return AECEnvAdapter(made)
    return ParallelEnvAdapter(made) if by_method else RLlibEnvAdapter(made)


def _steps_one_agent(made: Any) -> bool:
    """A parallel env may have an ``observe`` for its own use."""
    if comes_from(made, "pettingzoo"):
        return hasattr(made, "agent_iter")
    action = next(iter(inspect.signature(made.step).parameters), "")
    return hasattr(made, "agent_selection") or action not in ("actions", "action_dict")


def registered_kwargs(spec: Any) -> dict[str, Any] | None:
    """Up to gym 0.21, a spec keeps them under a private name."""
    return getattr(spec, "kwargs", getattr(spec, "_kwargs", None) or None)


def _registered(name: str) -> Any:
    for package in ("gymnasium", "gym"):
        try:
            return import_module(package).spec(name)
        except Exception:  # The package is missing, or the id. Each release has its own error.
            continue
    raise UnsupportedEnvError(
        f"{sys.executable} knows no env called {name}.",
        "List the file or package that registers it under imports, or write file.py:Class.",
    )


def _create(creator: Any, config: dict[str, Any]) -> Any:
    if is_rllib_style(creator, config):
        return call_with_context(creator, config)
    parameters = inspect.signature(creator).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        config = {k: v for k, v in config.items() if k != "render_mode" or k in parameters}
        for key in config.keys() - parameters.keys():
            cause = f"env_config sets {key}, which is not an argument of {creator.__name__}."
            raise UnsupportedEnvError(cause, f"It takes {', '.join(parameters) or 'no arguments'}.")
    return creator(**config)
