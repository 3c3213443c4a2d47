"""The optional speed-up for small MLPs on a CPU: their backward pass and Adam, in NumPy.

All the array maths of layers and of the optimiser is here. An algorithm adds only its loss.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from rlsweep.algorithms.base import DivergedError
from rlsweep.networks.policy import ILLEGAL
from rlsweep.networks.torch_network import MLP

_ZERO, _ONE = np.float32(0), np.float32(1)
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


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


class ReLU:
    """An activation works in place on ``values``. ``spare`` is its own, and begins as zeros."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.spare = values, np.zeros_like(values)

    def forward(self) -> None:
        # NumPy takes a maximum three times as fast against an array as against a number.
        np.maximum(self.values, self.spare, out=self.values)

    def grad(self) -> np.ndarray:
        """The derivative at the last ``forward``. It may overwrite the values."""
        return np.greater(self.values, _ZERO, out=self.values)


class Tanh(ReLU):
    # NumPy's looks its terms up in a table, which AVX2 is slow at.
    by_sigmoid = torch.backends.cpu.get_cpu_capability() == "AVX2"

    def forward(self) -> None:
        values = self.values
        if self.by_sigmoid:  # tanh(x) = 2 sigmoid(2 x) - 1, to within 3e-7
            values += values
            torch.from_numpy(values).sigmoid_()
            values += values
            values -= _ONE
        else:
            np.tanh(values, out=values)

    def grad(self) -> np.ndarray:
        return np.subtract(1, np.square(self.values, out=self.values), out=self.values)


class ELU(ReLU):
    def forward(self) -> None:
        np.expm1(np.minimum(self.values, _ZERO, out=self.spare), out=self.spare)
        np.maximum(self.values, self.spare, out=self.values)

    def grad(self) -> np.ndarray:
        return np.add(self.spare, _ONE, out=self.spare)


class SiLU(ReLU):
    def forward(self) -> None:
        torch.sigmoid(torch.from_numpy(self.values), out=torch.from_numpy(self.spare))
        self.values *= self.spare

    def grad(self) -> np.ndarray:
        return self.spare + self.values * (1 - self.spare)


ACTIVATIONS = {"relu": ReLU, "tanh": Tanh, "elu": ELU, "silu": SiLU}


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
        self._make_room(0)

    def forward(self, x: np.ndarray) -> np.ndarray:
        """A minibatch ``[rows, in]`` to ``[out, rows]``, keeping what ``backward`` needs."""
        if len(x) != self._rows:
            self._make_room(len(x))
        self._first[...] = x.T
        for layer, below, activation in self._hidden:
            np.dot(layer, below, out=activation.values)
            activation.forward()
        return np.dot(self._layers[-1].T, self._inputs[-1])

    def backward(self, delta: np.ndarray) -> None:
        """Write the gradients, given the loss's derivative ``[out, rows]`` for ``forward``."""
        for index in range(len(self._layers) - 1, -1, -1):
            np.dot(self._inputs[index], delta.T, out=self._gradients[index])
            if index:
                delta = np.dot(self._layers[index][:-1], delta)
                delta *= self._hidden[index - 1][2].grad()

    def input_gradient(self, delta: np.ndarray, last: int) -> np.ndarray:
        """As ``backward``, but only the derivative ``[last, rows]`` for the ``last`` inputs."""
        for index in range(len(self._layers) - 1, 0, -1):
            delta = np.dot(self._layers[index][:-1], delta)
            delta *= self._hidden[index - 1][2].grad()
        return np.dot(self._layers[0][-1 - last : -1], delta)

    def _make_room(self, rows: int) -> None:
        """A layer's input is ``[in + 1, rows]``. Its last row of ones makes a layer one product."""
        self._rows = rows
        self._inputs = [np.ones((len(layer), rows), np.float32) for layer in self._layers]
        self._first = self._inputs[0][:-1]
        self._hidden = [
            (layer.T, below, self._activation(above[:-1]))
            for layer, (below, above) in zip(self._layers, pairwise(self._inputs), strict=False)
        ]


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


def flatten(parameters: Sequence[torch.Tensor]) -> np.ndarray:
    """One vector of which the parameters are views from now on, so that nothing is ever copied."""
    flat = np.zeros(sum(parameter.numel() for parameter in parameters), np.float32)
    for parameter, view in zip(parameters, views(flat, parameters), strict=True):
        parameter.data = torch.from_numpy(view).copy_(parameter.data)
    return flat


class Adam:
    """Kingma and Ba (2015) over one flat vector, with torch's defaults and RLlib's clipping.

    Fill ``gradients``, then call ``step``.
    """

    def __init__(self, parameters: Sequence[torch.Tensor], grad_clip: float | None) -> None:
        self.parameters, self.weights = parameters, flatten(parameters)
        self.gradients, self.mean, self.square, self._work = (
            np.zeros_like(self.weights) for _ in range(4)
        )
        self.steps, self.grad_norm = 0, 0.0
        self._grad_clip = grad_clip

    def part(self, *parameters: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The weights and gradients of some of its parameters, which follow one another."""
        sizes = [parameter.numel() for parameter in self.parameters]
        first = [id(parameter) for parameter in self.parameters].index(id(parameters[0]))
        span = slice(sum(sizes[:first]), sum(sizes[: first + len(parameters)]))
        return self.weights[span], self.gradients[span]

    def step(self, lr: float) -> None:
        gradients, mean, square, work = self.gradients, self.mean, self.square, self._work
        self.grad_norm = norm = math.sqrt(np.dot(gradients, gradients))
        if not math.isfinite(norm):
            raise DivergedError
        clip = 1.0 if self._grad_clip is None else min(1.0, self._grad_clip / (norm + 1e-6))
        self.steps += 1
        mean *= BETA1
        mean += np.multiply(gradients, clip * (1 - BETA1), out=work)
        np.square(work, out=work)
        work *= (1 - BETA2) / (1 - BETA1) ** 2
        square *= BETA2
        square += work
        correction = math.sqrt(1 - BETA2**self.steps)
        np.sqrt(square, out=work)
        work += EPSILON * correction
        np.divide(mean, work, out=work)
        work *= lr * correction / (1 - BETA1**self.steps)
        self.weights -= work
        if self.steps % 100 == 0:
            # A dead unit's averages decay into denormal numbers, which many CPUs are slow at.
            mean[np.abs(mean) < 1e-25] = 0
            square[square < 1e-35] = 0
