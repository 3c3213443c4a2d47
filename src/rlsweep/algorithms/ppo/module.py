"""PPO's RLModule: separate policy and value nets, which share only the cameras."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchMultiCategorical
from ray.rllib.core.learner.learner import DEFAULT_OPTIMIZER
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from torch import nn

from rlsweep.algorithms.module import Module, Tensors
from rlsweep.networks.heads import Stochastic
from rlsweep.networks.policy import Policy
from rlsweep.networks.torch_network import Encoder, Perceptron, to_numpy


class PPOModule(Module, ValueFunctionAPI):
    def build(self, generator: torch.Generator) -> None:
        actions = self.task.actions
        network = self.describe(actions.outputs)
        self.encoder = Encoder(network, generator)
        self.policy = Perceptron(network, generator, output_gain=0.01)
        self.value = Perceptron(self.describe(1), generator, output_gain=1.0)
        self.log_std = nn.Parameter(torch.zeros(actions.width)) if actions.kind == "box" else None
        if actions.kind == "multi_discrete":
            self.action_dist_cls = TorchMultiCategorical.get_partial_dist_cls(
                input_lens=list(actions.sizes)
            )

    def trained(self) -> dict[str, list[nn.Parameter]]:
        return {DEFAULT_OPTIMIZER: list(self.parameters())}

    def as_policy(self) -> Policy:
        log_std = None if self.log_std is None else to_numpy(self.log_std)
        network = self.encoder.describe(self.policy.describe())
        return Policy(network, Stochastic(self.task.actions, log_std))

    def _forward(self, batch: Tensors, **kwargs: Any) -> Tensors:
        features = self.encoder(self.inputs(batch[Columns.OBS]))
        outputs = self.policy(features)
        if self.log_std is not None:
            outputs = torch.cat([outputs, self.log_std.expand_as(outputs)], dim=1)
        found = {Columns.ACTION_DIST_INPUTS: outputs}
        return found | {Columns.EMBEDDINGS: features} if torch.is_grad_enabled() else found

    def compute_values(self, batch: Tensors, embeddings: Any = None) -> torch.Tensor:
        if embeddings is None:
            embeddings = self.encoder(self.inputs(batch[Columns.OBS]))
        return self.value(embeddings).squeeze(-1)
