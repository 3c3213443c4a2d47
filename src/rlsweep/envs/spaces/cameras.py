"""Which Box observations are camera images, and how they become C,H,W in [0, 1]."""

import math

import numpy as np
from gymnasium import spaces

MIN_SIDE = 8
MIN_PLAIN_GREY_SIDE = 32
MAX_COLOURS = 4


def camera_axes(space: spaces.Box, camera: bool | None = None) -> tuple[int, ...] | None:
    """The order of axes that ends in height and width, or None if the Box is not a camera.

    ``camera`` is what the user said. If they said nothing, the shape decides.
    """
    if camera is False:
        return None
    shape = space.shape
    min_side = MIN_SIDE
    if len(shape) == 2:
        axes: tuple[int, ...] = (0, 1)
        # A 2-D array is usually a board or a table, so it needs more evidence than its rank.
        if not (space.dtype == np.uint8 and space.high.max() == 255):
            min_side = MIN_PLAIN_GREY_SIDE
    elif len(shape) == 3:
        axes = (2, 0, 1) if shape[2] <= shape[0] else (0, 1, 2)
    elif len(shape) == 4 and (camera or min(shape[1], shape[3]) <= MAX_COLOURS):
        axes = (0, 3, 1, 2) if shape[3] <= shape[1] else (0, 1, 2, 3)
    else:
        return None
    return axes if camera or min(shape[axes[-2]], shape[axes[-1]]) >= min_side else None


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
