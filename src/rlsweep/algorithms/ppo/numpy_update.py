"""PPO's gradient step, written out. Tests hold it to RLlib's loss and to torch's autograd."""

from typing import NamedTuple

import numpy as np

from rlsweep.algorithms.adam import Adam
from rlsweep.algorithms.mlp import Mlp
from rlsweep.algorithms.ppo.distributions import Categorical, Gaussian
from rlsweep.algorithms.ppo.module import PPOModule


class PPOBatch(NamedTuple):
    """Rows to learn from. ``actions`` is ``[rows, components]``; observations are encoded."""

    observations: np.ndarray
    actions: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray
    value_targets: np.ndarray


class PPOUpdate:
    def __init__(self, module: PPOModule, adam: Adam) -> None:
        self._adam, self._params = adam, module.params
        self.policy, self.value = Mlp(module.policy, adam), Mlp(module.value, adam)
        self.distribution = (
            Categorical(module.task.actions.choices)
            if module.log_std is None
            else Gaussian(*adam.part(module.log_std))
        )

    def step(self, batch: PPOBatch, vector: np.ndarray, lr: float, entropy_coeff: float) -> None:
        """Descend -min(r A, clip(r) A) + c_v (V - target)^2 - c_e H (Schulman et al. 2017)."""
        rows, clip = len(vector), self._params.clip_param
        logp, entropy = self.distribution.evaluate(self.policy.forward(vector).T, batch.actions)
        ratio = np.exp(logp - batch.log_probs)
        surrogate = ratio * batch.advantages
        clipped = np.minimum(np.maximum(ratio, 1 - clip), 1 + clip) * batch.advantages
        dloss_dlogp = surrogate * (surrogate <= clipped) * (-1 / rows)
        self.policy.backward(self.distribution.backward(dloss_dlogp, -entropy_coeff / rows).T)
        error = self.value.forward(vector)[0] - batch.value_targets
        self.value.backward(error[None] * (2 * self._params.vf_loss_coeff / rows))
        self._adam.step(lr)
        self._last = surrogate, clipped, error, entropy

    def losses(self) -> dict[str, float]:
        surrogate, clipped, error, entropy = self._last
        return {
            "policy_loss": -float(np.minimum(surrogate, clipped).mean()),
            "value_loss": float(error @ error) / len(error),
            "entropy": float(entropy.mean()),
        }
