"""An observation space as JSON, which names no class, for building a user's network anywhere."""

import json
from typing import Any

import numpy as np
from gymnasium import spaces


def write_layout(space: spaces.Space) -> str:
    return json.dumps(_plain(space), default=lambda value: value.tolist())


def read_layout(layout: str) -> spaces.Space:
    return _space(json.loads(layout))


def _plain(space: Any) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return ["dict", [[key, _plain(child)] for key, child in space.spaces.items()]]
    if isinstance(space, spaces.Tuple):
        return ["tuple", [_plain(child) for child in space.spaces]]
    if isinstance(space, spaces.Box):
        return ["box", _bound(space.low), _bound(space.high), space.shape, str(space.dtype)]
    if isinstance(space, spaces.MultiBinary):
        return ["multi_binary", space.n]
    if isinstance(space, spaces.Discrete):
        return ["discrete", space.n, space.start]
    return ["multi_discrete", space.nvec, space.start, str(space.dtype)]


def _bound(values: np.ndarray) -> Any:
    """One number, if that is all there is to say."""
    return values.flat[0] if values.size and (values == values.flat[0]).all() else values


def _space(plain: list[Any]) -> spaces.Space:
    match plain:
        case ["dict", children]:
            return spaces.Dict([(key, _space(child)) for key, child in children])
        case ["tuple", children]:
            return spaces.Tuple([_space(child) for child in children])
        case ["box", low, high, shape, dtype]:
            low, high = (np.full(shape, bound, dtype) for bound in (low, high))
            return spaces.Box(low, high, dtype=dtype)
        case ["multi_binary", n]:
            return spaces.MultiBinary(n)
        case ["discrete", n, start]:
            return spaces.Discrete(n, start=start)
        case ["multi_discrete", counts, starts, dtype]:
            return spaces.MultiDiscrete(counts, dtype, start=starts)
    raise ValueError(f"{plain} describes no space")
