"""Describes an object from a script or notebook in a way that is the same in every run.

Its pickle will not do: that holds random ids, file names and line numbers.
"""

import dis
import inspect
import random
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType
from typing import Any

import gymnasium as gym
import numpy as np

from rlsweep.envs.loading.ownership import is_user_module
from rlsweep.envs.loading.snapshot import digest

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
# What Gymnasium notes in an env or a wrapper as it is played.
_ENV_BOOKKEEPING = re.compile(r"_np_random(_seed)?|_cached_spec|checked_\w+|close_called")
_CLASS_BOOKKEEPING = {
    *("__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__slotnames__"),
    *("_abc_impl", "__dataclass_fields__", "__annotations__"),
}


def import_name(thing: Any) -> str | None:
    """``module:name`` if another process can get ``thing`` by importing it."""
    if not callable(thing):
        return None
    module = sys.modules.get(getattr(thing, "__module__", None) or "")
    name = getattr(thing, "__qualname__", "")
    if module is None or module.__name__ == "__main__" or vars(module).get(name) is not thing:
        return None
    return f"{module.__name__}:{name}"


class Fingerprint:
    """``text`` describes the value; ``modules`` are the user's modules that it refers to.

    Stored trial ids rest on the exact text. With ``by_value``, the user's classes and functions
    are described in full even if they could be imported.
    """

    def __init__(self, value: Any, by_value: bool = False) -> None:
        self._by_value = by_value
        self.modules: set[str] = set()
        self._seen: dict[int, Any] = {}
        self.text = self._describe(value)

    def _describe(self, value: Any) -> str:
        if value is None or isinstance(value, str | bytes | int | float | np.generic):
            return repr(value)
        if inspect.ismodule(value):
            return self._refer(value.__name__)
        if name := import_name(value):
            self._refer(name)
            if not (self._by_value and name.partition(":")[0] in self.modules):
                return name
        if isinstance(value, np.ndarray) and value.dtype != object:
            return f"{value.dtype}{value.shape}{digest(value.tobytes())}"
        if isinstance(value, set | frozenset):
            return repr(sorted(self._describe(item) for item in value))
        if not isinstance(value, tuple):
            if id(value) in self._seen:
                return "again"
            self._seen[id(value)] = value  # Kept alive, so that its id is not reused.
        return "(" + ",".join(self._describe(part) for part in _parts(value)) + ")"

    def _refer(self, name: str) -> str:
        module = name.partition(":")[0]
        if is_user_module(sys.modules.get(module)):
            self.modules.add(module)
        return name


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        yield from value.items()
        if factory := getattr(value, "default_factory", None):
            yield factory
    elif isinstance(value, list | tuple | np.ndarray):
        yield from value
        if hasattr(value, "_fields"):
            yield type(value)
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_names, value.co_consts)
    elif inspect.isfunction(value):
        names = sorted(set(_global_names(value.__code__)) & value.__globals__.keys())
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
        yield [cell.cell_contents for cell in value.__closure__ or ()]
        yield [value.__globals__[name] for name in names if not name.startswith("__")]
    elif inspect.isclass(value):
        yield from (value.__qualname__, value.__bases__)
        yield from (item for item in vars(value).items() if item[0] not in _CLASS_BOOKKEEPING)
    elif isinstance(value, property):
        yield from (value.fget, value.fset)
    elif isinstance(value, staticmethod | classmethod):
        yield value.__func__
    elif inspect.ismethod(value):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, cached_property):
        yield value.func
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif hasattr(value, "__wrapped__"):
        yield value.__wrapped__
    elif hasattr(value, "to_numpy"):
        yield from _table_parts(value)
    elif hasattr(value, "detach") and hasattr(value, "numpy"):
        yield value.detach().cpu().numpy()
    elif isinstance(value, gym.Env) and isinstance(state := value.__getstate__(), dict):
        yield type(value)
        yield from sorted(item for item in state.items() if not _ENV_BOOKKEEPING.fullmatch(item[0]))
    elif hasattr(value, "__dict__") and (
        not import_name(type(value)) or is_user_module(sys.modules[type(value).__module__])
    ):
        yield from (type(value), vars(value))
    else:
        yield type(value)
        yield from _state(value)


def _table_parts(table: Any) -> Iterator[Any]:
    """How pandas lays a frame out in memory depends on what was last done with it."""
    if not hasattr(table, "columns"):
        yield table.to_numpy()
    elif hasattr(table, "items"):
        yield from ((name, column.to_numpy()) for name, column in table.items())
    else:
        yield from (list(table.columns), table.to_numpy())
    if hasattr(getattr(table, "index", None), "to_numpy"):
        yield table.index.to_numpy()


def _state(value: Any) -> Iterator[Any]:
    """The ``repr`` where that says it all, and otherwise what a pickle would hold.

    A random generator's position is left out: any draw in another cell moves it.
    """
    text = repr(value)
    if isinstance(value, gym.spaces.Box) and "..." in text:
        yield from (value.low, value.high)
    is_standard = type(value).__module__.partition(".")[0] in sys.stdlib_module_names
    is_whole = is_standard and "..." not in text and " at 0x" not in text
    if not (is_whole or isinstance(value, (*GENERATORS, gym.Space, np.dtype))):
        with suppress(Exception):
            if not isinstance(reduced := value.__reduce_ex__(4), str):
                yield from [list(p) if isinstance(p, Iterator) else p for p in reduced[1:]]
                return
    yield re.sub(r"0x[0-9a-fA-F]+", "", text)


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)
