"""What an env remembers: its attributes, its wrappers', and the variables that its copies share.

Behaviour alone cannot show that an env counts its episodes, since the count may tell only after
hundreds of them.
"""

from __future__ import annotations

import copy
import itertools
import types
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_INNER = ("env", "inner", "vector", "venv", "aec_env", "envs")
# Our adapters, and what only checks, limits or logs episodes.
_BOOKKEEPING = ("rlsweep.", f"{__package__}.", "gymnasium.wrappers.common", "gymnasium.vector.")
_LOGGERS = ("RecordEpisodeStatistics", "Monitor", "VecMonitor", "PassiveEnvChecker")
_SCALARS = (int, float, str, bytes, np.generic, itertools.count, type(None))
_CONTAINERS = (list, tuple, deque, dict, set, frozenset, np.ndarray)
# Data may be vast, so only this much of a container or an array is looked at.
_ITEMS, _WHOLE_ARRAY = 256, 2**16


def state_of(env: Any, is_users: Callable[[str], bool]) -> dict[str, tuple[str, bool, int]]:
    """By name: the scope (env, wrapper or shared), whether it holds floats, and a checksum."""
    *wrappers, bare = layers(env)
    owners = [("env", "self", bare), *(("wrapper", type(w).__name__, w) for w in wrappers)]
    found = [
        (scope, name, value)
        for scope, prefix, owner in owners
        if not is_bookkeeping(owner)
        for name, value in _attributes(vars(owner), prefix, is_users)
    ]
    for prefix, owner in _shared_owners(env, is_users).items():
        found += [("shared", *each) for each in _attributes(_names(owner), prefix, is_users)]
    return {
        name: (scope, _holds_floats(value), zlib.crc32(_text(value, _ITEMS).encode()))
        for scope, name, value in found
    }


class SharedCounters:
    """The numbers in the user's classes and modules, as they are now, to be put back later."""

    def __init__(self, env: Any, is_users: Callable[[str], bool]) -> None:
        self._saved = {
            (prefix, name): (owner, value, copy.copy(value))
            for prefix, owner in _shared_owners(env, is_users).items()
            for name, value in list(_names(owner).items())
            if not str(name).startswith("__") and _is_counter(value)
        }

    def changed(self) -> list[tuple[str, str]]:
        return [
            key
            for key, (owner, _, was) in self._saved.items()
            if _is_counter(now := _names(owner).get(key[1]))
            and _text(now, _ITEMS) != _text(was, _ITEMS)
        ]

    def forget(self, keys: list[tuple[str, str]]) -> None:
        for key in keys:
            self._saved.pop(key, None)

    def restore(self) -> None:
        for key in self.changed():
            owner, value, was = self._saved[key]
            if isinstance(value, dict):
                value.clear()
                value.update(was)
            elif isinstance(value, list):
                if len(value) != len(was):
                    continue  # One that grows is a log, which the user may want to read.
                value[:] = was
            if isinstance(owner, dict):
                owner[key[1]] = value
            else:
                setattr(owner, key[1], value)


def is_bookkeeping(layer: Any) -> bool:
    return type(layer).__module__.startswith(_BOOKKEEPING) or type(layer).__name__ in _LOGGERS


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper in, whatever its library. Of a vector env, the first copy."""
    seen = set()
    while env is not None and id(env) not in seen:
        seen.add(id(env))
        yield env
        held = (vars(env).get(name) for name in _INNER)
        firsts = (each[0] if isinstance(each, list) and each else each for each in held)
        env = next((e for e in firsts if hasattr(type(e), "step") and hasattr(e, "__dict__")), None)


def _shared_owners(env: Any, is_users: Callable[[str], bool]) -> dict[str, Any]:
    """The user's classes behind the env, their modules' globals, and what those hold directly."""
    kinds = [base for layer in layers(env) for base in type(layer).__mro__]
    found: dict[str, Any] = {}
    for kind in kinds:
        for names in _globals_of(kind, is_users):
            found[kind.__name__], found[kind.__module__] = kind, names
            for value in list(names.values()):
                if type(value) is types.ModuleType:
                    path = vars(value).get("__file__")
                    if isinstance(path, str) and path.endswith(".py") and is_users(path):
                        found.setdefault(value.__name__, vars(value))
                elif isinstance(value, type) and value.__module__ == kind.__module__:
                    found.setdefault(value.__name__, value)
    return found


def _globals_of(kind: type, is_users: Callable[[str], bool]) -> list[dict[str, Any]]:
    """Those of its methods, since a class that was sent by value has no module."""
    methods = [value for value in vars(kind).values() if isinstance(value, types.FunctionType)]
    return [method.__globals__ for method in methods if is_users(method.__code__.co_filename)][:1]


def _names(owner: Any) -> Any:
    return owner if isinstance(owner, dict) else vars(owner)


def _attributes(
    names: Any, prefix: str, is_users: Callable[[str], bool], depth: int = 3
) -> Iterator[tuple[str, Any]]:
    """The plain values, also inside the user's own objects and inside running statistics."""
    for name, value in list(names.items()):
        if str(name).startswith("__") or value is None:  # None is as good as not set yet.
            continue
        kind = type(value)
        if issubclass(kind, _SCALARS + _CONTAINERS):
            yield f"{prefix}.{name}", value
        elif depth > 1 and name not in _INNER and kind.__dictoffset__:
            is_ours = kind.__name__ == "RunningMeanStd" or _globals_of(kind, is_users)
            if is_ours or kind is types.SimpleNamespace:
                yield from _attributes(vars(value), f"{prefix}.{name}", is_users, depth - 1)


def _text(value: Any, items: int) -> str:
    """The same in any process, so it holds no address and no order of a set."""
    if isinstance(value, (str, bytes)):
        return f"{len(value)}{value[-_ITEMS:]!r}"
    if isinstance(value, _SCALARS):
        return repr(value)
    if isinstance(value, np.ndarray) and value.dtype.kind != "O":
        is_small = items == _ITEMS and value.size <= _WHOLE_ARRAY
        sample = value.flat[:: 1 if is_small else 1 + value.size // _ITEMS]
        return f"{value.shape}{zlib.crc32(sample.tobytes())}"
    if not isinstance(value, _CONTAINERS) or isinstance(value, np.ndarray):
        return type(value).__name__
    if isinstance(value, (set, frozenset)):
        parts = sorted(_text(each, 0) for each in list(value)) if len(value) <= items else []
    else:
        some = itertools.islice(value.items() if isinstance(value, dict) else value, items)
        parts = [_text(each, items // 4) for each in list(some)]
    return f"{len(value)}{parts}"


def _holds_floats(value: Any) -> bool:
    is_array = isinstance(value, (np.ndarray, np.generic))
    return isinstance(value, float) or (is_array and value.dtype.kind == "f")


def _is_counter(value: Any) -> bool:
    """A number, or a few. Flags and objects are left alone: they say what has been set up."""
    if isinstance(value, (list, dict)) and len(value) <= _ITEMS:
        return all(map(_is_number, value.values() if isinstance(value, dict) else value))
    return _is_number(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, np.number)) and not isinstance(value, bool)
