"""Sets an env's attributes, beneath whatever wraps it. A dotted name reaches inside one."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from .state import is_bookkeeping, layers

_MISSING = object()


def set_attributes(env: Any, values: Mapping[str, Any]) -> dict[str, bool]:
    """For each name that the env has, whether its value changed. It is set on every layer that has
    it, since a wrapper may keep a copy."""
    changed: dict[str, bool] = {}
    for layer in layers(env):
        has_copies = hasattr(type(layer), "set_attr") and hasattr(type(layer), "call")
        for name, value in values.items():
            top, *inner = name.split(".")
            if has_copies and all(layer.call("has_wrapper_attr", top)):
                old = layer.get_attr(top)
            elif not is_bookkeeping(layer) and _is_settable(layer, top):
                old = (getattr(layer, top),)
            else:
                continue
            if (was := _get(old[0], inner)) is _MISSING:
                continue
            new = [_with(each, inner, value) for each in old]
            if has_copies:
                layer.set_attr(top, new)
            else:
                setattr(layer, top, new[0])
            changed[name] = changed.get(name, False) or not _equal(was, value)
        if has_copies:
            break
    return changed


def attribute_names(env: Any) -> list[str]:
    """The public ones that hold plain values, and the keys of those that are mappings."""
    found = []
    for layer in layers(env):
        own = {} if is_bookkeeping(layer) else {**vars(type(layer)), **vars(layer)}
        for name, value in own.items():
            if name.startswith("_") or name in ("metadata", "render_mode"):
                continue
            if isinstance(value, Mapping):
                found += [f"{name}.{key}" for key in value]
            elif isinstance(
                value, (int, float, str, list, tuple, np.ndarray, np.generic, property)
            ):
                found.append(name)
    return sorted(set(found))


def _is_settable(layer: Any, name: str) -> bool:
    """Not by ``hasattr``: some wrappers pass on reads of any name, but not writes."""
    declared = getattr(type(layer), name, _MISSING)
    if isinstance(declared, property):
        return declared.fset is not None
    return name in vars(layer) or not (declared is _MISSING or callable(declared))


def _get(holder: Any, path: list[str]) -> Any:
    for key in path:
        is_mapping = isinstance(holder, Mapping)
        holder = holder.get(key, _MISSING) if is_mapping else getattr(holder, key, _MISSING)
    return holder


def _with(holder: Any, path: list[str], value: Any) -> Any:
    """YAML has no tuple and no array, so a list becomes what it replaces."""
    if not path:
        if isinstance(value, list) and isinstance(holder, np.ndarray):
            return np.array(value, holder.dtype if holder.dtype.kind == "f" else None)
        is_tuple = isinstance(value, list) and isinstance(holder, tuple)
        return tuple(value) if is_tuple else copy.deepcopy(value)
    new = _with(_get(holder, path[:1]), path[1:], value)
    if isinstance(holder, Mapping):
        holder = copy.copy(holder)  # Copies of the env may share it.
        holder[path[0]] = new
    elif is_dataclass(holder):
        holder = copy.copy(holder)
        object.__setattr__(holder, path[0], new)  # It may be frozen.
    else:
        setattr(holder, path[0], new)
    return holder


def _equal(was: Any, value: Any) -> bool:
    try:
        return bool(np.array_equal(was, value))
    except ValueError:  # Ragged lists.
        return False
