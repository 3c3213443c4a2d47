"""The Learner and Agent of TD3 and DDPG. RLlib has neither, so the loss is ours."""

from typing import Any

import numpy as np
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.dqn_learner import DQNLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from rlsweep.algorithms.actor_critic.agent import ActorCriticAgent, ActorCriticLearner
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.replay_learner import torch_td_loss
from rlsweep.algorithms.td3.module import TD3Module
from rlsweep.algorithms.td3.numpy_update import TD3Update
from rlsweep.networks.policy import NumpyPolicy
from rlsweep.values import value_at


class _TD3Loss(DQNLearner, TorchLearner):
    """DQN's Learner makes and moves the target nets, as it does for RLlib's SAC."""

    task: Task

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: Any
    ) -> Any:
        discount = config.gamma ** batch["n_step"] * ~batch[Columns.TERMINATEDS]
        errors = fwd_out["q"] - (batch[Columns.REWARDS] + discount * fwd_out["future"])
        losses = torch_td_loss(self.task.params.td_loss, errors, batch["weights"])
        self.metrics.log_value(
            (module_id, "td_error"), errors.abs().mean(dim=0), reduce="item_series"
        )
        figures = {"td_loss": losses[0], "q_mean": fwd_out["q"][0].mean()}
        self.metrics.log_dict(figures, key=module_id, window=1)
        return losses.sum() - (fwd_out["q_actor"].mean() if "q_actor" in fwd_out else 0)


class TD3Learner(ActorCriticLearner, _TD3Loss):
    module_class, update_class, noise_draws = TD3Module, TD3Update, 1

    @classmethod
    def algorithm_config(cls, task: Task) -> Any:
        return DQNConfig().training(tau=task.params.tau, target_network_update_freq=0)

    def learn(self, *arguments: Any) -> np.ndarray:
        self.network.steps += 1
        return super().learn(*arguments)

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        if self.network.actor_is_due:
            super().after_gradient_based_update(timesteps=timesteps)

    def losses(self) -> dict[str, float]:
        update = self.numpy_update
        found = update.losses() if update else self.logged(td_loss="td_loss", q_mean="q_mean")
        return found | {
            "action_std": value_at(self.task.params.exploration_noise, self.round_start)
        }

    def save_arrays(self) -> dict[str, Any]:
        return super().save_arrays() | {"steps": self.network.steps}

    def load_arrays(self, state: dict[str, Any]) -> None:
        super().load_arrays(state)
        self.network.steps = state["steps"]


class TD3Agent(ActorCriticAgent):
    learner_class = TD3Learner

    def policy(self, env_steps: int) -> NumpyPolicy:
        policy: Any = super().policy(env_steps)
        policy.head.std = value_at(self.params.exploration_noise, env_steps)
        return policy
