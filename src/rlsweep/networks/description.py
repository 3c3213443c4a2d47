"""The layers of a network with their weights, and its forward pass in NumPy.

The forward pass takes a product for each row. One product over all rows may round differently
with their number, and then the way that envs are split among workers would change the actions.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.networks.user_network import UserEncoder

OBSERVATION_CLIP = 10.0
_CHANNELS, _SMALLEST_MAP = (16, 32, 64), 6
_LARGE_SIDE = 48
# On a few rows, NumPy takes longer to convert a scalar or to add an axis than to do the arithmetic.
_ZERO, _LOW, _HIGH = (np.array(x, np.float32) for x in (0, -OBSERVATION_CLIP, OBSERVATION_CLIP))

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": lambda x: np.tanh(x, out=x),
    "relu": lambda x: np.maximum(x, _ZERO, out=x),
    "elu": lambda x: np.maximum(x, np.expm1(np.minimum(x, _ZERO)), out=x),
    "silu": lambda x: np.multiply(x, sigmoid(x), out=x),
}


@dataclass(frozen=True, eq=False)
class Dense:
    weight: np.ndarray  # [out, in]
    bias: np.ndarray  # [out]

    def __post_init__(self) -> None:
        # One layout, so that a saved policy rounds exactly as the live one did.
        object.__setattr__(self, "weight", np.asfortranarray(self.weight))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """``[rows, n, in]`` to ``[rows, n, out]``."""
        x = x @ self.weight.T
        x += self.bias[None, None]
        return x


@dataclass(frozen=True, eq=False)
class Conv:
    weight: np.ndarray  # [out, in, kh, kw]
    bias: np.ndarray  # [out]
    stride: int
    padding: int

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """``[rows, H, W, in]`` to ``[rows, H', W', out]``, with zero padding."""
        (rows, height, width, channels), pad = images.shape, self.padding
        padded = np.zeros((rows, height + 2 * pad, width + 2 * pad, channels), np.float32)
        padded[:, pad : pad + height, pad : pad + width] = images
        windows = sliding_window_view(padded, (*self.weight.shape[2:], channels), axis=(1, 2, 3))
        windows = windows[:, :: self.stride, :: self.stride]
        patches = windows.reshape(rows, -1, self.weight[0].size)
        return self._on_patches(patches).reshape(*windows.shape[:3], -1)

    @cached_property
    def _on_patches(self) -> Dense:
        return Dense(self.weight.transpose(0, 2, 3, 1).reshape(len(self.bias), -1), self.bias)


@dataclass(frozen=True, eq=False)
class LSTM:
    """Its state is the output and then the cell. The gates are in torch's order."""

    on_input: Dense  # [4 size, in]
    on_output: Dense  # [4 size, size]

    @property
    def size(self) -> int:
        return self.on_output.weight.shape[1]

    def __call__(self, x: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The next state, for ``[rows, 1, in]`` and ``[rows, 1, 2 size]``."""
        size = self.size
        gates = self.on_input(x) + self.on_output(np.ascontiguousarray(state[..., :size]))
        shares, new = sigmoid(gates), np.tanh(gates[..., 2 * size : 3 * size])
        cell = shares[..., size : 2 * size] * state[..., size:] + shares[..., :size] * new
        return np.concatenate([shares[..., 3 * size :] * np.tanh(cell), cell], axis=-1)


@dataclass(frozen=True, eq=False)
class Network:
    """The normalised vector and each camera's convolutions, joined, and then dense layers.

    A user's ``encoder`` gives those features instead. With memory, the dense layers get its output
    after the features.
    """

    observations: ObservationCodec
    layers: tuple[Dense, ...]
    activation: str
    cameras: tuple[tuple[Conv, ...], ...] = ()
    mean: np.ndarray | None = None  # [vector_size]
    scale: np.ndarray | None = None  # [vector_size]
    memory: LSTM | None = None
    encoder: UserEncoder | None = None

    def __call__(self, rows: np.ndarray, state: Any = None) -> tuple[np.ndarray, Any]:
        """Encoded observations to ``[rows, outputs]``, and the memory's next state."""
        x, activate = self._features(rows)[:, None], ACTIVATIONS[self.activation]
        if self.memory:
            state = self.memory(x, state[:, None])[:, 0]
            x = np.concatenate([x, state[:, None, : self.memory.size]], axis=-1)
        for layer in self.layers[:-1]:
            x = activate(layer(x))
        return self.layers[-1](x)[:, 0], state

    def _features(self, rows: np.ndarray) -> np.ndarray:
        codec = self.observations
        if self.encoder:
            return self.encoder(codec, rows)
        vector = normalize_obs(codec.vector(rows), self.mean, self.scale)
        if not self.cameras:
            return vector
        features = [vector]
        for part, pixels, convs in zip(
            codec.cameras, codec.pixels(rows), self.cameras, strict=True
        ):
            x = (pixels.transpose(0, 2, 3, 1) - np.float32(part.low)) * np.float32(part.scale)
            for conv in convs:
                x = ACTIVATIONS["relu"](conv(x))
            features.append(x.transpose(0, 3, 1, 2).reshape(len(rows), -1))
        return np.concatenate(features, axis=1)


def new_network(
    observations: ObservationCodec,
    hiddens: Sequence[int],
    activation: str,
    outputs: int,
    lstm_size: int | None = None,
    extra_inputs: int = 0,
    coarse_start: bool = True,
    user_features: int | None = None,
) -> Network:
    """The network for these spaces, with weights of zero. Each camera is halved down to 6 by 6.

    ``extra_inputs`` reach the dense layers after the features, as an action does in a critic. With
    ``coarse_start``, a large image is first quartered, which saves over half the arithmetic.
    ``user_features`` is the width of a user's encoder, which reads the cameras too.
    """
    cameras, features = [], user_features or observations.vector_size
    for channels, *sides in () if user_features else observations.images:
        convs: list[Conv] = []
        while not convs or max(sides) > _SMALLEST_MAP:
            wider = _CHANNELS[min(len(convs), len(_CHANNELS) - 1)]
            is_coarse = coarse_start and not convs and min(sides) >= _LARGE_SIDE
            kernel, stride, padding = (8, 4, 2) if is_coarse else (3, 2, 1)
            convs.append(Conv(*_zeros(wider, channels, kernel, kernel), stride, padding))
            channels, sides = wider, [(n + 2 * padding - kernel) // stride + 1 for n in sides]
        cameras.append(tuple(convs))
        features += channels * math.prod(sides)
    memory = None
    if lstm_size:
        memory = LSTM(*(Dense(*_zeros(4 * lstm_size, inputs)) for inputs in (features, lstm_size)))
        features += lstm_size
    sizes = pairwise([features + extra_inputs, *hiddens, outputs])
    layers = tuple(Dense(*_zeros(width, inputs)) for inputs, width in sizes)
    return Network(observations, layers, activation, tuple(cameras), memory=memory)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def normalize_obs(x: np.ndarray, mean: np.ndarray | None, scale: np.ndarray | None) -> np.ndarray:
    if mean is None or scale is None:
        return x
    x = x - mean[None]
    x *= scale[None]
    return np.minimum(np.maximum(x, _LOW, out=x), _HIGH, out=x)


def _zeros(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros(shape, np.float32, order="F"), np.zeros(shape[0], np.float32)
