"""Which Box observations are camera images, and how they become C,H,W in [0, 1]."""

import math
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

MIN_SIDE = 8
LARGE_SIDE = 32
MAX_COLOURS = 4
FAINTEST_IMAGE = 0.02
"""The least share of its bounds that an image must span for a CNN to learn from it."""
_FLOAT_PIXELS = ((0, 1), (-1, 1), (0, 255))
# Of scaled pixels, for a Box whose bounds do not say that it holds any.
_LEAST_STD, _LARGEST_PIXEL = 0.05, 10.0


def camera_axes(
    space: spaces.Box, camera: bool | None = None, seen: Sequence[np.ndarray] = ()
) -> tuple[int, ...] | None:
    """The order of axes that ends in height and width, or None if the Box is not a camera.

    ``camera`` is what the user said. If they said nothing, the space and the observations ``seen``
    decide. In doubt it is no camera: flat values are normalised one by one, so they learn at any
    scale, whereas a CNN learns nothing from a table.
    """
    if camera is False or not 2 <= len(space.shape) <= 4:
        return None
    axes = _axes(space.shape)
    return axes if camera or _is_image(space, axes, seen) else None


def image_shape(shape: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, int, int]:
    """(C, H, W), where stacked frames and colours both count as channels."""
    *channels, height, width = (shape[axis] for axis in axes)
    return math.prod(channels), height, width


def pixel_range(space: spaces.Box) -> tuple[float, float]:
    """(low, scale) such that (pixel - low) * scale is in [0, 1]; (0, 1) without useful bounds."""
    low, high = float(space.low.min()), float(space.high.max())
    # Bounds such as finfo.max stand for "unbounded", and would scale every pixel to nothing.
    if not 0 < high - low < 2**17:
        return 0.0, 1.0
    return low, 1.0 / (high - low)


def _axes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Two equal sides are the height and width. Failing that, the shorter end is the channels."""
    if len(shape) == 2:
        return 0, 1
    *frames, first, middle, last = range(len(shape))
    if shape[first] == shape[middle] >= MIN_SIDE or shape[middle] == shape[last] >= MIN_SIDE:
        channels_last = shape[first] == shape[middle]
    else:
        channels_last = shape[last] <= shape[first]
    return (*frames, last, first, middle) if channels_last else (*frames, first, middle, last)


def _is_image(space: spaces.Box, axes: tuple[int, ...], seen: Sequence[np.ndarray]) -> bool:
    *channels, height, width = (space.shape[axis] for axis in axes)
    bounds = float(space.low.min()), float(space.high.max())
    is_bytes = space.dtype == np.uint8 and bounds[1] == 255
    # Two axes are usually a board or a table, so they need more evidence than three.
    if min(height, width) < (MIN_SIDE if channels or is_bytes else LARGE_SIDE):
        return False
    if len(channels) == 2 and channels[1] > MAX_COLOURS and height != width:
        return False
    if is_bytes and min(height, width) >= LARGE_SIDE:
        return True  # Whatever its first frames show, which may be a fade from black.
    low, scale = pixel_range(space)
    frames = np.array([each.transpose(axes) for each in seen], np.float32)
    pixels = (frames - low) * scale
    if seen and 0 < np.ptp(pixels) < FAINTEST_IMAGE:
        return False
    if np.dtype(space.dtype).kind != "f" and bounds[1] - bounds[0] <= 255:
        return True
    if bounds in _FLOAT_PIXELS:
        return bool(channels) or not seen or _neighbours_are_alike(pixels)
    if not seen or pixels.std() < _LEAST_STD or np.abs(pixels).max() > _LARGEST_PIXEL:
        return False
    return min(height, width) >= LARGE_SIDE and _neighbours_are_alike(pixels)


def _neighbours_are_alike(pixels: np.ndarray) -> bool:
    """Both across and down. Independent values differ by about one standard deviation."""
    gaps = (np.median(np.abs(np.diff(pixels, axis=axis))) for axis in (-1, -2))
    return bool(max(gaps) <= pixels.std() / 4)
