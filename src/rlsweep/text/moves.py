"""What a person who plays a game reads and types: observations, legal moves and their own."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from rlsweep.envs.spaces import ActionCodec
from rlsweep.evaluation.baselines.actions import IllegalActionError, legal_action

# With more, an array is a picture or the like, and only its edges are shown.
_MOST_VALUES = 2000
_MOST_PLANES = 8


def observation_text(observation: Any) -> str:
    """Each part under its key. The mask is left to ``legal_moves``."""
    blocks = []
    for name, leaf in _leaves(observation):
        text = _array_text(np.asarray(leaf))
        blocks.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(blocks)


def legal_moves(codec: ActionCodec, mask: np.ndarray) -> str:
    """``mask`` has a value for each choice."""
    if codec.kind == "box":
        bounds = zip(codec.box_map.low, codec.box_map.high, strict=True)
        parts = [f"{low:g} to {high:g}" for low, high in bounds]
    else:
        choices = zip(codec.choices, codec.starts, strict=True)
        parts = [_runs(np.flatnonzero(mask[part]) + start) for part, start in choices]
    if len(parts) == 1:
        return parts[0]
    each = f"each {parts[0]}" if len(set(parts)) == 1 else "; ".join(parts)
    return f"{len(parts)} numbers: {each}"


def typed_move(line: str, codec: ActionCodec, mask: np.ndarray) -> Any:
    """The internal action for a line of numbers, or None if that is not a legal move."""
    try:
        numbers = [float(word) for word in line.replace(",", " ").split()]
        values = np.ravel(legal_action(numbers, codec, mask))
    except (ValueError, IllegalActionError):
        return None
    if codec.kind != "box":
        return codec.internal(values - codec.starts)
    centre, gain, *_ = codec.box_map
    return codec.internal(np.divide(values - centre, gain, np.zeros(len(gain)), where=gain != 0))


def move_text(internal: Any, codec: ActionCodec) -> str:
    """As it would be typed."""
    return " ".join(
        _number(value) for _, leaf in _leaves(codec.decode(internal)) for value in np.ravel(leaf)
    )


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, Mapping | tuple):
        yield path or "observation", value
        return
    for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
        if key != "action_mask":
            yield from _leaves(part, f"{path}.{key}" if path else str(key))


def _array_text(array: np.ndarray) -> str:
    if array.ndim > 3 or array.size > _MOST_VALUES:
        return np.array2string(array, precision=3, threshold=0)
    if array.ndim == 3 and array.shape[2] <= min(_MOST_PLANES, *array.shape):
        array = np.moveaxis(array, 2, 0)  # A board with a plane for each kind of piece.
        if np.isin(array, (0, 1)).all() and array.sum(axis=0).max() <= 1:
            pieces = np.where(array.any(axis=0), (array.argmax(axis=0) + 1).astype(str), ".")
            return "\n".join(map(" ".join, pieces))
    if array.ndim < 2:
        return " ".join(map(_number, array.ravel()))
    cells = np.vectorize(_number, [str])(array.reshape(-1, *array.shape[-2:]))
    cells = np.char.rjust(cells, int(np.char.str_len(cells).max()))
    planes = [[" ".join(row) for row in plane] for plane in cells]
    beside = ["   |   ".join(rows) for rows in zip(*planes, strict=True)]
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 100
    return "\n".join(beside) if len(beside[0]) <= width else "\n\n".join(map("\n".join, planes))


def _number(value: Any) -> str:
    return str(int(value)) if float(value).is_integer() else f"{value:.4g}"


def _runs(values: np.ndarray) -> str:
    """Such as ``0, 2, 3`` or, for a long run, ``0 to 40``."""
    runs = [[v for _, v in run] for _, run in groupby(enumerate(values), lambda p: p[1] - p[0])]
    return ", ".join(f"{r[0]} to {r[-1]}" if len(r) > 9 else ", ".join(map(str, r)) for r in runs)
