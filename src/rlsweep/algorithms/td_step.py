"""What the off-policy algorithms' NumPy steps share: a minibatch's columns, and the TD error."""

from typing import Any

import numpy as np

from rlsweep.algorithms.kernel_compiler import Value
from rlsweep.algorithms.kernels import Panel
from rlsweep.algorithms.numpy_step import NumpyStep, per_row
from rlsweep.sampling.replay import Transitions

REWARD, DISCOUNT, WEIGHT, SHARE = range(4)


class TDStep(NumpyStep):
    """Its losses are kernels too, so a step copies its minibatch in and calls a list of them."""

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        self.columns = per_row(4, 0)
        """A row's share of a mean is 1 / rows. Its weight in the TD loss includes that share."""

    def build(self, rows: int, inputs: int) -> None:
        """Make the arrays and bind the kernels, for minibatches of this shape."""
        raise NotImplementedError

    def load(self, batch: Transitions, obs: np.ndarray) -> None:
        rows = len(obs)
        if rows != self.columns.shape[1]:
            self.columns = per_row(4, rows)
            self.columns[WEIGHT:] = 1 / rows
            self.build(*obs.shape)
        columns, self.importance = self.columns, batch.weights
        columns[REWARD] = batch.rewards
        columns[DISCOUNT] = batch.alive * self.params.gamma**batch.steps
        if batch.weights is not None:
            columns[WEIGHT] = batch.weights / rows


def td_error(q: Value, next_q: Value, columns: Panel, td_loss: str) -> tuple[Value, Value]:
    """Q(s, a) - (r + gamma^n next_q), and the loss's derivative for Q(s, a)."""
    error = q - (columns[REWARD] + columns[DISCOUNT] * next_q)
    grad = 2 * error if td_loss == "mse" else error.at_least(-1).at_most(1)
    return error, grad * columns[WEIGHT]
