"""DQN's gradient step, written out. Tests hold it to RLlib's loss and to torch's autograd."""

import numpy as np

from rlsweep.fastpath.adam import Adam
from rlsweep.fastpath.mlp import InPlace, Mlp, parameter_count
from rlsweep.fastpath.replay import Transitions
from rlsweep.spec.params import DQNParams


def q_sizes(inputs: int, choices: int, params: DQNParams) -> list[int]:
    """A dueling net has one output more: the state's value, after the actions' advantages."""
    return [inputs, *params.hiddens, choices + params.dueling]


class DQNUpdate:
    def __init__(self, inputs: int, choices: int, params: DQNParams, tanh: InPlace) -> None:
        sizes = q_sizes(inputs, choices, params)
        self.adam = Adam(parameter_count(sizes), params.grad_clip)
        self.online = Mlp(sizes, params.activation, self.adam.weights, self.adam.gradients, tanh)
        self.target = Mlp(sizes, params.activation, tanh=tanh)
        self._params, self._choices = params, choices
        # Q = V + A - mean(A) is linear in the outputs: column a of this matrix gives Q(a).
        self._mix = np.eye(choices, dtype=np.float32)
        if params.dueling:
            self._mix = np.vstack([self._mix - 1 / choices, np.ones(choices, np.float32)])
        self._last = (np.zeros(1), np.zeros(1), np.ones(1))

    def step(self, batch: Transitions, lr: float) -> np.ndarray:
        """Descend the Huber loss of Q(s, a) - (r + gamma^n Q_target(s', a')). Returns that error.

        a' is the target net's best action or, for Double DQN, the online net's.
        """
        rows, params = len(batch.rewards), self._params
        ahead = self.target.forward(batch.next_observations)
        if params.double_q:
            best = self.online.forward(batch.next_observations)[: self._choices].argmax(axis=0)
            future = np.add.reduce(ahead * self._mix.take(best, axis=1))
        else:
            future = np.maximum.reduce(self._mix.T @ ahead if params.dueling else ahead)
        delta = self._mix.take(batch.actions, axis=1)
        q = np.add.reduce(self.online.forward(batch.observations) * delta)
        future *= batch.alive
        future *= params.gamma**batch.steps
        error = q - batch.rewards
        error -= future
        slope = np.minimum(np.maximum(error, -1), 1)
        slope *= 1 / rows if batch.weights is None else batch.weights / rows
        delta *= slope
        self.online.backward(delta)
        self.adam.step(lr)
        self._last = (q, error, np.ones(1) if batch.weights is None else batch.weights)
        return error

    def copy_to_target(self) -> None:
        self.target.weights[:] = self.online.weights

    def losses(self) -> dict[str, float]:
        """Those of the last step."""
        q, error, weights = self._last
        size = np.abs(error)
        huber = np.where(size < 1, 0.5 * size**2, size - 0.5)
        return {"td_loss": float(np.mean(weights * huber)), "q_mean": float(q.mean())}
