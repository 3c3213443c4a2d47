"""A multilayer perceptron over flat parameter and gradient vectors, with its backward pass."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

_ZERO = np.float32(0)


def parameter_count(sizes: Sequence[int]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def layer_views(flat: np.ndarray, sizes: Sequence[int]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each layer's weight ``[in, out]`` and bias ``[out]``, as views of ``flat``."""
    layers, start = [], 0
    for inputs, outputs in pairwise(sizes):
        middle = start + inputs * outputs
        layers.append(
            (flat[start:middle].reshape(inputs, outputs), flat[middle : middle + outputs])
        )
        start = middle + outputs
    return layers


class Mlp:
    """``sizes`` runs from the inputs to the outputs. The last layer has no activation."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        weights: np.ndarray | None = None,
        gradients: np.ndarray | None = None,
    ) -> None:
        self.weights = np.zeros(parameter_count(sizes), np.float32) if weights is None else weights
        self.layers = layer_views(self.weights, sizes)
        self._gradients = [] if gradients is None else layer_views(gradients, sizes)
        self._tanh = activation == "tanh"
        self._inputs: list[np.ndarray] = []
        self._ones = np.ones(0, np.float32)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """``[..., in]`` to ``[..., out]``, keeping what ``backward`` needs."""
        self._inputs = inputs = [x]
        for weight, bias in self.layers[:-1]:
            x = x @ weight
            x += bias
            inputs.append(np.tanh(x, out=x) if self._tanh else np.maximum(x, _ZERO, out=x))
        weight, bias = self.layers[-1]
        x = x @ weight
        x += bias
        return x

    def row_by_row(self, x: np.ndarray) -> np.ndarray:
        """``[rows, in]`` to ``[rows, out]``, where a row's result is the same in any company.

        One matrix product may round differently with the number of rows, and then the way that
        envs are shared among workers would change the actions.
        """
        return self(x[:, None, :])[:, 0]

    def backward(self, delta: np.ndarray) -> None:
        """Write the gradients, given the loss's derivative ``[rows, out]`` for the last call.

        ``delta`` may cover only the first rows of that call.
        """
        rows = len(delta)
        if len(self._ones) != rows:
            self._ones = np.ones(rows, np.float32)
        for index in range(len(self.layers) - 1, -1, -1):
            x, (for_weight, for_bias) = self._inputs[index][:rows], self._gradients[index]
            np.dot(x.T, delta, out=for_weight)
            np.dot(self._ones, delta, out=for_bias)
            if index:
                delta = np.dot(delta, self.layers[index][0].T)
                if self._tanh:
                    np.square(x, out=x)
                    delta *= np.subtract(1, x, out=x)
                else:
                    delta *= np.sign(x, out=x)
