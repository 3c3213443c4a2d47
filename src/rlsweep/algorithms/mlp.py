"""A torch perceptron's forward and backward pass in NumPy, over flat vectors."""

from itertools import accumulate, pairwise

import numpy as np
import torch

from rlsweep.algorithms.adam import Adam, flatten
from rlsweep.networks.policy import ILLEGAL
from rlsweep.networks.torch_network import Perceptron

_ZERO, _ONE = np.float32(0), np.float32(1)


class Relu:
    """An activation works in place on ``values``. ``spare`` is its own, and begins as zeros."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.spare = values, np.zeros_like(values)

    def forward(self) -> None:
        # NumPy takes a maximum three times as fast against an array as against a number.
        np.maximum(self.values, self.spare, out=self.values)

    def slope(self) -> np.ndarray:
        """The derivative at the last ``forward``. It may overwrite the values."""
        return np.greater(self.values, _ZERO, out=self.values)


class Tanh(Relu):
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

    def slope(self) -> np.ndarray:
        return np.subtract(1, np.square(self.values, out=self.values), out=self.values)


class Elu(Relu):
    def forward(self) -> None:
        np.expm1(np.minimum(self.values, _ZERO, out=self.spare), out=self.spare)
        np.maximum(self.values, self.spare, out=self.values)

    def slope(self) -> np.ndarray:
        return np.add(self.spare, _ONE, out=self.spare)


class Silu(Relu):
    def forward(self) -> None:
        torch.sigmoid(torch.from_numpy(self.values), out=torch.from_numpy(self.spare))
        self.values *= self.spare

    def slope(self) -> np.ndarray:
        return self.spare + self.values * (1 - self.spare)


ACTIVATIONS = {"relu": Relu, "tanh": Tanh, "elu": Elu, "silu": Silu}


class Mlp:
    """Shares its weights with ``module``. Without ``adam`` it has no gradients, as a target net."""

    def __init__(self, module: Perceptron, adam: Adam | None = None) -> None:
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
                delta *= self._hidden[index - 1][2].slope()

    def input_gradient(self, delta: np.ndarray, last: int) -> np.ndarray:
        """As ``backward``, but only the derivative ``[last, rows]`` for the ``last`` inputs."""
        for index in range(len(self._layers) - 1, 0, -1):
            delta = np.dot(self._layers[index][:-1], delta)
            delta *= self._hidden[index - 1][2].slope()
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
