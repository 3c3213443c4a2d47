"""TD3's gradient step, written out. Tests hold it to its Learner's loss and to autograd."""

import numpy as np

from rlsweep.algorithms.actor_critic.numpy_critics import Critics
from rlsweep.algorithms.adam import Adam
from rlsweep.algorithms.mlp import Mlp
from rlsweep.algorithms.replay_learner import td_loss
from rlsweep.algorithms.td3.module import TD3Module
from rlsweep.sampling.replay import Transitions


class TD3Update:
    def __init__(self, module: TD3Module, critic: Adam, actor: Adam) -> None:
        self._module, self._critic_adam, self._actor_adam = module, critic, actor
        self._critics = Critics(module, critic)
        self._actor, self._target_actor = Mlp(module.actor, actor), Mlp(module.target.actor)

    def step(
        self,
        batch: Transitions,
        before: np.ndarray,
        after: np.ndarray,
        noise: np.ndarray,
        lr: float,
    ) -> np.ndarray:
        """Descend two losses, each for its own weights. Returns the critics' errors.

        critics: td_loss of Q(s, a) - (r + gamma^n min Q_target(s', pi_target(s') + noise))
        actor, when it is due: -Q_1(s, pi(s))
        """
        params, is_due = self._module.params, self._module.actor_is_due
        limit, then = params.target_noise_clip, np.tanh(self._target_actor.forward(after))
        then += np.minimum(np.maximum(params.target_noise * noise[0], -limit), limit)
        future = self._critics.target_value(after, np.minimum(np.maximum(then, -1), 1))
        errors = self._critics.fit(batch, before, future)
        if is_due:
            actions = np.tanh(self._actor.forward(before))
            _, dq_daction = self._critics.judge(before, actions, critics=1)
            self._actor.backward(dq_daction * (np.square(actions) - 1) / np.float32(len(before)))
            self._actor_adam.step(lr)
        self._critic_adam.step(lr)
        if is_due:
            self._critics.move_targets((self._actor, self._target_actor))
        self._last = errors[0], future, batch.weights
        return errors

    def losses(self) -> dict[str, float]:
        errors, targets, weights = self._last
        loss = td_loss(self._module.params.td_loss, errors, weights)
        return {"td_loss": loss, "q_mean": float((errors + targets).mean())}
