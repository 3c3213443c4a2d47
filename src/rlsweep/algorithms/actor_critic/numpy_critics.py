"""The critics' part of a NumPy gradient step. Actions here are ``[width, rows]``."""

import numpy as np

from rlsweep.algorithms.actor_critic.module import ActorCriticModule
from rlsweep.algorithms.adam import Adam
from rlsweep.algorithms.mlp import Mlp
from rlsweep.algorithms.replay_learner import td_loss_grad
from rlsweep.sampling.replay import Transitions


class Critics:
    def __init__(self, module: ActorCriticModule, adam: Adam) -> None:
        self._params = module.params
        self.online = [Mlp(critic, adam) for critic in module.critics]
        self.targets = [Mlp(critic) for critic in module.target.critics]

    def target_value(self, after: np.ndarray, actions: np.ndarray) -> np.ndarray:
        inputs = np.concatenate([after.T, actions]).T
        return np.minimum.reduce([target.forward(inputs)[0] for target in self.targets])

    def fit(self, batch: Transitions, before: np.ndarray, future: np.ndarray) -> np.ndarray:
        """Write the gradients of the loss on Q(s, a) - (r + gamma^n future). Returns the errors."""
        future *= batch.alive
        future *= self._params.gamma**batch.steps
        future += batch.rewards
        inputs = np.concatenate([before.T, batch.actions.T]).T
        errors = np.concatenate([critic.forward(inputs) for critic in self.online]) - future
        deltas = td_loss_grad(self._params.td_loss, errors, batch.weights)
        for critic, delta in zip(self.online, deltas, strict=True):
            critic.backward(delta[None])
        return errors

    def judge(
        self, before: np.ndarray, actions: np.ndarray, critics: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lowest value that the first ``critics`` give, and its derivative for the actions."""
        inputs, judges = np.concatenate([before.T, actions]).T, self.online[:critics]
        values = np.concatenate([critic.forward(inputs) for critic in judges])
        lowest = np.minimum.reduce(values)
        shares = (values == lowest).astype(np.float32)
        shares /= np.add.reduce(shares)
        slopes = [c.input_gradient(shares[n : n + 1], len(actions)) for n, c in enumerate(judges)]
        return lowest, sum(slopes[1:], slopes[0])

    def move_targets(self, *more: tuple[Mlp, Mlp]) -> None:
        """Move each target net a share ``tau`` of the way to its online one."""
        for online, target in (*zip(self.online, self.targets, strict=True), *more):
            step = online.weights - target.weights
            step *= self._params.tau
            target.weights += step
