"""DQN's gradient step, written out. Tests hold it to RLlib's loss and to torch's autograd."""

import numpy as np

from rlsweep.algorithms.adam import Adam
from rlsweep.algorithms.dqn.module import DQNModule
from rlsweep.algorithms.mlp import Mlp, legal
from rlsweep.algorithms.replay_learner import td_loss, td_loss_grad
from rlsweep.sampling.replay import Transitions


class DQNUpdate:
    def __init__(self, module: DQNModule, adam: Adam) -> None:
        self._adam, self._params = adam, module.params
        self.online, self.target = Mlp(module.online[1], adam), Mlp(module.target[1])
        self._choices = choices = module.task.actions.outputs
        # Q = V + A - mean(A) is linear in the outputs: column a of this matrix gives Q(a).
        self._mix = np.eye(choices, dtype=np.float32)
        if self._params.dueling:
            self._mix = np.vstack([self._mix - 1 / choices, np.ones(choices, np.float32)])

    def step(
        self,
        batch: Transitions,
        before: np.ndarray,
        after: np.ndarray,
        lr: float,
        next_mask: np.ndarray | None = None,
    ) -> np.ndarray:
        """Descend the loss on Q(s, a) - (r + gamma^n Q_target(s', a')). Returns that error.

        a' is the target net's best legal action or, for Double DQN, the online net's.
        """
        params, ahead = self._params, self.target.forward(after)
        if params.double_q:
            best = legal(self.online.forward(after)[: self._choices], next_mask).argmax(axis=0)
            future = np.add.reduce(ahead * self._mix.take(best, axis=1))
        else:
            q_values = self._mix.T @ ahead if params.dueling else ahead
            future = np.maximum.reduce(legal(q_values, next_mask))
        delta = self._mix.take(batch.actions, axis=1)
        q = np.add.reduce(self.online.forward(before) * delta)
        future *= batch.alive
        future *= params.gamma**batch.steps
        error = q - batch.rewards
        error -= future
        delta *= td_loss_grad(params.td_loss, error, batch.weights)
        self.online.backward(delta)
        self._adam.step(lr)
        self._last = q, error, batch.weights
        return error

    def losses(self) -> dict[str, float]:
        q, error, weights = self._last
        return {"td_loss": td_loss(self._params.td_loss, error, weights), "q_mean": float(q.mean())}
