"""PPO's gradient step, written out. Tests hold it to RLlib's loss and to torch's autograd."""

from typing import NamedTuple

import numpy as np

from rlsweep.algorithms.adam import Adam
from rlsweep.algorithms.mlp import Mlp, legal
from rlsweep.algorithms.ppo.distributions import Categorical, Gaussian, Mixed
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
        self._adam, self._params, self._codec = adam, module.params, module.task.observations
        self.policy, self.value = Mlp(module.policy, adam), Mlp(module.value, adam)
        choices = module.task.actions.choices
        self.distribution: Categorical | Gaussian | Mixed = Categorical(choices)
        if module.log_std is not None:
            gaussian = Gaussian(*adam.part(module.log_std))
            self.distribution = Mixed(choices, gaussian) if choices else gaussian

    def step(
        self, batch: PPOBatch, vector: np.ndarray, lr: float, clip: float, entropy_coeff: float
    ) -> np.ndarray:
        """Descend -min(r A, clip(r) A) + c_v (V - target)^2 - c_e H. Returns log r."""
        rows, masks = (
            len(vector),
            self._codec.masks(batch.observations) if self._codec.mask_size else None,
        )
        outputs = legal(self.policy.forward(vector), masks)
        logp, entropy = self.distribution.evaluate(outputs.T, batch.actions)
        ratio = np.exp(log_ratio := logp - batch.log_probs)
        surrogate = ratio * batch.advantages
        clipped = np.minimum(np.maximum(ratio, 1 - clip), 1 + clip) * batch.advantages
        dloss_dlogp = surrogate * (surrogate <= clipped) * (-1 / rows)
        self.policy.backward(self.distribution.backward(dloss_dlogp, -entropy_coeff / rows).T)
        error = self.value.forward(vector)[0] - batch.value_targets
        self.value.backward(error[None] * (2 * self._params.vf_loss_coeff / rows))
        self._adam.step(lr)
        self._last = surrogate, clipped, error, entropy, batch.value_targets
        return log_ratio

    def losses(self) -> dict[str, float]:
        surrogate, clipped, error, entropy, targets = self._last
        return {
            "policy_loss": -float(np.minimum(surrogate, clipped).mean()),
            "value_loss": float(error @ error) / len(error),
            "entropy": float(entropy.mean()),
            # RLlib's formula, with its floor.
            "explained_variance": max(-1.0, 1 - float(error.var() / (targets.var() + 1e-6))),
        }
