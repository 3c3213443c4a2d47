"""What ``reset`` and ``step`` must return. Each check raises SpaceViolation or returns nothing."""

from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

import numpy as np
from gymnasium import spaces

from rlsweep.envs.spaces.observations import KeyPath, key_name, leaves
from rlsweep.envs.subprocess_env.agents import NAN_REMEDY as NAN_REMEDY

_STEP = "Return (observation, reward, terminated, truncated, info)."


class SpaceViolation(Exception):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy


def check_result(call: str, result: Any) -> None:
    (_check_reset if call == "reset" else _check_step)(result)


def _check_reset(result: Any) -> None:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    if not (is_pair and (result[1] is None or _is_info(result[1]))):
        old = "nothing" if result is None else "a bare observation, as in the old Gym API"
        raise SpaceViolation(f"reset returned {old}", "End it with `return observation, {}`.")


def _check_step(result: Any) -> None:
    if not isinstance(result, tuple | list):
        raise SpaceViolation(f"step returned {brief(result)}", _STEP)
    if len(result) == 4:
        split = "terminated is for a real end, truncated for a time limit."
        raise SpaceViolation(
            "step returned four values, as in the old Gym API", f"{_STEP} Here {split}"
        )
    if len(result) != 5:
        raise SpaceViolation(f"step returned {len(result)} values", _STEP)
    _, reward, terminated, truncated, info = result
    _check_reward(reward)
    for name, flag in (("terminated", terminated), ("truncated", truncated)):
        if type(flag) is not bool and _as_number(flag) not in (0, 1):
            raise SpaceViolation(f"{name} is {brief(flag)}, not True or False", _STEP)
    if not _is_info(info):
        raise SpaceViolation(
            f"info is {brief(info)}, not a dict", "Return {} if there is nothing to add."
        )


def _check_reward(reward: Any) -> None:
    number = _as_number(reward)
    if number is None:
        remedy = "Return one float, on every path through step."
        raise SpaceViolation(f"the reward is {brief(reward)}, not a number", remedy)
    if not isfinite(number):
        raise SpaceViolation(f"the reward is {number}", NAN_REMEDY)


def checked_leaves(raw: Any, space: spaces.Space) -> Iterator[tuple[KeyPath, Any, np.ndarray]]:
    """Each leaf's path, space and value, once it is known that a network can read it."""
    for path, leaf in leaves(space):
        value = _as_array(path, _follow(raw, path), leaf)
        if value.dtype.kind == "f" and not (finite := np.abs(value) <= np.finfo("f").max).all():
            index = first_index(~finite)
            raise SpaceViolation(f"{key_name(path, index)} is {value[index]}", NAN_REMEDY)
        if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
            _check_choices(path, value, leaf)
        yield path, leaf, value


def _follow(raw: Any, path: KeyPath) -> Any:
    for depth, key in enumerate(path):
        container = Mapping if isinstance(key, str) else Mapping | tuple | list | np.ndarray
        if not isinstance(raw, container):
            cause = f"{key_name(path[:depth])} is {brief(raw)}, but its space has the part {key!r}"
            raise SpaceViolation(cause, "Return a dict for a Dict space, and a tuple for a Tuple.")
        if key not in (raw if isinstance(raw, Mapping) else range(len(raw))):
            remedy = "Return every part that observation_space declares."
            raise SpaceViolation(f"{key_name(path[: depth + 1])} is missing", remedy)
        raw = raw[key]
    return raw


def _as_array(path: KeyPath, raw: Any, leaf: spaces.Space) -> np.ndarray:
    try:
        value = np.asarray(raw)
    except (ValueError, TypeError, RuntimeError):
        value = np.asarray(None)
    if value.dtype.kind not in "biuf":
        cause = f"{key_name(path)} is {brief(raw)}, but its space holds numbers"
        raise SpaceViolation(cause, f"Return an array of shape {leaf.shape}, or change the space.")
    if value.squeeze().shape != tuple(n for n in leaf.shape or () if n != 1):
        cause = f"{key_name(path)} has shape {value.shape}, but its space has {leaf.shape}"
        raise SpaceViolation(cause, "Make the observation and observation_space agree.")
    return value.reshape(leaf.shape or ())


def _check_choices(path: KeyPath, value: np.ndarray, leaf: Any) -> None:
    last = leaf.start + (leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec) - 1
    if (wrong := (value < leaf.start) | (value > last) | (value != np.floor(value))).any():
        index = first_index(wrong)
        choices = f"{np.asarray(leaf.start)[index]}..{np.asarray(last)[index]}"
        cause = f"{key_name(path, index)} is {value[index]}, outside its space's {choices}"
        raise SpaceViolation(cause, "Widen observation_space, or use a Box for a quantity.")


def first_index(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(np.argwhere(mask)[0].tolist())


def brief(value: Any) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 50 else f"a {type(value).__name__}"


def _is_info(info: Any) -> bool:
    return isinstance(info, Mapping)


def _as_number(value: Any) -> float | None:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    try:
        return None if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError):
        return None
