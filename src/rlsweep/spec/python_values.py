"""An experiment that was written in Python, as the plain data that YAML would give.

An object that YAML cannot spell is packed, and a text stands for it in the settings.
"""

import os
from collections import Counter, defaultdict
from collections.abc import KeysView, Mapping, ValuesView
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from rlsweep.errors import InputError

if TYPE_CHECKING:
    from rlsweep.envs.loading.objects import PythonObject

# Its values reach the user's own code, so an array stays an array.
_ARGUMENTS = "env_config"
_CODE = ("network", "demonstrations")
_SCALARS = (str, int, float, bool, type(None))


@dataclass
class Converter:
    origin: str
    objects: dict[str, "PythonObject"] = field(default_factory=dict)
    """By the text that stands for each."""

    def plain(self, value: Any, key: str = "", under: str = "", is_axis: bool = False) -> Any:
        """``under`` is the setting that takes objects, if the dotted ``key`` lies in one."""
        if type(value) in _SCALARS:
            return value
        is_argument = under == _ARGUMENTS
        if isinstance(value, Mapping) and not (is_argument and _is_more_than_a_dict(value)):
            return dict(self._entry(*entry, key, under, is_axis) for entry in value.items())
        if under == "wrappers" and (pair := _with_arguments(value)):
            return self.plain(dict([pair]), key, under)
        if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
            value = _scalar(value[()])
            if type(value) in _SCALARS:
                return value
        if isinstance(value, os.PathLike):
            text = os.fspath(value)
            if is_argument and isinstance(value, PurePath):
                self.objects[text] = self._packed(value, key, under)
            return text
        if (items := _items(value, keep_arrays=is_argument and not is_axis)) is not None:
            items = [self.plain(item, key, under) for item in items]
            return tuple(items) if is_argument and not is_axis and type(value) is tuple else items
        if not under or (not is_argument and isinstance(value, str | Real)):
            return value  # For validation to refuse, or for planning to load as a baseline.
        packed = self._packed(value, key, under)
        if under == "wrappers" and (name := packed.import_name):
            return name.partition(":")[2] if name.startswith("gymnasium.wrappers.") else name
        self.objects[packed.reference] = packed
        return packed.reference

    def _entry(self, name: Any, value: Any, key: str, under: str, is_axis: bool) -> tuple[Any, Any]:
        name = self.plain(name, key, under)
        parts = key.split(".") if key else []
        for part in str(name).split("."):
            if under == "wrappers":
                under = _ARGUMENTS
            elif not under and parts[-1:] not in (["groups"], ["baselines"]):
                under = part if part in ("env", "wrappers", _ARGUMENTS, *_CODE) else ""
                is_axis = is_axis or part in ("sweep", "space")
            parts.append(part)
        return name, self.plain(value, ".".join(parts), under, is_axis)

    def _packed(self, value: Any, key: str, under: str) -> "PythonObject":
        from rlsweep.envs.loading.instance import require_faithful_copy
        from rlsweep.envs.loading.objects import CopyError, label_of, pack

        is_instance = under == "env" and not callable(value)
        if is_instance and not (hasattr(value, "reset") and hasattr(value, "step")):
            remedy = "Give a registered id, a class, a function that returns an env, or an env."
            raise InputError(self.origin, f"{key} cannot be a {label_of(value)}.", remedy)
        if under == "network" and (hasattr(type(value), "forward") or not callable(value)):
            cause = f"{key} is an instance of {label_of(value)}, but each seed builds its own."
            remedy = "Give the class itself, and its arguments under network_config."
            raise InputError(self.origin, cause, remedy)
        try:
            if is_instance:
                require_faithful_copy(value)
            return pack(value, with_modules=under in _CODE)
        except CopyError as error:
            cause = f"{label_of(value)}, under {key}, cannot be copied: {error}."
            remedy = (
                "Give a function that builds the env, such as `lambda: MyEnv(...)`."
                if is_instance
                else "Open files, sockets and locks inside __init__ or the function that uses them."
            )
            raise InputError(self.origin, cause, remedy) from error


def readable(data: Any, objects: Mapping[str, "PythonObject"]) -> Any:
    """With each object's label in place of the text that stands for it."""
    if isinstance(data, Mapping):
        return {readable(key, objects): readable(value, objects) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [readable(item, objects) for item in data]
    found = objects.get(data) if isinstance(data, str) else None
    return found.label if found and data == found.reference else data


def _scalar(value: Any) -> Any:
    """A float32's 0.1 is 0.1, and so is the 0.09999999999999999 of ``arange`` or ``logspace``."""
    if value.dtype.kind != "f":
        return value.item() if value.dtype.kind in "biuU" else value
    exact = float(str(value))
    rounded = float(f"{exact:.10g}")
    return rounded if abs(rounded - exact) <= 4e-15 * abs(exact) else exact


def _items(value: Any, keep_arrays: bool) -> list[Any] | None:
    if type(value) in (list, tuple, range) or isinstance(value, KeysView | ValuesView):
        return list(value)
    if keep_arrays or not hasattr(type(value), "tolist") or not getattr(value, "ndim", 0):
        return None
    return list(value.to_numpy() if hasattr(value, "to_numpy") else value)


def _is_more_than_a_dict(value: Mapping[Any, Any]) -> bool:
    """Such as a Dict space, or a map of cells whose keys JSON cannot hold."""
    odd_keys = not all(isinstance(key, str | Real | None) for key in value)
    return odd_keys or isinstance(value, defaultdict | Counter) or hasattr(type(value), "sample")


def _with_arguments(value: Any) -> tuple[Any, Mapping[str, Any]] | None:
    """A wrapper and its keyword arguments, given as a pair or as a ``partial``."""
    if isinstance(value, partial) and not value.args:
        return value.func, value.keywords
    if type(value) is tuple and len(value) == 2 and isinstance(value[1], Mapping):
        has_keywords = all(isinstance(key, str) for key in value[1])
        return value if callable(value[0]) and has_keywords else None
    return None
