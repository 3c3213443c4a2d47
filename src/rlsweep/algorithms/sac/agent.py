"""SAC's networks and its loss: RLlib's, fed with arrays, and the same in NumPy."""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.algorithms.sac.sac_learner import LOGPS_KEY, QF_MEAN_KEY, QF_PREDS, QF_TWIN_PREDS
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import POLICY_LOSS_KEY
from torch import nn

from rlsweep.algorithms.actor_critic.learner import (
    ActorCriticLearner,
    ActorCriticModule,
    Critics,
    frozen,
    q_values,
)
from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.learner import Tensors
from rlsweep.algorithms.numpy_step import NumpyMLP, NumpyStep
from rlsweep.algorithms.off_policy import OffPolicyAgent, td_loss, torch_td_loss
from rlsweep.networks.policy import HALF_LOG_2PI, LOG_STD_RANGE, SquashedGaussian
from rlsweep.sampling.replay import Transitions

# Keeps the logarithm of tanh's derivative finite at the bounds.
TANH_GRAD_FLOOR = 1e-6


class SACModule(ActorCriticModule):
    """Puts out what RLlib's loss reads, with the noise given and not drawn."""

    head_class, with_targets = SquashedGaussian, ("encoder", "critics")

    def build(self, generator: torch.Generator) -> None:
        self.build_networks(generator, 2 * self.task.actions.width, critics=2)
        self.log_alpha = nn.Parameter(torch.tensor([math.log(self.params.initial_temperature)]))

    def trained(self) -> dict[str, list[nn.Parameter]]:
        return super().trained() | {"temperature": [self.log_alpha]}

    def _forward_train(self, batch: Tensors, **kwargs: Any) -> Tensors:
        features, next_obs = self.encoder(self.inputs(batch[Columns.OBS])), batch[Columns.NEXT_OBS]
        first, second = q_values(self.critics, features, batch[Columns.ACTIONS])
        actions, logp = self._draw(features.detach(), batch["noise"][:, 0])
        with torch.no_grad():
            next_actions, next_logp = self._draw(
                self.encoder(self.inputs(next_obs)), batch["noise"][:, 1]
            )
            next_q = self.forward_target({Columns.OBS: next_obs, Columns.ACTIONS: next_actions})
        return {
            QF_PREDS: first,
            QF_TWIN_PREDS: second,
            "q_curr": q_values(frozen(self.critics), features.detach(), actions).amin(dim=0),
            "logp_resampled": logp,
            "q_target_next": next_q,
            "logp_next_resampled": next_logp,
        }

    def _draw(self, features: torch.Tensor, noise: torch.Tensor) -> tuple[Any, Any]:
        means, log_std = self.actor(features).chunk(2, dim=1)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        actions = torch.tanh(means + log_std.exp() * noise)
        log_grad = torch.log(1 - actions**2 + TANH_GRAD_FLOOR)
        return actions, -(0.5 * noise**2 + HALF_LOG_2PI + log_std + log_grad).sum(dim=1)


class SACStep(NumpyStep):
    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        self._critics = Critics(self.module, self.adams["critic"])
        self._actor = NumpyMLP(self.module.actor, self.adams["actor"])
        self._temperature = self.adams["temperature"]

    def run(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, noise: np.ndarray
    ) -> np.ndarray:
        """Descend three losses, each for its own weights. Returns the TD errors.

        critics: td_loss of Q(s, a) - (r + gamma^n (min Q_target(s', a') - alpha log pi(a'|s')))
        actor: alpha log pi(a|s) - min Q(s, a), with a = tanh(mean + std noise)
        temperature: -log alpha (log pi(a|s) - width)
        """
        [vector], [next_vector], lr = obs, next_obs, self.learner.lr
        noise = noise.transpose(1, 2, 0)  # [draws, width, rows]
        (width, rows), alpha = noise[0].shape, math.exp(self._temperature.weights[0])
        next_actions, next_logp, *_ = self._draw(next_vector, noise[1])
        next_q = self._critics.target_value(next_vector, next_actions) - alpha * next_logp
        errors = self._critics.fit(batch, vector, next_q)

        actions, logp, tanh_grad, offset, unclipped = self._draw(vector, noise[0])
        q, dq_daction = self._critics.q_and_grad(vector, actions, critics=2)
        dloss_dmean = (2 * alpha * actions / (tanh_grad + TANH_GRAD_FLOOR) - dq_daction) * tanh_grad
        dloss_dlog_std = (dloss_dmean * offset - alpha) * unclipped
        self._actor.backward(np.concatenate([dloss_dmean, dloss_dlog_std]) / np.float32(rows))
        self._temperature.gradients[0] = width - np.add.reduce(logp) / rows

        for adam in self.adams.values():
            adam.step(lr)
        self._critics.polyak_update()
        self._last = errors[0], batch.weights, q, logp, alpha
        return self._critics.td_errors(batch, errors)

    def losses(self) -> dict[str, float]:
        errors, weights, q, logp, alpha = self._last
        return {
            "td_loss": td_loss(self.params.td_loss, errors, weights),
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
        tanh_grad = 1 - np.square(actions)
        terms = 0.5 * np.square(noise) + log_std + np.log(tanh_grad + TANH_GRAD_FLOOR)
        logp = -width * HALF_LOG_2PI - np.add.reduce(terms)
        return actions, logp, tanh_grad, offset, log_std == outputs[width:]


class SACLearner(ActorCriticLearner, SACTorchLearner):
    module_class, numpy_step_class, noise_draws = SACModule, SACStep, 2

    @classmethod
    def algorithm_config(cls, task: Task) -> Any:
        return SACConfig().training(
            tau=task.params.tau,
            target_network_update_freq=0,
            target_entropy=-float(task.actions.width),
        )

    def build(self) -> None:
        super().build()
        # In the module, the temperature is saved and optimised with the other weights.
        self.curr_log_alpha[DEFAULT_MODULE_ID] = self.network.log_alpha

    def compute_loss_for_module(self, **arguments: Any) -> Any:
        """RLlib's critics have only the Huber loss, so any other takes its place in the total."""
        total = super().compute_loss_for_module(**arguments)
        batch, fwd_out = arguments["batch"], arguments["fwd_out"]
        alpha, params = self.network.log_alpha.detach().exp(), self.task.params
        next_q = fwd_out["q_target_next"] - alpha * fwd_out["logp_next_resampled"]
        discount = params.gamma ** batch["n_step"] * ~batch[Columns.TERMINATEDS]
        q = torch.stack([fwd_out[QF_PREDS], fwd_out[QF_TWIN_PREDS]])
        errors = q - (batch[Columns.REWARDS] + discount * next_q)
        losses = torch_td_loss(params.td_loss, errors, batch["weights"])
        self.metrics.log_value((DEFAULT_MODULE_ID, "td_loss"), losses[0], window=1)
        if params.td_loss == "huber":
            return total
        kept = (
            self._temp_losses[DEFAULT_MODULE_ID, key] for key in (POLICY_LOSS_KEY, "alpha_loss")
        )
        return sum(kept, losses.sum())

    def torch_losses(self) -> dict[str, float]:
        found = self.logged(
            td_loss="td_loss",
            policy_loss=POLICY_LOSS_KEY,
            q_mean=QF_MEAN_KEY,
            entropy=LOGPS_KEY,
            temperature="alpha_value",
        )
        return found | {"entropy": -found["entropy"]}


class SACAgent(OffPolicyAgent):
    learner_class = SACLearner
