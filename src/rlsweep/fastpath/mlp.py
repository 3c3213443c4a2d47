"""A multilayer perceptron over flat parameter and gradient vectors, with its backward pass."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

InPlace = Callable[[np.ndarray], None]

_ZERO = np.float32(0)


def numpy_tanh(values: np.ndarray) -> None:
    np.tanh(values, out=values)


def parameter_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def layer_views(flat: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Each layer as a view ``[in + 1, out]`` of ``flat``: its weight, and then its bias."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]
    edges = pairwise(accumulate((rows * columns for rows, columns in shapes), initial=0))
    return [flat[a:b].reshape(shape) for (a, b), shape in zip(edges, shapes, strict=True)]


class Mlp:
    """``sizes`` runs from the inputs to the outputs. The last layer has no activation."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        weights: np.ndarray | None = None,
        gradients: np.ndarray | None = None,
        tanh: InPlace = numpy_tanh,
    ) -> None:
        """``tanh`` serves ``forward`` alone, so it need not treat every row alike."""
        self.weights = np.zeros(parameter_count(sizes), np.float32) if weights is None else weights
        self._layers = layer_views(self.weights, sizes)
        self._parts = [(layer[:-1], layer[-1]) for layer in self._layers]
        self._gradients = [] if gradients is None else layer_views(gradients, sizes)
        self._tanh = tanh if activation == "tanh" else None
        self._make_room(0)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """``[..., in]`` to ``[..., out]``."""
        for weight, bias in self._parts[:-1]:
            x = x @ weight
            x += bias
            x = np.tanh(x, out=x) if self._tanh else np.maximum(x, _ZERO, out=x)
        weight, bias = self._parts[-1]
        x = x @ weight
        x += bias
        return x

    def row_by_row(self, x: np.ndarray) -> np.ndarray:
        """``[rows, in]`` to ``[rows, out]``, where a row's result is the same in any company.

        One matrix product may round differently with the number of rows, and then the way that
        envs are shared among workers would change the actions.
        """
        return self(x[:, None, :])[:, 0]

    def forward(self, x: np.ndarray) -> np.ndarray:
        """A minibatch ``[rows, in]`` to ``[out, rows]``, keeping what ``backward`` needs."""
        if len(x) != self._rows:
            self._make_room(len(x))
        self._values[0][...] = x.T
        for layer, below, values, zeros in self._hidden:
            np.dot(layer, below, out=values)
            if self._tanh:
                self._tanh(values)
            else:
                np.maximum(values, zeros, out=values)
        return np.dot(self._layers[-1].T, self._inputs[-1])

    def backward(self, delta: np.ndarray) -> None:
        """Write the gradients, given the loss's derivative ``[out, rows]`` for ``forward``."""
        for index in range(len(self._layers) - 1, -1, -1):
            np.dot(self._inputs[index], delta.T, out=self._gradients[index])
            if index:
                values, delta = self._values[index], np.dot(self._parts[index][0], delta)
                if self._tanh:
                    delta *= np.subtract(1, np.square(values, out=values), out=values)
                else:
                    delta *= np.greater(values, _ZERO, out=values)

    def _make_room(self, rows: int) -> None:
        """A layer's input is ``[in + 1, rows]``. Its last row of ones makes a layer one product."""
        self._rows = rows
        self._inputs = [np.ones((len(layer), rows), np.float32) for layer in self._layers]
        self._values = [inputs[:-1] for inputs in self._inputs]
        # NumPy takes a maximum three times as fast against an array as against a number.
        self._hidden = [
            (layer.T, below, values, np.zeros_like(values))
            for layer, below, values in zip(
                self._layers, self._inputs, self._values[1:], strict=False
            )
        ]
