"""DQN's RLModule: an online and a target Q net."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import DEFAULT_OPTIMIZER
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI
from torch import nn

from rlsweep.algorithms.module import Module, Tensors
from rlsweep.networks.policy import EpsilonGreedy, NumpyPolicy
from rlsweep.networks.torch_network import Encoder, Perceptron


class DQNModule(Module, QNetAPI, TargetNetworkAPI):
    """A dueling net has one output more: the state's value, after the actions' advantages."""

    def build(self, generator: torch.Generator) -> None:
        self._choices = self.task.actions.outputs
        network = self.describe(self._choices + self.params.dueling)
        self.online: Any = nn.Sequential(
            Encoder(network, generator), Perceptron(network, generator)
        )
        self.epsilon = 1.0

    def trained(self) -> dict[str, list[nn.Parameter]]:
        return {DEFAULT_OPTIMIZER: list(self.online.parameters())}

    def as_policy(self) -> NumpyPolicy:
        encoder, perceptron = self.online
        return NumpyPolicy(
            encoder.describe(perceptron.describe()), EpsilonGreedy(self.task.actions)
        )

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
            ahead = {QF_TARGET_NEXT_PREDS: self._q(self.target, batch[Columns.NEXT_OBS])}
            if self.params.double_q:
                ahead[QF_NEXT_PREDS] = self._q(self.online, batch[Columns.NEXT_OBS])
        ahead = {name: self.legal(q, batch, "next_mask") for name, q in ahead.items()}
        return self.compute_q_values(batch) | ahead

    def _q(self, network: nn.Module, observations: Any) -> torch.Tensor:
        outputs = network(self.inputs(observations))
        if not self.params.dueling:
            return outputs
        advantages, value = outputs.split([self._choices, 1], dim=1)
        return value + advantages - advantages.mean(dim=1, keepdim=True)
