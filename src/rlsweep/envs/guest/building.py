"""Imports the user's code in the env's own interpreter, and builds an env from it."""

from __future__ import annotations

import inspect
import sys
from importlib import import_module
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any

from .kinds import CONFIG_NAMES, Refusal, Single, comes_from
from .parallel import Parallel
from .unity import Unity, listen_on_loopback


class FrozenCode(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """Runs modules as they were when the sweep began. ``files`` has each one's path and source."""

    def __init__(self, files: dict[str, Any]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        found = self._files.get(name)
        return found and spec_from_file_location(name, found[0], loader=self)

    def get_filename(self, fullname: str) -> str:
        return self._files[fullname][0]

    def get_data(self, path: str) -> bytes:
        return dict(self._files.values()).get(path) or Path(path).read_bytes()


class _Config(dict):
    """The one argument of an RLlib-style env."""

    vector_index = num_workers = 0

    @property
    def worker_index(self) -> int:
        return sys.modules["rlsweep"].instance_index()


def build(imports: list[str], target: str, config: dict[str, Any]) -> tuple[Any, Any]:
    """The env, and the spec of its id if it has one. Its time limit is left to the caller."""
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
        creator, config = spec.entry_point, {**(getattr(spec, "kwargs", None) or {}), **config}
        if isinstance(creator, str):
            module, _, name = creator.partition(":")
            creator = getattr(import_module(module), name)
    made = _create(creator, config)
    if comes_from(made, "pettingzoo"):
        return Parallel(made), spec
    if hasattr(made, "single_action_space") or not hasattr(made, "unwrapped"):
        raise Refusal(
            f"{name} gave {type(made).__name__}, which env_python cannot run.",
            "Return a single Gymnasium or gym env, or a PettingZoo parallel one.",
        )
    return Single(made), spec


def _registered(name: str) -> Any:
    for package in ("gymnasium", "gym"):
        try:
            return import_module(package).spec(name)
        except Exception:  # The package is missing, or the id. Each release has its own error.
            continue
    raise Refusal(
        f"{sys.executable} knows no env called {name}.",
        "List the file or package that registers it under imports, or write file.py:Class.",
    )


def _create(creator: Any, config: dict[str, Any]) -> Any:
    parameters = inspect.signature(creator).parameters
    first = next(iter(parameters), "")
    if first in CONFIG_NAMES and first not in config:
        has_default = parameters[first].default is not inspect.Parameter.empty
        return creator() if has_default and not config else creator(_Config(config))
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        config = {k: v for k, v in config.items() if k != "render_mode" or k in parameters}
        for key in config.keys() - parameters.keys():
            cause = f"env_config sets {key}, which is not an argument of {creator.__name__}."
            raise Refusal(cause, f"It takes {', '.join(parameters) or 'no arguments'}.")
    return creator(**config)
