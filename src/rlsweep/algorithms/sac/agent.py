"""RLlib's SAC Learner, fed with arrays."""

from typing import Any

from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.algorithms.sac.sac_learner import LOGPS_KEY, QF_LOSS_KEY, QF_MEAN_KEY
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner import POLICY_LOSS_KEY

from rlsweep.algorithms.actor_critic.agent import ActorCriticAgent, ActorCriticLearner
from rlsweep.algorithms.base import Task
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

    def losses(self) -> dict[str, float]:
        if self.numpy_update:
            return dict(self.numpy_update.losses())
        found = self.logged(
            td_loss=QF_LOSS_KEY,
            policy_loss=POLICY_LOSS_KEY,
            q_mean=QF_MEAN_KEY,
            entropy=LOGPS_KEY,
            temperature="alpha_value",
        )
        return found | {"entropy": -found["entropy"]}


class SACAgent(ActorCriticAgent):
    learner_class = SACLearner
