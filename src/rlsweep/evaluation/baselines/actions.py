"""Holds what a rule returns to the env's action space and mask."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rlsweep.envs.spaces import ActionCodec


class IllegalActionError(Exception):
    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause)
        self.cause, self.remedy = cause, remedy


def legal_action(given: Any, codec: ActionCodec, mask: np.ndarray, name: str = "it") -> Any:
    """``given`` with the space's own type and shape. ``mask`` has a value for each choice."""
    if codec.kind == "mixed":
        return _mixed(given, codec, mask)
    if codec.kind == "discrete" and isinstance(given, int | np.integer):
        # The usual case needs no arrays, which cost more than a whole step of a small env.
        choice = int(given) - codec.starts[0]
        if 0 <= choice < len(mask) and mask[choice]:
            return int(given)
    values = _numbers(given, codec, name)
    if codec.kind == "box":
        low, high = codec.box_map.low, codec.box_map.high
        if not codec.is_integer:
            values = values.astype(codec.dtype)  # So that 0.1 is within a float32 bound of 0.1.
    else:
        low = np.array(codec.starts)
        high = low + codec.sizes - 1
    if (outside := (values < low) | (values > high)).any():
        n = outside.argmax()
        part = name if codec.width == 1 else f"component {n} of {name}"
        raise IllegalActionError(f"{part} must lie from {low[n]:g} to {high[n]:g}")
    for choices, value, start in zip(codec.choices, values, codec.starts, strict=False):
        if not mask[choices][int(value) - start]:
            legal = (np.flatnonzero(mask[choices]) + start).tolist()
            shown = ", ".join(map(str, legal[:10])) + (", ..." if len(legal) > 10 else "")
            remedy = "Add a parameter `mask`, and choose where that is True"
            raise IllegalActionError(f"the action mask allows only {shown}", remedy)
    if codec.kind == "discrete":
        return int(values[0])
    return values.astype(codec.dtype).reshape(codec.shape)


def _numbers(given: Any, codec: ActionCodec, name: str) -> np.ndarray:
    try:
        values = np.asarray(given)
    except (TypeError, ValueError, RuntimeError):
        values = np.asarray(None)
    if values.dtype.kind not in "biuf":
        raise IllegalActionError(f"{name} is not {'a number' if codec.width == 1 else 'numbers'}")
    is_flat = values.ndim == 1 and values.size == codec.width
    if not is_flat and values.squeeze().shape != tuple(n for n in codec.shape if n != 1):
        raise IllegalActionError(f"{name} has shape {values.shape}, and not {codec.shape}")
    values = values.ravel()
    if not np.isfinite(values).all():
        raise IllegalActionError(f"{name} is not finite")
    if codec.is_integer and values.dtype.kind == "f" and (values % 1).any():
        raise IllegalActionError(f"{name} must be whole", "Round it")
    return values


def _mixed(given: Any, codec: ActionCodec, mask: np.ndarray) -> Any:
    keys: Sequence[Any] = codec.keys or range(len(codec.children))
    if codec.keys and not (isinstance(given, Mapping) and set(given) == set(keys)):
        raise IllegalActionError(f"it must be a dict of {', '.join(keys)}")
    if not codec.keys and not (isinstance(given, tuple | list) and len(given) == len(keys)):
        raise IllegalActionError(f"it must be a tuple of {len(keys)}")
    masks = np.split(mask, np.cumsum([sum(child.sizes) for child in codec.children]))
    parts = [
        legal_action(given[key], child, own, f"its part {key!r}")
        for key, child, own in zip(keys, codec.children, masks, strict=False)
    ]
    return dict(zip(keys, parts, strict=True)) if codec.keys else tuple(parts)
