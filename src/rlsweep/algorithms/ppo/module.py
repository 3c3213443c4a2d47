"""PPO's RLModule: separate policy and value nets, which share only the cameras and the memory."""

import math
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.learner.learner import DEFAULT_OPTIMIZER
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from torch import nn
from torch.distributions import Categorical, Normal

from rlsweep.algorithms.module import Module, Tensors
from rlsweep.envs.spaces import ActionCodec
from rlsweep.networks.policy import NumpyPolicy, Stochastic
from rlsweep.networks.torch_network import Encoder, Memory, Perceptron, to_numpy


class PPOModule(Module, ValueFunctionAPI):
    def build(self, generator: torch.Generator) -> None:
        actions, lstm_size = self.task.actions, self.params.lstm_size
        network = self.describe(actions.outputs, lstm_size=lstm_size)
        self.encoder = Encoder(network, generator)
        self.policy = Perceptron(network, generator, output_gain=0.01)
        self.value = Perceptron(self.describe(1, lstm_size=lstm_size), generator, output_gain=1.0)
        self.memory = Memory(network.memory, generator) if network.memory else None
        log_std = torch.full([actions.continuous], math.log(self.params.init_std))
        self.log_std = nn.Parameter(log_std) if actions.continuous else None
        if actions.kind == "multi_discrete":
            sizes = list(actions.sizes)
            self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(input_lens=sizes)
        elif actions.kind == "mixed":
            self.action_dist_cls = SimpleNamespace(from_logits=partial(MixedDistribution, actions))

    def trained(self) -> dict[str, list[nn.Parameter]]:
        return {DEFAULT_OPTIMIZER: list(self.parameters())}

    def as_policy(self) -> NumpyPolicy:
        log_std = None if self.log_std is None else to_numpy(self.log_std)
        network = self.encoder.describe(self.policy.describe())
        network = replace(network, memory=self.memory.describe() if self.memory else None)
        return NumpyPolicy(network, Stochastic(self.task.actions, log_std))

    def _forward(self, batch: Tensors, **kwargs: Any) -> Tensors:
        features = self._features(batch)
        outputs = self.legal(self.policy(features), batch, "mask")
        if self.log_std is not None:
            outputs = torch.cat([outputs, self.log_std.expand(len(outputs), -1)], dim=1)
        found = {Columns.ACTION_DIST_INPUTS: outputs}
        return found | {Columns.EMBEDDINGS: features} if torch.is_grad_enabled() else found

    def compute_values(self, batch: Tensors, embeddings: Any = None) -> torch.Tensor:
        return self.value(self._features(batch) if embeddings is None else embeddings).squeeze(-1)

    def _features(self, batch: Tensors) -> torch.Tensor:
        features = self.encoder(self.inputs(batch[Columns.OBS]))
        if self.memory is None:
            return features
        return self.memory.remember(features, batch["states"], batch["starts"])


class MixedDistribution:
    """What RLlib's loss asks of a distribution, for choices and Box components together."""

    def __init__(self, codec: ActionCodec, inputs: torch.Tensor) -> None:
        self._choices = [Categorical(logits=inputs[:, part]) for part in codec.choices]
        means, log_std = inputs[:, sum(codec.sizes) : codec.outputs], inputs[:, codec.outputs :]
        self._values = Normal(means, log_std.exp())

    def logp(self, actions: torch.Tensor) -> torch.Tensor:
        total = self._values.log_prob(actions[:, len(self._choices) :]).sum(dim=1)
        return sum((c.log_prob(a) for c, a in zip(self._choices, actions.T, strict=False)), total)

    def entropy(self) -> torch.Tensor:
        return sum(
            (choice.entropy() for choice in self._choices), self._values.entropy().sum(dim=1)
        )
