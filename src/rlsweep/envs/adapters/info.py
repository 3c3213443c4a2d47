"""What is recorded of an episode's infos: a key's last value, its sum or its mean."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from rlsweep.envs.checks.contract import SpaceViolation

ALWAYS_RECORDED = ("is_success", "outcome")


class InfoRecorder:
    """For one env. ``reductions`` holds ``sum`` or ``mean`` for those ``keys`` that are not last.

    Call ``reset`` when an episode begins, and ``add`` after each step if there are reductions.
    """

    def __init__(self, keys: Sequence[str], reductions: Mapping[str, str]) -> None:
        self._last = [key for key in (*ALWAYS_RECORDED, *keys) if key not in reductions]
        self.reductions = reductions
        self.reset()

    def reset(self) -> None:
        self._sums = dict.fromkeys(self.reductions, 0.0)
        self._counts = dict.fromkeys(self.reductions, 0)

    def add(self, info: Any) -> None:
        for key, reduction in self.reductions.items():
            if (value := find(info, key)) is not None:
                number = _scalar(value)
                if not isinstance(number, int | float):
                    cause = f"record_info takes the {reduction} of {key}, which is {value!r:.60}"
                    raise SpaceViolation(cause, f"Make it one number, or record `{key}: last`.")
                self._sums[key] += number
                self._counts[key] += 1

    def after(self, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """A Gymnasium ``step`` that also adds its info. With nothing to add, ``step`` itself."""

        def adding(action: Any) -> Any:
            result = step(action)
            self.add(result[4])
            return result

        return adding if self.reductions else step

    def recorded(self, last_info: Any) -> dict[str, bool | float | str]:
        """A step without the key adds nothing to a sum, and is left out of a mean."""
        last = {key: find(last_info, key) for key in self._last}
        found = {key: _plain(key, value) for key, value in last.items() if value is not None}
        for key, reduction in self.reductions.items():
            if count := 1 if reduction == "sum" else self._counts[key]:
                found[key] = self._sums[key] / count
        return found


def find(info: Any, key: str) -> Any:
    """``a.b`` is that very key if the info has it, and otherwise ``b`` inside ``a``."""
    if not isinstance(info, Mapping):
        return None
    if key in info or "." not in key:
        return info.get(key)
    outer, _, inner = key.partition(".")
    return find(info.get(outer), inner)


def dotted_keys(info: Mapping[Any, Any], depth: int = 4) -> Iterator[str]:
    for key, value in info.items():
        yield str(key)
        if isinstance(value, Mapping) and depth > 1:
            yield from (f"{key}.{inner}" for inner in dotted_keys(value, depth - 1))


def _scalar(value: Any) -> Any:
    one = isinstance(value, np.ndarray | np.generic) and value.size == 1
    return value.item() if one else value


def _plain(key: str, value: Any) -> bool | float | str:
    value = _scalar(value)
    if key == "outcome":
        return str(getattr(value, "name", value))
    if key == "is_success" or isinstance(value, bool):
        return bool(np.all(value))
    return float(value) if isinstance(value, int | float) else str(value)
