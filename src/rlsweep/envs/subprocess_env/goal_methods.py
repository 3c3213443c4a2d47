"""A goal env's ``compute_reward`` and ``compute_terminated``, called where the env lives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .gym_compat import comes_from

REWARD, TERMINATED = "compute_reward", "compute_terminated"


class GoalMethods:
    """Each method is that of the outermost wrapper or env that has it."""

    def __init__(self, env: Any) -> None:
        self._layers = list(_layers(env))

    def offered(self) -> list[str]:
        return [name for name in (REWARD, TERMINATED) if self._find(name)[0]]

    def compute(
        self, name: str, achieved: Any, desired: Any, infos: list[Any], batched: bool
    ) -> np.ndarray:
        """One value for each row. Rewards go through the reward wrappers, as those of step do."""
        method, outer = self._find(name)
        if batched:
            values = method(achieved, desired, np.array(infos, object))
        else:
            values = [np.asarray(value).item() for value in map(method, achieved, desired, infos)]
        values = np.asarray(values, np.float64).reshape(len(achieved))
        for layer in reversed(outer) if name == REWARD else ():
            if any(base.__name__ == "RewardWrapper" for base in type(layer).__mro__):
                values = np.array([float(layer.reward(value)) for value in values.tolist()])
        return values

    def keys_read(self, achieved: Any, desired: Any, infos: list[Any]) -> list[str]:
        """Those that either method looks up in an info."""
        watched = [_WatchedInfo(info) for info in infos]
        for name in self.offered():
            self.compute(name, achieved, desired, watched, False)
        return sorted({key for info in watched for key in info.read}, key=str)

    def _find(self, name: str) -> tuple[Any, list[Any]]:
        """The method, and the layers around its owner. Old wrappers forward any name."""
        for depth, layer in enumerate(self._layers):
            if name in dir(layer) and callable(getattr(layer, name)):
                return getattr(layer, name), self._layers[:depth]
        last = self._layers[-1]
        is_async = comes_from(last, "gymnasium") and "parent_pipes" in vars(last)
        if is_async and last.call("has_wrapper_attr", name)[0]:
            return _of_first_copy(last, name), self._layers
        return None, []


class _WatchedInfo(dict):
    def __init__(self, info: Any) -> None:
        super().__init__(info)
        self.read: set[Any] = set()

    def __getitem__(self, key: Any) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self.read.add(key)
        return super().__contains__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


def _layers(env: Any) -> Iterator[Any]:
    """From the outermost in: through wrappers and adapters, to a vector env's first copy."""
    yield env
    own = getattr(env, "__dict__", {})
    copies = own.get("envs")
    inside = [own.get(name) for name in ("env", "inner", "vector")]
    inside += copies[:1] if isinstance(copies, list) else []
    found = next((each for each in inside if hasattr(type(each), "step")), None)
    if found is not None and found is not env:
        yield from _layers(found)


def _of_first_copy(vector: Any, name: str) -> Callable[..., Any]:
    return lambda *arguments: vector.call(name, *arguments)[0]
