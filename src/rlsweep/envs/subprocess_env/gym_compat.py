"""Recognises an env by its methods, and gives the old Gym API the shape of Gymnasium's."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any


class UnsupportedEnvError(Exception):
    """An env that cannot be trained. Its arguments are the cause and the remedy."""


def comes_from(thing: Any, package: str) -> bool:
    return any(base.__module__.partition(".")[0] == package for base in type(thing).__mro__)


def describe(space: Any) -> Any:
    """A space of gym's or of any Gymnasium's, as its class's name and its arguments."""
    names = [base.__name__ for base in type(space).__mro__]
    if "Box" in names:
        return "Box", space.low, space.high, space.shape, space.dtype.name
    if "Discrete" in names:
        return "Discrete", int(space.n), int(getattr(space, "start", 0))
    if "MultiDiscrete" in names:
        return "MultiDiscrete", space.nvec, getattr(space, "start", None)
    if "MultiBinary" in names:
        return "MultiBinary", space.n
    if "Dict" in names:
        return "Dict", [(key, describe(part)) for key, part in space.spaces.items()]
    if "Tuple" in names:
        return "Tuple", [describe(part) for part in space.spaces]
    raise UnsupportedEnvError(
        f"the env has the space {space!r}, which a network cannot use.",
        "Use Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple.",
    )


class GymCompat:
    """An env of one agent, written for Gymnasium or for any release of gym."""

    many_agents = False

    def __init__(self, inner: Any) -> None:
        self.inner, self.metadata = inner, dict(getattr(inner, "metadata", {}))
        self._renders_by_mode = "mode" in inspect.signature(inner.unwrapped.render).parameters
        self._takes_seed = "seed" in inspect.signature(inner.unwrapped.reset).parameters
        if "render.modes" in self.metadata:
            self.metadata["render_modes"] = self.metadata["render.modes"]
        layers = [inner]
        while layers[-1] is not inner.unwrapped:
            if type(layers[-1]).__name__ == "PassiveEnvChecker":
                # gym's own checks use names that NumPy 2 has dropped.
                layers[-1].checked_step = layers[-1].checked_reset = True
            layers.append(layers[-1].env)
        # The outermost, since a wrapper may add or change the mask. Old ones forward any name.
        owners = (each for each in layers if "action_masks" in (*dir(type(each)), *vars(each)))
        self._mask_owner = next(owners, inner.unwrapped)

    def spaces(self) -> tuple[Any, Any]:
        names = ("observation_space", "action_space")
        for name in names:
            if getattr(self.inner, name, None) is None:
                raise UnsupportedEnvError(f"the env has no {name}.", "Set it in __init__.")
        return describe(self.inner.observation_space), describe(self.inner.action_space)

    def reset(self, seed: int | None) -> Any:
        if self._takes_seed or comes_from(self.inner, "gymnasium"):
            result = self.inner.reset(seed=seed)
        else:
            if callable(getattr(self.inner, "seed", None)):
                self.inner.seed(seed)
            result = self.inner.reset()
        # An observation of a Tuple space may look like the pair of an observation and an info.
        is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)
        parts = getattr(self.inner.observation_space, "spaces", None)
        if is_pair and isinstance(parts, (tuple, list)) and len(parts) == 2:
            is_pair = not isinstance(getattr(parts[1], "spaces", None), Mapping) or self._takes_seed
        observation, info = result if is_pair else (result, {})
        return observation, self._with_mask(info)

    def step(self, action: Any) -> Any:
        result = self.inner.step(action)
        if not isinstance(result, (tuple, list)) or len(result) not in (4, 5):
            return result  # Whoever unpacks it has the words for that.
        info = self._with_mask(result[-1])
        if len(result) == 5:
            return (*result[:4], info)
        observation, reward, done, _ = result
        truncated = bool(done) and isinstance(info, Mapping) and info.get("TimeLimit.truncated")
        return observation, reward, bool(done) and not truncated, bool(truncated), info

    def render(self) -> Any:
        return self.inner.render(mode="rgb_array") if self._renders_by_mode else self.inner.render()

    def close(self) -> None:
        self.inner.close()

    def _with_mask(self, info: Any) -> Any:
        info = {} if info is None else info
        masks = getattr(self._mask_owner, "action_masks", None)
        if masks is None or not isinstance(info, Mapping):
            return info
        return {**info, "action_mask": masks() if callable(masks) else masks}
