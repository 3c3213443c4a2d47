"""Any observation as one flat float32 vector: the vector part, then each camera as C,H,W."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces

from rlsweep.envs.spaces.cameras import camera_axes, image_shape, pixel_range

KeyPath = tuple[str | int, ...]


class UnsupportedSpaceError(ValueError):
    """A space that no network here can read or produce."""


class CamerasError(ValueError):
    """The ``cameras`` setting does not fit the observation space."""


def dotted(path: KeyPath) -> str:
    """``observation``, or for a leaf of a Dict or Tuple, its keys joined with dots."""
    return ".".join(map(str, path)) or "observation"


def key_name(path: KeyPath, index: tuple[int, ...] = ()) -> str:
    """As the user would write it, such as ``observation['arm'][2]``."""
    position = f"[{', '.join(str(i) for i in index)}]" if index else ""
    return "observation" + "".join(f"[{key!r}]" for key in path) + position


def leaves(space: spaces.Space, path: KeyPath = ()) -> Iterator[tuple[KeyPath, spaces.Space]]:
    """The spaces inside any nesting of Dict and Tuple."""
    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            yield from leaves(child, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for position, child in enumerate(space.spaces):
            yield from leaves(child, (*path, position))
    else:
        yield path, space


@dataclass(frozen=True)
class Part:
    """One leaf of the observation, and where it lands in the flat vector."""

    path: KeyPath
    kind: Literal["values", "one_hot", "image"]
    shape: tuple[int, ...]
    dtype: str
    offset: int = 0
    sizes: tuple[int, ...] = ()  # one_hot: choices per component
    starts: tuple[int, ...] = ()  # one_hot: each component's first value
    axes: tuple[int, ...] = ()  # image: the transpose that ends in H, W
    low: float = 0.0  # image: pixels become (raw - low) * scale
    scale: float = 1.0

    @classmethod
    def from_space(cls, path: KeyPath, space: spaces.Space, camera: bool | None = None) -> Self:
        shape, dtype = tuple(int(n) for n in space.shape or ()), str(space.dtype)
        if isinstance(space, spaces.Box) and (axes := camera_axes(space, camera)):
            low, scale = pixel_range(space)
            return cls(path, "image", shape, dtype, axes=axes, low=low, scale=scale)
        if isinstance(space, spaces.Box | spaces.MultiBinary):
            return cls(path, "values", shape, dtype)
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            sizes, starts = np.ravel(counts).tolist(), np.ravel(space.start).tolist()
            return cls(path, "one_hot", shape, dtype, sizes=tuple(sizes), starts=tuple(starts))
        raise UnsupportedSpaceError(
            f"{key_name(path)} is a {type(space).__name__} space, which a network cannot read"
        )

    @cached_property
    def size(self) -> int:
        return sum(self.sizes) if self.kind == "one_hot" else math.prod(self.shape)

    def write(self, raw: Any, flat: np.ndarray) -> None:
        for key in self.path:
            raw = raw[key]
        target = flat[self.offset : self.offset + self.size]
        if self.kind == "values":
            target[:] = np.asarray(raw).reshape(self.size)
        elif self.kind == "image":
            target[:] = np.asarray(raw).transpose(self.axes).reshape(self.size)
            if self.low:
                target -= np.float32(self.low)
            target *= np.float32(self.scale)
        else:
            target[:] = 0.0
            values, first = np.asarray(raw).ravel().tolist(), 0
            for value, start, size in zip(values, self.starts, self.sizes, strict=True):
                if not start <= value < start + size:
                    last = start + size - 1
                    raise ValueError(f"{key_name(self.path)} is {value}, outside {start}..{last}")
                target[first + int(value) - start] = 1.0
                first += size

    def raw_index(self, position: int) -> tuple[int, ...]:
        """The index into the raw leaf of a position in this part."""
        if self.kind == "one_hot":
            position = int(np.searchsorted(np.cumsum(self.sizes), position, side="right"))
        axes = self.axes or tuple(range(len(self.shape)))
        index = np.unravel_index(position, [self.shape[axis] for axis in axes]) if axes else ()
        return tuple(int(index[axes.index(axis)]) for axis in range(len(axes)))


@dataclass(frozen=True)
class ObservationCodec:
    """Turns a raw observation into float32 ``[size]``, whose first ``vector_size`` are no image."""

    parts: tuple[Part, ...]

    @classmethod
    def from_space(cls, space: spaces.Space, cameras: bool | tuple[str, ...] | None = None) -> Self:
        """``cameras`` is the setting: all, none, these dotted keys, or a guess."""
        named = {dotted(path): (path, leaf) for path, leaf in leaves(space)}
        listed = cameras if isinstance(cameras, tuple) else ()
        found = [
            Part.from_space(*named[key], key in cameras if isinstance(cameras, tuple) else cameras)
            for key in named
        ]
        images = [key for key, part in zip(named, found, strict=True) if part.kind == "image"]
        if wrong := [key for key in listed if key not in images]:
            raise CamerasError(f"cameras names {wrong[0]}, which is not a Box with 2 to 4 axes")
        if cameras is True and not images:
            raise CamerasError("cameras is true, but the observation has no Box with 2 to 4 axes")
        parts, offset = [], 0
        for part in sorted(found, key=lambda part: part.kind == "image"):
            parts.append(replace(part, offset=offset))
            offset += part.size
        if offset == 0:
            raise UnsupportedSpaceError("the observation space holds no values")
        return cls(tuple(parts))

    def to_json(self) -> dict[str, Any]:
        return {"parts": [asdict(part) for part in self.parts]}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        def frozen(fields: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

        return cls(tuple(Part(**frozen(fields)) for fields in data["parts"]))

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @cached_property
    def vector_size(self) -> int:
        return sum(part.size for part in self.parts if part.kind != "image")

    @cached_property
    def images(self) -> tuple[tuple[int, int, int], ...]:
        return tuple(image_shape(p.shape, p.axes) for p in self.parts if p.kind == "image")

    @cached_property
    def is_flat(self) -> bool:
        """Whether the raw observation is already the flat vector, but for its dtype."""
        first = self.parts[0]
        return not first.path and first.kind == "values" and len(first.shape) == 1

    def encode(self, raw: Any, out: np.ndarray | None = None) -> np.ndarray:
        """A copy of ``raw`` as float32 ``[size]``, written into ``out`` if that is given."""
        if out is None:
            out = np.empty(self.size, np.float32)
        if self.is_flat and len(raw) == self.size:
            out[...] = raw
        else:
            for part in self.parts:
                part.write(raw, out)
        return out

    def describe(self, flat_index: int) -> str:
        """The key and index in the raw observation of a position in the flat vector."""
        part = next(p for p in self.parts if flat_index < p.offset + p.size)
        return key_name(part.path, part.raw_index(int(flat_index) - part.offset))
