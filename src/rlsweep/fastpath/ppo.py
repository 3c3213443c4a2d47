"""PPO's gradient step, written out. Tests hold it to RLlib's loss and to torch's autograd."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rlsweep.envs.spaces import ActionCodec
from rlsweep.fastpath.adam import Adam
from rlsweep.fastpath.distributions import Categorical, Gaussian
from rlsweep.fastpath.mlp import InPlace, Mlp, parameter_count
from rlsweep.spec.params import PPOParams


class Experience(NamedTuple):
    """Rows to learn from. ``actions`` is ``[rows, components]``; observations are normalised."""

    observations: np.ndarray
    actions: np.ndarray
    logp: np.ndarray
    advantages: np.ndarray
    value_targets: np.ndarray


def minibatches(
    experience: Experience, size: int, count: int, rng: np.random.Generator
) -> Iterator[Experience]:
    """``count`` full minibatches from shuffled passes. As in RLlib, one may straddle two passes."""
    rows = len(experience.logp)
    order = np.concatenate([rng.permutation(rows) for _ in range(-(-size * count // rows))])
    for start in range(0, size * count, size):
        chosen = order[start : start + size]
        yield Experience(*(column.take(chosen, axis=0) for column in experience))


class PPOUpdate:
    """The flat vector holds the policy net, the value net and any log standard deviations."""

    def __init__(self, inputs: int, actions: ActionCodec, params: PPOParams, tanh: InPlace) -> None:
        policy, value = ([inputs, *params.hiddens, outputs] for outputs in (actions.outputs, 1))
        first, second = parameter_count(policy), parameter_count(policy) + parameter_count(value)
        self.adam = Adam(second + (actions.width if actions.kind == "box" else 0), params.grad_clip)
        weights, gradients = self.adam.weights, self.adam.gradients
        self.policy, self.value = (
            Mlp(sizes, params.activation, weights[part], gradients[part], tanh)
            for sizes, part in [(policy, slice(first)), (value, slice(first, second))]
        )
        self.distribution = (
            Gaussian(weights[second:], gradients[second:])
            if actions.kind == "box"
            else Categorical(actions.sizes)
        )
        self._params = params

    def step(self, batch: Experience, lr: float, entropy_coeff: float) -> dict[str, float]:
        """Descend -min(r A, clip(r) A) + c_v (V - target)^2 - c_e H (Schulman et al. 2017)."""
        rows, clip = len(batch.logp), self._params.clip_param
        outputs = self.policy.forward(batch.observations).T
        logp, entropy = self.distribution.evaluate(outputs, batch.actions)
        ratio = np.exp(logp - batch.logp)
        gain = ratio * batch.advantages
        capped = np.minimum(np.maximum(ratio, 1 - clip), 1 + clip) * batch.advantages
        by_logp = gain * (gain <= capped) * (-1 / rows)
        self.policy.backward(self.distribution.backward(by_logp, -entropy_coeff / rows).T)
        error = self.value.forward(batch.observations)[0] - batch.value_targets
        self.value.backward(error[None] * (2 * self._params.vf_loss_coeff / rows))
        self.adam.step(lr)
        return {
            "policy_loss": -float(np.minimum(gain, capped).sum()) / rows,
            "value_loss": float(error @ error) / rows,
            "entropy": float(entropy.sum()) / rows,
        }
