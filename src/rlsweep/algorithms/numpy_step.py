"""The optional speed-up for small MLPs on a CPU: their backward pass and Adam, on NumPy's arrays.

Compiled kernels do the maths of layers and of the optimiser. An algorithm adds only its loss.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from rlsweep.algorithms import kernels
from rlsweep.algorithms.base import DivergedError
from rlsweep.algorithms.kernel_compiler import LANES, bind
from rlsweep.algorithms.kernels import ACTIVATIONS, BETA1, BETA2, EPSILON, PANEL
from rlsweep.networks.policy import ILLEGAL
from rlsweep.networks.torch_network import MLP


class NumpyStep:
    """An algorithm's gradient step, written out. Tests hold each to its Learner's ``torch_step``.

    It works on views of the RLModule's weights, so that nothing is ever copied.
    """

    def __init__(self, learner: Any) -> None:
        self.learner, self.module, self.params = learner, learner.network, learner.task.params
        self.adams = {
            name: Adam(parameters, self.params.grad_clip)
            for name, parameters in self.module.trained().items()
        }

    def run(self, *minibatch: Any, **columns: Any) -> np.ndarray:
        """Takes and returns what ``torch_step`` does."""
        raise NotImplementedError

    def losses(self) -> dict[str, float]:
        raise NotImplementedError


class NumpyMLP:
    """A torch MLP's two passes, on its own weights. Without ``adam`` it is a target net."""

    def __init__(self, module: MLP, adam: "Adam | None" = None) -> None:
        parameters = list(module.parameters())
        self.weights, gradients = adam.part(*parameters) if adam else (flatten(parameters), None)
        # A layer is [in + 1, out]: its weight, and then its bias.
        shapes = [(weight.shape[1] + 1, weight.shape[0]) for weight in parameters[::2]]
        self._layers = _split(self.weights, shapes)
        self._gradients = [] if gradients is None else _split(gradients, shapes)
        self._activation = ACTIVATIONS[module.activation]
        self._rows = 0

    def forward(self, x: np.ndarray) -> np.ndarray:
        """A minibatch ``[rows, in]`` to ``[out, rows]``, keeping what ``backward`` needs."""
        if len(x) != self._rows:
            self._make_room(len(x))
        self._input[...] = x.T
        for kernel in self._forward:
            kernel()
        return self._output.copy()

    def backward(self, delta: np.ndarray) -> None:
        """Write the gradients, given the loss's derivative ``[out, rows]`` for ``forward``."""
        self._delta[...] = delta
        for kernel in self._backward:
            kernel()

    def input_gradient(self, delta: np.ndarray, last: int) -> np.ndarray:
        """As ``backward``, but only the derivative ``[last, rows]`` for the ``last`` inputs."""
        self._delta[...] = delta
        for kernel in self._to_input:
            kernel()
        return self._input_delta[-last:].copy()

    def _make_room(self, rows: int) -> None:
        """A layer's input ends in a unit of ones, for the bias. Its delta takes its place."""
        self._rows, layers, activation = rows, self._layers, self._activation
        (first, given), (out, self._output), (delta, self._delta), (back, self._input_delta) = (
            _by_unit(units, rows)
            for units in (len(layers[0]), *[layers[-1].shape[1]] * 2, len(layers[0]) - 1)
        )
        self._input = given[:-1]
        inputs = [first, *(_aligned(len(first), len(layer), PANEL) for layer in layers[1:])]
        for values in inputs:
            values[:, -1] = 1
        deltas = [*inputs[1:], delta]
        self._forward = [bind(kernels.linear, layers[-1].T, inputs[-1], out)]
        self._backward, self._to_input = [], []
        for index in range(len(layers) - 1, -1, -1):
            values, delta = inputs[index], deltas[index]
            if self._gradients:
                self._backward += [
                    bind(kernels.weight_gradient, values, delta, self._gradients[index])
                ]
            if index:
                kept = _aligned(*values.shape) if activation.keeps_input else values
                up = layers[index - 1].T, inputs[index - 1], values, kept
                down = layers[index][:-1], delta, values, kept
                self._forward.insert(0, bind(kernels.forward, *up, activation=activation))
                self._to_input += [bind(kernels.backward, *down, activation=activation)]
                self._backward += self._to_input[-1:]
        self._to_input += [bind(kernels.linear, layers[0][:-1], deltas[0], back)]


def _aligned(*shape: int) -> np.ndarray:
    """Zeros that begin a cache line, so that no vector lies across two."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + math.prod(shape)].reshape(shape)


def _by_unit(units: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Zeros as the kernels' ``[panels, units, PANEL]``, and the same as ``[units, rows]``."""
    room = _aligned(units, -(-rows // PANEL), PANEL)
    return room.transpose(1, 0, 2), room.reshape(units, -1)[:, :rows]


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


def flatten(parameters: Sequence[torch.Tensor], flat: np.ndarray | None = None) -> np.ndarray:
    """One vector of which the parameters are views from now on, so that nothing is ever copied."""
    if flat is None:
        flat = np.zeros(sum(parameter.numel() for parameter in parameters), np.float32)
    for parameter, view in zip(parameters, views(flat, parameters), strict=True):
        parameter.data = torch.from_numpy(view).copy_(parameter.data)
    return flat


class Adam:
    """Kingma and Ba (2015) over one flat vector, with torch's defaults and RLlib's clipping.

    Fill ``gradients``, then call ``step``.
    """

    def __init__(self, parameters: Sequence[torch.Tensor], grad_clip: float | None) -> None:
        size = sum(parameter.numel() for parameter in parameters)
        padded = _aligned(4, -(-size // LANES), LANES)
        weights, self.gradients, self.mean, self.square = padded.reshape(4, -1)[:, :size]
        self.parameters, self.weights = parameters, flatten(parameters, weights)
        self._factors = np.zeros(3, np.float32)
        self._update = bind(kernels.adam, *padded, self._factors)
        self.steps, self.grad_norm = 0, 0.0
        self._grad_clip = grad_clip

    def part(self, *parameters: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The weights and gradients of some of its parameters, which follow one another."""
        sizes = [parameter.numel() for parameter in self.parameters]
        first = [id(parameter) for parameter in self.parameters].index(id(parameters[0]))
        span = slice(sum(sizes[:first]), sum(sizes[: first + len(parameters)]))
        return self.weights[span], self.gradients[span]

    def step(self, lr: float) -> None:
        self.grad_norm = norm = math.sqrt(self.gradients.dot(self.gradients))
        if not math.isfinite(norm):
            raise DivergedError
        clip = 1.0 if self._grad_clip is None else min(1.0, self._grad_clip / (norm + 1e-6))
        self.steps += 1
        correction = math.sqrt(1 - BETA2**self.steps)
        self._factors[:] = clip, EPSILON * correction, lr * correction / (1 - BETA1**self.steps)
        self._update()
