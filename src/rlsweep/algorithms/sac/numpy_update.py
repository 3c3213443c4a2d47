"""SAC's gradient step, written out. Tests hold it to RLlib's loss and to torch's autograd."""

import math

import numpy as np

from rlsweep.algorithms.actor_critic.numpy_critics import Critics
from rlsweep.algorithms.adam import Adam
from rlsweep.algorithms.mlp import Mlp
from rlsweep.algorithms.replay_learner import td_loss
from rlsweep.algorithms.sac.module import SLOPE_FLOOR, SACModule
from rlsweep.networks.policy import HALF_LOG_2PI, LOG_STD_RANGE
from rlsweep.sampling.replay import Transitions


class SACUpdate:
    def __init__(self, module: SACModule, critic: Adam, actor: Adam, temperature: Adam) -> None:
        self._adams, self._temperature = (critic, actor, temperature), temperature
        self._params = module.params
        self._critics, self._actor = Critics(module, critic), Mlp(module.actor, actor)

    def step(
        self,
        batch: Transitions,
        before: np.ndarray,
        after: np.ndarray,
        noise: np.ndarray,
        lr: float,
    ) -> np.ndarray:
        """Descend three losses, each for its own weights. Returns the critics' errors.

        critics: td_loss of Q(s, a) - (r + gamma^n (min Q_target(s', a') - alpha log pi(a'|s')))
        actor: alpha log pi(a|s) - min Q(s, a), with a = tanh(mean + std noise)
        temperature: -log alpha (log pi(a|s) - width)
        """
        (width, rows), alpha = noise[0].shape, math.exp(self._temperature.weights[0])
        then, next_logp, *_ = self._draw(after, noise[1])
        future = self._critics.target_value(after, then) - alpha * next_logp
        errors = self._critics.fit(batch, before, future)

        actions, logp, tanh_slope, offset, unclipped = self._draw(before, noise[0])
        q, dq_daction = self._critics.judge(before, actions, critics=2)
        dloss_dmean = (2 * alpha * actions / (tanh_slope + SLOPE_FLOOR) - dq_daction) * tanh_slope
        dloss_dlog_std = (dloss_dmean * offset - alpha) * unclipped
        self._actor.backward(np.concatenate([dloss_dmean, dloss_dlog_std]) / np.float32(rows))
        self._temperature.gradients[0] = width - np.add.reduce(logp) / rows

        for adam in self._adams:
            adam.step(lr)
        self._critics.move_targets()
        self._last = errors[0], batch.weights, q, logp, alpha
        return errors

    def losses(self) -> dict[str, float]:
        errors, weights, q, logp, alpha = self._last
        return {
            "td_loss": td_loss(self._params.td_loss, errors, weights),
            "policy_loss": float(np.mean(alpha * logp - q)),
            "q_mean": float(q.mean()),
            "entropy": -float(logp.mean()),
            "temperature": alpha,
        }

    def _draw(self, vector: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
        """Actions and their log-probabilities, and then what their derivatives need."""
        outputs, width = self._actor.forward(vector), len(noise)
        log_std = np.minimum(np.maximum(outputs[width:], LOG_STD_RANGE[0]), LOG_STD_RANGE[1])
        offset = np.exp(log_std) * noise
        actions = np.tanh(outputs[:width] + offset)
        tanh_slope = 1 - np.square(actions)
        terms = 0.5 * np.square(noise) + log_std + np.log(tanh_slope + SLOPE_FLOOR)
        logp = -width * HALF_LOG_2PI - np.add.reduce(terms)
        return actions, logp, tanh_slope, offset, log_std == outputs[width:]
