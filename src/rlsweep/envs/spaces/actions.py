"""From what a network chooses to what the env's action space holds."""

import math
from copy import deepcopy
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import accumulate, count, islice, pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from gymnasium import spaces

from rlsweep.envs.spaces.observations import UnsupportedSpaceError

# Bounds such as finfo.max stand for "unbounded"; stretching [-1, 1] over them would be useless.
_UNBOUNDED = 1e18


class BoxMap(NamedTuple):
    """action = clip(centre + gain * internal, low, high); each is float64 ``[width]``."""

    centre: np.ndarray
    gain: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True)
class EnvAction:
    """Stands for an internal action, and decodes to ``value``, with no rounding on the way."""

    value: Any


@dataclass(frozen=True)
class ActionCodec:
    """Maps an internal action to the env's.

    The internal action is an int in 0..n-1 (discrete), an int array ``[width]`` (multi_discrete)
    or a float32 array ``[width]`` (box). A box component with two bounds has [-1, 1] stretched
    over them. One with a single bound starts there at -1 or 1 and is open at the other end, and
    one with none is passed as it is. Integer boxes are rounded, giving each value an equal share.

    For a Dict or a Tuple (mixed) it is a float32 array: every choice, then every Box component.
    """

    kind: Literal["discrete", "multi_discrete", "box", "mixed"]
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()
    starts: tuple[int, ...] = ()
    low: tuple[float | None, ...] = ()
    high: tuple[float | None, ...] = ()
    children: tuple["ActionCodec", ...] = ()
    keys: tuple[str, ...] | None = None  # None for a Tuple

    @classmethod
    def from_space(cls, space: spaces.Space) -> Self:
        shape, dtype = tuple(int(n) for n in space.shape or ()), str(space.dtype)
        if isinstance(space, spaces.Discrete):
            return cls("discrete", (), dtype, (int(space.n),), (int(space.start),))
        if isinstance(space, spaces.MultiDiscrete):
            sizes, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
            return cls("multi_discrete", shape, dtype, tuple(sizes), tuple(starts))
        if isinstance(space, spaces.MultiBinary):
            width = math.prod(shape)
            return cls("multi_discrete", shape, dtype, (2,) * width, (0,) * width)
        if isinstance(space, spaces.Box) and 0 not in shape:
            return cls("box", shape, dtype, low=_bounds(space.low), high=_bounds(space.high))
        if isinstance(space, spaces.Dict | spaces.Tuple) and space.spaces:
            keys = tuple(space.spaces) if isinstance(space, spaces.Dict) else None
            children = tuple(cls.from_space(space[key]) for key in keys or range(len(space)))  # type: ignore[index]
            sizes = tuple(size for child in children for size in child.sizes)
            width = sum(child.width for child in children)
            return cls("mixed", (width,), "float32", sizes, children=children, keys=keys)
        raise UnsupportedSpaceError(f"the action space is {space}, which a network cannot produce")

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in data.items()
        }
        fields["children"] = tuple(map(cls.from_json, data.get("children", ())))
        return cls(**fields)

    @cached_property
    def width(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def outputs(self) -> int:
        """A score for each choice, and then a value for each Box component."""
        return sum(self.sizes) + self.continuous

    @cached_property
    def continuous(self) -> int:
        return self.width - len(self.sizes)

    @cached_property
    def is_bounded(self) -> bool:
        return None not in (*self.low, *self.high) and all(c.is_bounded for c in self.children)

    @cached_property
    def choices(self) -> list[slice]:
        """Which of a network's outputs score each discrete component's choices."""
        return [slice(*edges) for edges in pairwise(accumulate(self.sizes, initial=0))]

    @cached_property
    def is_integer(self) -> bool:
        return np.dtype(self.dtype).kind != "f"

    @cached_property
    def box_map(self) -> BoxMap:
        rows = []
        for low, high in zip(self.low, self.high, strict=True):
            if low is not None and high is not None:
                centre, gain = (low + high) / 2, (high - low + self.is_integer) / 2
            else:
                centre = low + 1 if low is not None else high - 1 if high is not None else 0.0
                gain = 1.0
            rows.append(
                (centre, gain, -np.inf if low is None else low, np.inf if high is None else high)
            )
        return BoxMap(*np.array(rows, np.float64).T.copy())

    def decode(self, internal: Any) -> Any:
        """The env's action. Arrays are always new, so an env may keep or change them."""
        if type(internal) is EnvAction:
            return internal.value if type(internal.value) is int else deepcopy(internal.value)
        if self.kind == "discrete":
            return int(internal) + self.starts[0]
        if self.kind == "multi_discrete":
            return np.add(internal, self.starts).astype(self.dtype).reshape(self.shape)
        if self.kind == "mixed":
            parts = [child.decode(child.internal(internal[at])) for child, at in self.placed]
            return tuple(parts) if self.keys is None else dict(zip(self.keys, parts, strict=True))
        centre, gain, low, high = self.box_map
        action = centre + gain * internal
        if self.is_integer:
            action = np.rint(action)
        return np.minimum(np.maximum(action, low), high).astype(self.dtype).reshape(self.shape)

    def random(self, rng: np.random.Generator, mask: np.ndarray | None = None) -> Any:
        """A uniformly random internal action, among those that ``mask`` allows."""
        if mask is None and self.kind == "discrete":
            return int(rng.integers(self.sizes[0]))  # The same draw, without the cost of arrays.
        if mask is None:
            chosen = rng.integers(self.sizes) if self.sizes else np.zeros(0, int)
        else:
            chosen = np.array([rng.choice(np.flatnonzero(mask[part])) for part in self.choices])
        return self.internal(np.concatenate([chosen, rng.uniform(-1, 1, self.continuous)]))

    @cached_property
    def placed(self) -> list[tuple["ActionCodec", list[int]]]:
        """Each child, and where its components lie in the internal action."""
        choices, values = count(), count(len(self.sizes))
        return [
            (child, [*islice(choices, len(child.sizes)), *islice(values, child.continuous)])
            for child in self.children
        ]

    def internal(self, components: np.ndarray) -> Any:
        """The internal action that has these ``width`` numbers."""
        if self.kind == "discrete":
            return int(components[0])
        return components.astype(np.int64 if self.kind == "multi_discrete" else np.float32)


def _bounds(bounds: np.ndarray) -> tuple[float | None, ...]:
    return tuple(float(b) if abs(b) < _UNBOUNDED else None for b in bounds.ravel().tolist())
