"""The RLModule of an actor and its critics. Only the critics train the cameras."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from torch import nn
from torch.func import functional_call

from rlsweep.algorithms.module import Module, Tensors
from rlsweep.networks.policy import NumpyPolicy, Squashed
from rlsweep.networks.torch_network import Encoder, Perceptron


class ActorCriticModule(Module, TargetNetworkAPI):
    head_class: type[Squashed]
    with_targets: tuple[str, ...]

    def build_networks(self, generator: torch.Generator, outputs: int, critics: int) -> None:
        network = self.describe(outputs)
        critic = self.describe(1, extra_inputs=self.task.actions.width)
        self.encoder, self.actor = Encoder(network, generator), Perceptron(network, generator)
        self.critics: Any = nn.ModuleList(Perceptron(critic, generator) for _ in range(critics))

    def trained(self) -> dict[str, list[nn.Parameter]]:
        critic = [*self.critics.parameters(), *self.encoder.parameters()]
        return {"critic": critic, "actor": list(self.actor.parameters())}

    def as_policy(self) -> NumpyPolicy:
        head = self.head_class(self.task.actions, correlation=self.params.noise_correlation)
        return NumpyPolicy(self.encoder.describe(self.actor.describe()), head)

    def make_target_networks(self) -> None:
        copies = {name: make_target_network(getattr(self, name)) for name in self.with_targets}
        self.target: Any = nn.ModuleDict(copies)

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(getattr(self, name), target) for name, target in self.target.items()]

    def forward_target(self, batch: Tensors) -> torch.Tensor:
        """The lowest of the target critics' values."""
        features = self.target.encoder(self.inputs(batch[Columns.OBS]))
        return q_values(self.target.critics, features, batch[Columns.ACTIONS]).amin(dim=0)


def q_values(critics: Any, features: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """``[critics, rows]``."""
    inputs = torch.cat([features, actions], dim=1)
    return torch.stack([critic(inputs)[:, 0] for critic in critics])


def frozen(critics: Any) -> list[Any]:
    """The critics, passing gradients to their inputs alone."""

    def held(critic: nn.Module) -> Any:
        weights = {name: weight.detach() for name, weight in critic.named_parameters()}
        return lambda inputs: functional_call(critic, weights, inputs)

    return [held(critic) for critic in critics]
