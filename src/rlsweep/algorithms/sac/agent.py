"""RLlib's SAC Learner, fed with arrays."""

from typing import Any

import torch
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.algorithms.sac.sac_learner import LOGPS_KEY, QF_MEAN_KEY, QF_PREDS, QF_TWIN_PREDS
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import POLICY_LOSS_KEY

from rlsweep.algorithms.actor_critic.agent import ActorCriticAgent, ActorCriticLearner
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.replay_learner import torch_td_loss
from rlsweep.algorithms.sac.module import SACModule
from rlsweep.algorithms.sac.numpy_update import SACUpdate


class SACLearner(ActorCriticLearner, SACTorchLearner):
    module_class, update_class, noise_draws = SACModule, SACUpdate, 2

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

    def compute_loss_for_module(self, *, batch: Any, fwd_out: Any, **others: Any) -> Any:
        """RLlib's critics have only the Huber loss, so any other takes its place in the total."""
        total = super().compute_loss_for_module(batch=batch, fwd_out=fwd_out, **others)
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

    def losses(self) -> dict[str, float]:
        if self.numpy_update:
            return dict(self.numpy_update.losses())
        found = self.logged(
            td_loss="td_loss",
            policy_loss=POLICY_LOSS_KEY,
            q_mean=QF_MEAN_KEY,
            entropy=LOGPS_KEY,
            temperature="alpha_value",
        )
        return found | {"entropy": -found["entropy"]}


class SACAgent(ActorCriticAgent):
    learner_class = SACLearner
