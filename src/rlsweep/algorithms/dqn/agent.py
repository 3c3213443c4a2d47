"""DQN's online and target Q nets, and its loss: RLlib's, fed with arrays."""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.dqn_learner import (
    QF_LOSS_KEY,
    QF_MEAN_KEY,
    QF_NEXT_PREDS,
    QF_PREDS,
    QF_TARGET_NEXT_PREDS,
)
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import DEFAULT_OPTIMIZER
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI
from torch import nn

from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.dqn.step import DQNStep
from rlsweep.algorithms.learner import Module, Tensors
from rlsweep.algorithms.off_policy import OffPolicyAgent, ReplayLearner
from rlsweep.networks.description import Network
from rlsweep.networks.policy import EpsilonGreedy, Head, for_envs
from rlsweep.networks.torch_network import MLP
from rlsweep.sampling.replay import Transitions
from rlsweep.sampling.rollout import Rollout
from rlsweep.values import value_at


class DQNModule(Module, QNetAPI, TargetNetworkAPI):
    """A dueling net has one output more: the state's value, after the actions' advantages."""

    def build(self, generator: torch.Generator) -> None:
        self._choices = self.task.actions.outputs
        network = self.describe(self._choices + self.params.dueling)
        encoder = self.new_encoder(network, generator)
        self.online: Any = nn.Sequential(encoder, MLP(network, generator))
        self.epsilon = 1.0

    def trained(self) -> dict[str, list[nn.Parameter]]:
        return {DEFAULT_OPTIMIZER: list(self.online.parameters())}

    def acting_network(self) -> Network:
        encoder, mlp = self.online
        return encoder.describe(mlp.describe())

    def action_head(self, env_steps: int, pretrained: bool) -> Head:
        epsilon = value_at(self.params.epsilon, env_steps)
        return EpsilonGreedy(self.task.actions, epsilon, self.params.max_hold or 1)

    def make_target_networks(self) -> None:
        self.target = make_target_network(self.online)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.online, self.target)]

    def compute_q_values(self, batch: Tensors) -> Tensors:
        return {QF_PREDS: self._q(self.online, batch[Columns.OBS])}

    def forward_target(self, batch: Tensors) -> Tensors:
        return {QF_PREDS: self._q(self.target, batch[Columns.OBS])}

    def _forward(self, batch: Tensors, **kwargs: Any) -> Tensors:
        return {Columns.ACTIONS: self._q(self.online, batch[Columns.OBS]).argmax(dim=1)}

    @torch.no_grad()
    def _forward_exploration(self, batch: Tensors, **kwargs: Any) -> Tensors:
        greedy = self._forward(batch)[Columns.ACTIONS]
        explores = torch.rand(greedy.shape) < self.epsilon
        random = torch.randint_like(greedy, self._choices)
        return {Columns.ACTIONS: torch.where(explores, random, greedy)}

    def _forward_train(self, batch: Tensors, **kwargs: Any) -> Tensors:
        with torch.no_grad():
            next_q = {QF_TARGET_NEXT_PREDS: self._q(self.target, batch[Columns.NEXT_OBS])}
            if self.params.double_q:
                next_q[QF_NEXT_PREDS] = self._q(self.online, batch[Columns.NEXT_OBS])
        next_q = {name: self.legal(q, batch, "next_mask") for name, q in next_q.items()}
        return self.compute_q_values(batch) | next_q

    def _q(self, network: nn.Module, observations: Any) -> torch.Tensor:
        outputs = network(self.inputs(observations))
        if not self.params.dueling:
            return outputs
        advantages, value = outputs.split([self._choices, 1], dim=1)
        return value + advantages - advantages.mean(dim=1, keepdim=True)


class DQNLearner(ReplayLearner, DQNTorchLearner):
    module_class, numpy_step_class = DQNModule, DQNStep

    @classmethod
    def algorithm_config(cls, task: Task) -> Any:
        params = task.params
        return DQNConfig().training(
            double_q=params.double_q,
            target_network_update_freq=params.target_update_steps,
            td_error_loss_fn=params.td_loss,
        )

    def learn(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, rng: np.random.Generator
    ) -> np.ndarray:
        codec = self.task.observations
        masks = {"next_mask": codec.masks(batch.next_observations)} if codec.mask_size else {}
        return self.gradient_step(batch, obs, next_obs, **masks)

    def torch_losses(self) -> dict[str, float]:
        return self.logged(td_loss=QF_LOSS_KEY, q_mean=QF_MEAN_KEY)

    def diagnostics(self) -> dict[str, float]:
        return {"epsilon": value_at(self.task.params.epsilon, self.round_start)}


class DQNAgent(OffPolicyAgent):
    learner_class = DQNLearner

    def off_policy_steps(self, rollout: Rollout) -> np.ndarray | None:
        """Those whose action is not the greedy one, as in Watkins's Q(lambda)."""
        if not self.params.cut_n_step or self.params.n_step == 1:
            return None
        rows = rollout.observations[:-1].reshape(rollout.rewards.size, -1)
        policy, chunks = for_envs(self.policy(0), 0), self.task.observations.chunks(len(rows))
        greedy = np.concatenate([policy.act(rows[chunk]).actions for chunk in chunks])
        return greedy != rollout.actions.ravel()
