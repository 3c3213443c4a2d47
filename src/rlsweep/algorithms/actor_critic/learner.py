"""The networks, the Learner and the critics' NumPy step that the actor-critics share."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import TargetNetworkAPI
from torch import nn
from torch.func import functional_call

from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.learner import Module, Tensors
from rlsweep.algorithms.numpy_step import Adam, NumpyMLP
from rlsweep.algorithms.off_policy import ReplayLearner, td_loss_grad
from rlsweep.networks.description import Network
from rlsweep.networks.policy import Squashed
from rlsweep.networks.torch_network import MLP, Encoder
from rlsweep.sampling.replay import Transitions


class ActorCriticModule(Module, TargetNetworkAPI):
    """Only the critics train the cameras."""

    head_class: type[Squashed]
    with_targets: tuple[str, ...]

    def build_networks(self, generator: torch.Generator, outputs: int, critics: int) -> None:
        network = self.describe(outputs)
        critic = self.describe(1, extra_inputs=self.task.actions.width)
        self.encoder, self.actor = Encoder(network, generator), MLP(network, generator)
        self.critics: Any = nn.ModuleList(MLP(critic, generator) for _ in range(critics))

    def trained(self) -> dict[str, list[nn.Parameter]]:
        critic = [*self.critics.parameters(), *self.encoder.parameters()]
        return {"critic": critic, "actor": list(self.actor.parameters())}

    def acting_network(self) -> Network:
        return self.encoder.describe(self.actor.describe())

    def action_head(self, env_steps: int, pretrained: bool) -> Squashed:
        params = self.params
        warming_up = not pretrained and env_steps < params.learning_starts
        return self.head_class(
            self.task.actions, warming_up=warming_up, correlation=params.noise_correlation
        )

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


class ActorCriticLearner(ReplayLearner):
    noise_draws: int
    """How many unit Gaussians a gradient step needs for each action."""

    def learn(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, rng: np.random.Generator
    ) -> np.ndarray:
        # Drawn here, so that both kinds of step, and a resumed trial, get the same.
        rows, width = batch.actions.shape
        noise = rng.standard_normal((self.noise_draws, width, rows), np.float32)
        return self.gradient_step(batch, obs, next_obs, noise=noise.transpose(2, 0, 1))

    def compute_gradients(self, loss_per_module: Any, **kwargs: Any) -> dict[Any, Any]:
        """No loss reaches another's weights, so one backward pass serves them all."""
        gradients = TorchLearner.compute_gradients(self, loss_per_module, **kwargs)
        return {key: gradient for key, gradient in gradients.items() if gradient is not None}


class Critics:
    """The critics' part of a NumPy step. Actions here are ``[width, rows]``."""

    def __init__(self, module: ActorCriticModule, adam: Adam) -> None:
        self._params = module.params
        self.online = [NumpyMLP(critic, adam) for critic in module.critics]
        self.targets = [NumpyMLP(critic) for critic in module.target.critics]

    def target_value(self, next_obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        inputs = np.concatenate([next_obs.T, actions]).T
        return np.minimum.reduce([target.forward(inputs)[0] for target in self.targets])

    def fit(self, batch: Transitions, obs: np.ndarray, next_q: np.ndarray) -> np.ndarray:
        """Write the gradients of the loss on Q(s, a) - (r + gamma^n next_q). Returns the errors."""
        next_q *= batch.alive
        next_q *= self._params.gamma**batch.steps
        next_q += batch.rewards
        inputs = np.concatenate([obs.T, batch.actions.T]).T
        errors = np.concatenate([critic.forward(inputs) for critic in self.online]) - next_q
        deltas = td_loss_grad(self._params.td_loss, errors, batch.weights)
        for critic, delta in zip(self.online, deltas, strict=True):
            critic.backward(delta[None])
        return errors

    @staticmethod
    def td_errors(batch: Transitions, errors: np.ndarray) -> np.ndarray:
        """One for each row, from those of ``fit``. Only prioritised replay reads them."""
        return errors[0] if batch.weights is None else np.abs(errors).mean(axis=0)

    def q_and_grad(
        self, obs: np.ndarray, actions: np.ndarray, critics: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lowest value that the first ``critics`` give, and its derivative for the actions."""
        inputs, used = np.concatenate([obs.T, actions]).T, self.online[:critics]
        values = np.concatenate([critic.forward(inputs) for critic in used])
        lowest = np.minimum.reduce(values)
        shares = (values == lowest).astype(np.float32)
        shares /= np.add.reduce(shares)
        grads = [c.input_gradient(shares[n : n + 1], len(actions)) for n, c in enumerate(used)]
        return lowest, sum(grads[1:], grads[0])

    def polyak_update(self, *more: tuple[NumpyMLP, NumpyMLP]) -> None:
        """Move each target net a share ``tau`` of the way to its online one."""
        for online, target in (*zip(self.online, self.targets, strict=True), *more):
            step = online.weights - target.weights
            step *= self._params.tau
            target.weights += step
