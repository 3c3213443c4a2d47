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
from rlsweep.algorithms.kernel_compiler import Call
from rlsweep.algorithms.kernels import Panel
from rlsweep.algorithms.learner import Module, Tensors
from rlsweep.algorithms.numpy_step import NumpyMLP, Passes, Weights, inputs_for, per_row, rowwise
from rlsweep.algorithms.off_policy import ReplayLearner
from rlsweep.algorithms.td_step import TDStep, td_error
from rlsweep.networks.description import Network
from rlsweep.networks.policy import Squashed
from rlsweep.networks.torch_network import MLP
from rlsweep.sampling.replay import Transitions


class ActorCriticModule(Module, TargetNetworkAPI):
    """Only the critics train the encoder, as in DrQ (Kostrikov et al. 2021)."""

    head_class: type[Squashed]
    with_targets: tuple[str, ...]

    def build_networks(self, generator: torch.Generator, outputs: int, critics: int) -> None:
        network = self.describe(outputs)
        critic = self.describe(1, extra_inputs=self.task.actions.width)
        self.encoder, self.actor = self.new_encoder(network, generator), MLP(network, generator)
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
        return TorchLearner.compute_gradients(self, loss_per_module, **kwargs)


class ActorCriticStep(TDStep):
    """An algorithm's kernels write ``next_actions`` and ``bonus``, and later ``actions``."""

    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        self.actor = NumpyMLP(self.module.actor, self.adams["actor"])
        self._critics = [NumpyMLP(critic, self.adams["critic"]) for critic in self.module.critics]
        targets = Weights(self.module.target.critics.parameters())
        self._targets = [NumpyMLP(critic, targets) for critic in self.module.target.critics]
        self.move_target_critics = targets.polyak_update(self.adams["critic"], self.params.tau)

    def build(self, rows: int, inputs: int) -> None:
        width = self.module.task.actions.width
        self.obs, self.next_obs = inputs_for(inputs, rows), inputs_for(inputs, rows)
        self._pairs, self._next_pairs = (inputs_for(inputs + width, rows) for _ in range(2))
        self.actions, self.next_actions = self._pairs[inputs:-1], self._next_pairs[inputs:-1]
        self.noise = per_row(self.learner.noise_draws * width, rows)
        self.bonus = per_row(1, rows)
        """Added to the next state's value."""
        self.errors, self.q = (per_row(len(self._critics), rows) for _ in range(2))
        self.scratch = Passes(self._critics[0], self._pairs)

    def load_all(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, noise: np.ndarray
    ) -> None:
        self.load(batch, obs[0])
        inputs = len(self.obs) - 1
        self._pairs[:inputs] = self.obs[:-1] = obs[0].T
        self._next_pairs[:inputs] = self.next_obs[:-1] = next_obs[0].T
        self.actions[...] = batch.actions.T
        self.noise[...] = noise.reshape(len(noise), -1).T

    def fit_critics(self) -> list[Call]:
        """Write the gradients of the loss on Q(s, a) - (r + gamma^n (min Q_target + bonus))."""
        targets = [Passes(net, self._next_pairs, self.scratch) for net in self._targets]
        calls = [kernel for target in targets for kernel in target.forward]
        given = targets[0].output, targets[-1].output, self.bonus, self.columns
        for n, net in enumerate(self._critics):
            critic = Passes(net, self._pairs, self.scratch)
            found = self.q[n : n + 1], self.errors[n : n + 1], critic.delta
            loss = rowwise(_loss, critic.output, *given, *found, td_loss=self.params.td_loss)
            calls += [*critic.forward, loss, *critic.backward]
        return calls

    def q_and_grad(self, index: int) -> tuple[list[Call], np.ndarray, np.ndarray]:
        """Kernels, and where they write one critic's value and its derivative for ``actions``."""
        critic = Passes(self._critics[index], self._pairs, self.scratch)
        critic.delta[...], grad = 1, per_row(*self.actions.shape)
        return [*critic.forward, *critic.to_inputs(grad)], critic.output, grad

    def td_errors(self) -> np.ndarray:
        """One for each row. Only prioritised replay reads them."""
        return self.errors[0] if self.importance is None else np.abs(self.errors).mean(axis=0)


def _loss(
    output: Panel,
    first_target: Panel,
    last_target: Panel,
    bonus: Panel,
    columns: Panel,
    q: Panel,
    error: Panel,
    delta: Panel,
    td_loss: str,
) -> None:
    next_q = first_target[0].at_most(last_target[0]) + bonus[0]
    q[0] = output[0]
    error[0], delta[0] = td_error(output[0], next_q, columns, td_loss)
