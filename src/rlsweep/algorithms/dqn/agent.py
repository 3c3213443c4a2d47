"""DQN's Learner and Agent."""

from typing import Any

import numpy as np
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.dqn_learner import QF_LOSS_KEY, QF_MEAN_KEY
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID

from rlsweep.algorithms.agent import Inputs, OffPolicyAgent
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.dqn.module import DQNModule
from rlsweep.algorithms.dqn.numpy_update import DQNUpdate
from rlsweep.algorithms.replay_learner import ReplayLearner
from rlsweep.networks.policy import NumpyPolicy
from rlsweep.sampling.replay import Transitions
from rlsweep.values import value_at


class DQNLearner(ReplayLearner, DQNTorchLearner):
    module_class = DQNModule

    @classmethod
    def algorithm_config(cls, task: Task) -> Any:
        params = task.params
        return DQNConfig().training(
            double_q=params.double_q,
            target_network_update_freq=params.target_update_steps,
            td_error_loss_fn=params.td_loss,
        )

    def build(self) -> None:
        super().build()
        self.numpy_update = DQNUpdate(self.network, *self.adams.values()) if self.adams else None

    def learn(
        self, batch: Transitions, before: Inputs, after: Inputs, rng: np.random.Generator
    ) -> np.ndarray:
        codec = self.task.observations
        masks = {"next_mask": codec.masks(batch.next_observations)} if codec.mask_size else {}
        if (update := self.numpy_update) is None:
            return self.learn_by_autograd(batch, before, after, **masks)
        errors, copied_at = (
            update.step(batch, before[0], after[0], self.lr, **masks),
            self.last_update_ts_by_mid,
        )
        if self.env_steps - copied_at[DEFAULT_MODULE_ID] >= self.task.params.target_update_steps:
            update.target.weights[:] = update.online.weights
            copied_at[DEFAULT_MODULE_ID] = self.env_steps
        return errors

    def losses(self) -> dict[str, float]:
        epsilon = {"epsilon": value_at(self.task.params.epsilon, self.round_start)}
        if self.numpy_update:
            return self.numpy_update.losses() | epsilon
        return self.logged(td_loss=QF_LOSS_KEY, q_mean=QF_MEAN_KEY) | epsilon


class DQNAgent(OffPolicyAgent):
    learner_class = DQNLearner

    def policy(self, env_steps: int) -> NumpyPolicy:
        policy: Any = super().policy(env_steps)
        policy.head.epsilon = value_at(self.params.epsilon, env_steps)
        return policy
