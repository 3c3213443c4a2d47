"""SAC's networks and its loss: RLlib's, fed with arrays, and the same in kernels."""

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
    ActorCriticStep,
    frozen,
    q_values,
)
from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.kernel_compiler import Value
from rlsweep.algorithms.kernels import Panel, exp, tanh
from rlsweep.algorithms.learner import Tensors
from rlsweep.algorithms.numpy_step import Passes, call, per_row, rowwise
from rlsweep.algorithms.off_policy import OffPolicyAgent, td_loss, torch_td_loss
from rlsweep.algorithms.td_step import SHARE
from rlsweep.networks.policy import HALF_LOG_2PI, LOG_STD_RANGE, SquashedGaussian
from rlsweep.sampling.replay import Transitions

# Keeps the logarithm of tanh's derivative finite at the bounds.
TANH_GRAD_FLOOR = 1e-6
_LOW, _HIGH = LOG_STD_RANGE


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


class SACStep(ActorCriticStep):
    def build(self, rows: int, inputs: int) -> None:
        super().build(rows, inputs)
        log_alpha, (noise, next_noise) = self.adams["temperature"].weights, np.split(self.noise, 2)
        actor = Passes(self.actor, self.obs)
        next_actor = Passes(self.actor, self.next_obs, self.scratch)
        self._logp = per_row(1, rows)
        found = self._logp, self.bonus
        (first, *first_found), (second, *second_found) = map(self.q_and_grad, range(2))
        self._actor_q = first_found[0], second_found[0]
        given = actor.output, noise, log_alpha, self.actions
        self._kernels = [
            *next_actor.forward,
            rowwise(_draw, next_actor.output, next_noise, log_alpha, self.next_actions, *found),
            *self.fit_critics(),
            *actor.forward,
            rowwise(_draw, *given, *found),
            *first,
            *second,
            rowwise(_actor_loss, *given, *first_found, *second_found, self.columns, actor.delta),
            *actor.backward,
        ]

    def run(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, noise: np.ndarray
    ) -> np.ndarray:
        """Descend three losses, each for its own weights. Returns the TD errors.

        critics: td_loss of Q(s, a) - (r + gamma^n (min Q_target(s', a') - alpha log pi(a'|s')))
        actor: alpha log pi(a|s) - min Q(s, a), with a = tanh(mean + std noise)
        temperature: -log alpha (log pi(a|s) - width)
        """
        self.load_all(batch, obs, next_obs, noise)
        call(self._kernels)
        temperature = self.adams["temperature"]
        self._alpha = math.exp(temperature.weights[0])
        temperature.gradients[0] = len(self.actions) - self._logp[0].dot(self.columns[SHARE])
        for adam in self.adams.values():
            adam.step(self.learner.lr)
        self.move_target_critics()
        return self.td_errors()

    def losses(self) -> dict[str, float]:
        q = np.minimum(*self._actor_q)
        return {
            "td_loss": td_loss(self.params.td_loss, self.errors[0], self.importance),
            "policy_loss": float(np.mean(self._alpha * self._logp - q)),
            "q_mean": float(q.mean()),
            "entropy": -float(self._logp.mean()),
            "temperature": self._alpha,
        }


def _draw(
    outputs: Panel, noise: Panel, log_alpha: Panel, actions: Panel, logp: Panel, bonus: Panel
) -> None:
    def add(n: Value, total: Value) -> list[Value]:
        log_std = outputs[noise.units + n].at_least(_LOW).at_most(_HIGH)
        actions[n] = action = tanh(outputs[n] + exp(log_std) * noise[n])
        log_grad = (1 - action * action + TANH_GRAD_FLOOR).log()
        return [total + (0.5 * noise[n] * noise[n] + HALF_LOG_2PI + log_std + log_grad)]

    [surprise] = noise.units.loop(add, noise[0].like(0))
    logp[0], bonus[0] = 0 - surprise, exp(log_alpha[0]) * surprise


def _actor_loss(
    outputs: Panel,
    noise: Panel,
    log_alpha: Panel,
    actions: Panel,
    first_q: Panel,
    first_grad: Panel,
    second_q: Panel,
    second_grad: Panel,
    columns: Panel,
    delta: Panel,
) -> None:
    alpha, share, width = exp(log_alpha[0]), columns[SHARE], noise.units

    def write(n: Value) -> None:
        dq_daction = first_q[0].if_below(second_q[0], first_grad[n], second_grad[n])
        tanh_grad = 1 - actions[n] * actions[n]
        dmean = (2 * alpha * actions[n] / (tanh_grad + TANH_GRAD_FLOOR) - dq_daction) * tanh_grad
        unclipped = outputs[width + n]
        log_std = unclipped.at_least(_LOW).at_most(_HIGH)
        dlog_std = (dmean * exp(log_std) * noise[n] - alpha) * share
        delta[n] = dmean * share
        delta[width + n] = alpha.like(0).if_below(abs(log_std - unclipped), 0, dlog_std)

    width.loop(write)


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
