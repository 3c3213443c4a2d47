"""The optional speed-up for small MLPs on a CPU: their backward pass and Adam, on NumPy's arrays.

This lays out the arrays for the kernels. An algorithm adds only its loss.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from rlsweep.algorithms import kernels
from rlsweep.algorithms.base import DivergedError
from rlsweep.algorithms.kernel_compiler import LANES, Call, bind
from rlsweep.algorithms.kernels import ACTIVATIONS, BETA1, BETA2, EPSILON, PANEL
from rlsweep.networks.policy import ILLEGAL
from rlsweep.networks.torch_network import MLP

_PREDICT_ROWS = 128  # Few enough for their hidden units to stay in the cache.


class NumpyStep:
    """An algorithm's gradient step, written out. Tests hold each to its Learner's ``torch_step``.

    It works on views of the RLModule's weights, so that nothing is ever copied.
    """

    trains_encoder = False
    """Whether it also serves a user's network, for which it then has an ``encoder``."""
    encoder: Any = None

    def __init__(self, learner: Any) -> None:
        self.learner, self.module, self.params = learner, learner.network, learner.task.params
        in_torch = set(self.module.encoder.parameters() if self.trains_encoder else ())
        self.adams = {
            name: Adam((p for p in parameters if p not in in_torch), self.params.grad_clip)
            for name, parameters in self.module.trained().items()
        }

    def run(self, *minibatch: Any, **columns: Any) -> np.ndarray:
        """Takes and returns what ``torch_step`` does."""
        raise NotImplementedError

    def losses(self) -> dict[str, float]:
        raise NotImplementedError


class NumpyMLP:
    """A torch MLP's own weights, by layer. Without ``owner`` it is a target net on its own."""

    def __init__(self, module: MLP, owner: "Weights | None" = None) -> None:
        parameters = list(module.parameters())
        self.weights, gradients = (owner or Weights(parameters)).part(*parameters)
        # A layer is [in + 1, out]: its weight, and then its bias.
        shapes = [(weight.shape[1] + 1, weight.shape[0]) for weight in parameters[::2]]
        self.layers = _split(self.weights, shapes)
        self.gradients = _split(gradients, shapes)
        self.activation = ACTIVATIONS[module.activation]
        self._input: np.ndarray = np.empty(0)
        self._to_inputs: tuple[np.ndarray, Call] | None = None

    def forward(self, x: np.ndarray) -> np.ndarray:
        """For a loss written in NumPy: a minibatch ``[rows, in]`` to ``[out, rows]``."""
        if len(x) != len(self._input):
            inputs = inputs_for(*x.T.shape)
            self._input, self._passes = inputs[:-1].T, Passes(self, inputs)
            self._to_inputs = None
        self._input[...] = x
        call(self._passes.forward)
        return self._passes.output.copy()

    def backward(self, delta: np.ndarray) -> None:
        """Write the gradients, given the loss's derivative ``[out, rows]`` for ``forward``."""
        self._passes.delta[...] = delta
        call(self._passes.backward)

    def input_gradient(self) -> np.ndarray:
        """After ``backward``: the loss's derivative ``[rows, in]`` for ``forward``'s input."""
        if self._to_inputs is None:
            out = per_row(self._input.shape[1], len(self._input))
            # The kernels before the last are those that backward has run.
            self._to_inputs = out, self._passes.to_inputs(out)[-1]
        out, kernel = self._to_inputs
        kernel()
        return out.T

    def predict(self, x: np.ndarray) -> np.ndarray:
        """As ``forward``, for any number of rows and with no ``backward`` to follow."""
        given, passes = self._predicting
        outputs = []
        for start in range(0, len(x), len(given)):
            rows = x[start : start + len(given)]
            given[: len(rows)] = rows
            call(passes.forward)
            outputs.append(passes.output[:, : len(rows)].copy())
        return np.concatenate(outputs, axis=1)

    @cached_property
    def _predicting(self) -> tuple[np.ndarray, "Passes"]:
        inputs = inputs_for(len(self.layers[0]) - 1, _PREDICT_ROWS)
        return inputs[:-1].T, Passes(self, inputs)


class Passes:
    """A net's kernels, bound to an array from ``inputs_for``.

    ``forward`` writes ``output``. Then, from the loss's derivative in ``delta``, either
    ``backward`` writes the weights' gradients or ``to_inputs`` writes the inputs'.
    """

    def __init__(self, net: NumpyMLP, inputs: np.ndarray, shares: "Passes | None" = None) -> None:
        """Passes that follow one another share their hidden units, which so stay in the cache."""
        self._net, layers, activation = net, net.layers, net.activation
        self.output, self.delta = (per_row(layers[-1].shape[1], inputs.shape[1]) for _ in range(2))
        first = _panels(inputs)
        self._hidden: list[np.ndarray] = shares._hidden if shares else []
        for layer in layers[1 + len(self._hidden) :]:
            # The values, which their deltas replace, and any copy from before the activation.
            self._hidden += [_aligned(1 + activation.keeps_input, len(first), len(layer), PANEL)]
            self._hidden[-1][0, :, -1] = 1
        values = [first, *(hidden[0] for hidden in self._hidden)]
        self._deltas = [*values[1:], _panels(self.delta)]
        self.forward = [
            bind(kernels.forward, layer.T, below, above[0], above[-1], activation=activation)
            for layer, below, above in zip(layers, values, self._hidden, strict=False)
        ] + [bind(kernels.linear, layers[-1].T, values[-1], _panels(self.output))]
        self._down = [
            bind(kernels.backward, layer[:-1], delta, below[0], below[-1], activation=activation)
            for layer, delta, below in zip(layers[1:], self._deltas[1:], self._hidden, strict=True)
        ][::-1]
        gradients = [
            bind(kernels.weight_gradient, *arrays)
            for arrays in zip(values, self._deltas, net.gradients, strict=True)
        ][::-1]
        # A layer's gradient reads the values that the next kernel down replaces.
        self.backward = [*chain(*zip(gradients, self._down, strict=False)), *gradients[-1:]]

    def to_inputs(self, out: np.ndarray) -> list[Call]:
        """For as many of the last inputs as ``out`` has units."""
        weights = self._net.layers[0][-1 - len(out) : -1]
        return [*self._down, bind(kernels.linear, weights, self._deltas[0], _panels(out))]


def call(calls: list[Call]) -> None:
    for kernel in calls:
        kernel()


def rowwise(function: Callable[..., None], *arrays: np.ndarray, **constants: Any) -> Call:
    """A kernel that gives ``function`` each Panel of some ``per_row`` arrays, or of their units."""
    panels = (array if array.ndim == 1 else _panels(array) for array in arrays)
    return bind(kernels.each_panel, *panels, function=function, **constants)


def per_row(units: int, rows: int) -> np.ndarray:
    """Zeros ``[units, rows]``, with room up to a whole panel. A delta must stay zero there."""
    return _aligned(units, -(-rows // PANEL) * PANEL)[:, :rows]


def inputs_for(inputs: int, rows: int) -> np.ndarray:
    """``[inputs + 1, rows]``. Its last unit of ones makes a layer, with its bias, one product."""
    array = per_row(inputs + 1, rows)
    array[-1] = 1
    return array


def _panels(array: np.ndarray) -> np.ndarray:
    (units, rows), (per_unit, item) = array.shape, array.strides
    return as_strided(array, (-(-rows // PANEL), units, PANEL), (item * PANEL, per_unit, item))


def _aligned(*shape: int) -> np.ndarray:
    """Zeros that begin a cache line, so that no vector lies across two."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + math.prod(shape)].reshape(shape)


def legal(scores: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    """``[choices, rows]``, with the scores of illegal choices out of reach."""
    return scores if masks is None else np.where(masks.T, scores, ILLEGAL)


def _split(flat: np.ndarray, shapes: list[tuple[int, int]]) -> list[np.ndarray]:
    edges = pairwise(accumulate((rows * columns for rows, columns in shapes), initial=0))
    return [flat[a:b].reshape(shape) for (a, b), shape in zip(edges, shapes, strict=True)]


def views(flat: np.ndarray, parameters: Iterable[torch.Tensor]) -> Iterator[np.ndarray]:
    """Each parameter's part of ``flat``, where a weight is stored transposed."""
    start = 0
    for parameter in parameters:
        yield flat[start : start + parameter.numel()].reshape(parameter.shape[::-1]).T
        start += parameter.numel()


class Weights:
    """One vector of which the parameters are views from now on, so that nothing is ever copied."""

    def __init__(self, parameters: Iterable[torch.Tensor]) -> None:
        self.parameters = list(parameters)
        self._size = sum(parameter.numel() for parameter in self.parameters)
        (self._weights, self.weights), (self._gradients, self.gradients) = self._new(), self._new()
        for parameter, view in zip(
            self.parameters, views(self.weights, self.parameters), strict=True
        ):
            parameter.data = torch.from_numpy(view).copy_(parameter.data)

    def part(self, *parameters: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The weights and gradients of some of its parameters, which follow one another."""
        sizes = [parameter.numel() for parameter in self.parameters]
        first = [id(parameter) for parameter in self.parameters].index(id(parameters[0]))
        span = slice(sum(sizes[:first]), sum(sizes[: first + len(parameters)]))
        return self.weights[span], self.gradients[span]

    def polyak_update(self, online: "Weights", tau: float) -> Call:
        """A kernel that moves these weights a share ``tau`` of the way to ``online``'s."""
        assert self._size == online._size
        return bind(kernels.polyak, self._weights, online._weights, np.array([tau], np.float32))

    def _new(self) -> tuple[np.ndarray, np.ndarray]:
        """A zero for each weight: in whole vectors for a kernel, and the same flat."""
        vectors = _aligned(-(-self._size // LANES), LANES)
        return vectors, vectors.ravel()[: self._size]


class Adam(Weights):
    """Kingma and Ba (2015), with torch's defaults and RLlib's clipping.

    Fill ``gradients``, then call ``step``.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], grad_clip: float | None) -> None:
        super().__init__(parameters)
        (mean, self.mean), (square, self.square) = self._new(), self._new()
        self.steps, self.grad_norm = 0, 0.0
        self._grad_clip, self._factors = grad_clip, np.zeros(3, np.float32)
        arrays = self._weights, self._gradients, mean, square, self._factors
        self._update = bind(kernels.adam, *arrays)

    def step(self, lr: float, other_squares: float = 0.0) -> float:
        """Returns the clipping's scale. ``other_squares`` is of gradients that share its norm."""
        self.grad_norm = norm = math.sqrt(float(self.gradients.dot(self.gradients)) + other_squares)
        if not math.isfinite(norm):
            raise DivergedError
        clip = 1.0 if self._grad_clip is None else min(1.0, self._grad_clip / (norm + 1e-6))
        self.steps += 1
        correction = math.sqrt(1 - BETA2**self.steps)
        self._factors[:] = clip, EPSILON * correction, lr * correction / (1 - BETA1**self.steps)
        self._update()
        return clip
