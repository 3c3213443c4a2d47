"""Any observation as one compact row, and such rows as a network's inputs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate
from operator import getitem
from typing import Any, Literal, Self

import numpy as np
from gymnasium import spaces

from rlsweep.envs.spaces.cameras import camera_axes, image_shape, pixel_range
from rlsweep.envs.spaces.layout import read_layout, write_layout

KeyPath = tuple[str | int, ...]
# The most network inputs to hold at once, since an index may stand for very many.
_CHUNK_INPUTS = 2**22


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


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(length for length in shape if length != 1)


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


def _leaf_values(seen: Sequence[Any], path: KeyPath, space: spaces.Box) -> list[np.ndarray]:
    """One leaf of each raw observation in which it is sound. The check explains the others."""
    found = []
    for raw in seen:
        with suppress(ValueError, TypeError, LookupError):
            values = np.asarray(reduce(getitem, path, raw), np.float32).reshape(space.shape)
            found += [values] if np.isfinite(values).all() else []
    return found


@dataclass(frozen=True)
class Part:
    """One leaf of the observation, and where it lands among the network's inputs."""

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
    def from_space(
        cls, path: KeyPath, space: spaces.Space, camera: bool | None, seen: Sequence[Any]
    ) -> Self:
        shape, dtype = tuple(int(n) for n in space.shape or ()), str(space.dtype)
        if isinstance(space, spaces.Box) and (
            axes := camera_axes(space, camera, _leaf_values(seen, path, space))
        ):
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

    @cached_property
    def is_bytes(self) -> bool:
        return self.kind == "image" and self.dtype == "uint8"

    def read(self, raw: Any) -> np.ndarray:
        """This part of a raw observation as one axis, with discrete values counted from 0."""
        for key in self.path:
            raw = raw[key]
        values = np.asarray(raw)
        if values.shape != self.shape and values.squeeze().shape != _squeezed(self.shape):
            raise ValueError(f"{key_name(self.path)} has shape {values.shape}, not {self.shape}")
        values = values.ravel()
        if self.kind != "one_hot":
            return values
        for value, start, size in zip(values.tolist(), self.starts, self.sizes, strict=True):
            if not start <= value < start + size or value % 1:
                last = start + size - 1
                raise ValueError(f"{key_name(self.path)} is {value}, outside {start}..{last}")
        return values - self.starts


@dataclass(frozen=True)
class ObservationCodec:
    """Samples and replay hold an observation as a row: a float32 for each value, be it a quantity
    or the index of a choice. A row with uint8 pixels is bytes, and has those after the floats.

    A network's inputs are a vector ``[vector_size]``, with choices one-hot, and the images.
    """

    parts: tuple[Part, ...]
    mask_size: int = 0
    """With action masks, a row's last floats say which choices are legal there."""
    layout: str = field(default="", compare=False, repr=False)
    """The space itself, with its bounds. Only a user's network needs it."""

    @classmethod
    def from_space(
        cls,
        space: spaces.Space,
        cameras: bool | tuple[str, ...] | None = None,
        seen: Sequence[Any] = (),
    ) -> Self:
        """``cameras`` is the setting: all, none, these dotted keys, or None to tell them from the
        space and the raw observations ``seen``.
        """
        named = {dotted(path): (path, leaf) for path, leaf in leaves(space)}
        listed = cameras if isinstance(cameras, tuple) else ()
        said = {key: key in cameras if isinstance(cameras, tuple) else cameras for key in named}
        found = [Part.from_space(*named[key], said[key], seen) for key in named]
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
        return cls(tuple(parts), layout=write_layout(space))

    def space(self) -> spaces.Space:
        """A new copy of the one that it was made from."""
        return read_layout(self.layout)

    def to_json(self) -> dict[str, Any]:
        return {"parts": [asdict(part) for part in self.parts], "mask_size": self.mask_size}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        def frozen(fields: dict[str, Any]) -> dict[str, Any]:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

        parts = tuple(Part(**frozen(fields)) for fields in data["parts"])
        return cls(parts, data.get("mask_size", 0), data.get("layout", ""))

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @cached_property
    def vector_size(self) -> int:
        return sum(part.size for part in self.parts if part.kind != "image")

    @cached_property
    def cameras(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.kind == "image")

    @cached_property
    def images(self) -> tuple[tuple[int, int, int], ...]:
        return tuple(image_shape(p.shape, p.axes) for p in self.cameras)

    @cached_property
    def row_bytes(self) -> int:
        return self.empty().nbytes

    def empty(self, *shape: int) -> np.ndarray:
        """Room for rows, which takes up memory only as it is filled."""
        floats, pixels = self._widths
        if not pixels:
            return np.zeros((*shape, floats), np.float32)
        return np.zeros((*shape, 4 * (floats + math.ceil(pixels / 4))), np.uint8)

    def encode(self, raw: Any, out: np.ndarray | None = None) -> np.ndarray:
        """A copy of ``raw`` as a row, written into ``out`` if that is given."""
        if out is None:
            out = self.empty()
        if type(raw) is np.ndarray and raw.shape == self._plain_shape:
            out[: self.size] = raw
        else:
            for part, stored in self._stored(out):
                stored[...] = part.read(raw)
        return out

    def floats(self, rows: np.ndarray) -> np.ndarray:
        """A view of all but the uint8 pixels."""
        floats, pixels = self._widths
        return rows[..., : 4 * floats].view(np.float32) if pixels else rows

    def vector(self, rows: np.ndarray) -> np.ndarray:
        """``[rows, vector_size]``, which may be a view."""
        if self._plain_shape and not self.mask_size:
            return rows
        if not any(self._one_hot):
            return self.floats(rows)[:, : self.vector_size]
        vector = np.zeros((len(rows), self.vector_size), np.float32)
        for (part, stored), ones in zip(self._stored(rows), self._one_hot, strict=True):
            if ones:
                vector[np.arange(len(rows))[:, None], stored.astype(np.intp) + ones] = 1
            elif part.kind == "values":
                vector[:, part.offset : part.offset + part.size] = stored
        return vector

    def masks(self, rows: np.ndarray) -> np.ndarray:
        """A view ``[..., mask_size]``, with 1 for a legal choice and 0 for another."""
        return self.floats(rows)[..., -self.mask_size :]

    def pixels(self, rows: np.ndarray) -> list[np.ndarray]:
        """Each camera as ``[rows, C, H, W]``, not yet scaled."""
        return [
            stored.reshape(-1, *part.shape)
            .transpose(0, *(axis + 1 for axis in part.axes))
            .reshape(-1, *image_shape(part.shape, part.axes))
            for part, stored in self._stored(rows)
            if part.kind == "image"
        ]

    def leaves(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each part as ``[rows, *shape]``, for a user's network. They may be views.

        Choices are int64 and count from 0. All else is float32, and as the env gave it, but that a
        camera's bytes of 0 to 255 become 0 to 1.
        """
        found = []
        for part, stored in self._stored(rows):
            dtype: Any = np.int64 if part.kind == "one_hot" else np.float32
            leaf = stored.astype(dtype, copy=False)
            if part.is_bytes and (part.low, part.scale) == (0, 1 / 255):
                leaf /= 255
            found.append(leaf.reshape(len(rows), *part.shape))
        return tuple(found)

    def chunks(self, count: int) -> list[slice]:
        """Slices of ``count`` rows, each small enough to be turned into network inputs."""
        step = max(1, _CHUNK_INPUTS // self.size)
        return [slice(start, start + step) for start in range(0, count, step)]

    def not_finite(self, row: np.ndarray) -> str | None:
        """The first such value and its place in the raw observation, if there is one."""
        for part, stored in self._stored(row):
            if not part.is_bytes and not (finite := np.isfinite(stored)).all():
                index = np.unravel_index(finite.argmin(), part.shape)
                return f"{key_name(part.path, tuple(map(int, index)))} is {stored[finite.argmin()]}"
        return None

    def _stored(self, rows: np.ndarray) -> Iterator[tuple[Part, np.ndarray]]:
        floats = self.floats(rows)
        for part, place in zip(self.parts, self._places, strict=True):
            yield part, (rows if part.is_bytes else floats)[..., place]

    @cached_property
    def _widths(self) -> tuple[int, int]:
        """How many floats, and how many uint8 pixels."""
        pixels = sum(part.size for part in self.parts if part.is_bytes)
        return sum(math.prod(part.shape) for part in self.parts) - pixels + self.mask_size, pixels

    @cached_property
    def _places(self) -> list[slice]:
        """Where each part lies among a row's floats, or else among its bytes."""
        places, starts = [], {False: 0, True: 4 * self._widths[0]}
        for part in self.parts:
            start = starts[part.is_bytes]
            starts[part.is_bytes] += math.prod(part.shape)
            places.append(slice(start, starts[part.is_bytes]))
        return places

    @cached_property
    def _one_hot(self) -> list[list[int]]:
        """For each part, where each of its discrete components begins in the vector."""
        return [list(accumulate(part.sizes, initial=part.offset))[:-1] for part in self.parts]

    @cached_property
    def _plain_shape(self) -> tuple[int, ...] | None:
        """That of a raw observation which is already the vector, but for its dtype."""
        first = self.parts[0]
        is_plain = not first.path and first.kind == "values" and len(first.shape) == 1
        return first.shape if is_plain else None
