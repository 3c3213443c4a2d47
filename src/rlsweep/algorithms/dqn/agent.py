"""DQN's online and target Q nets, and its loss: RLlib's, and the same in NumPy."""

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
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.learner import DEFAULT_OPTIMIZER
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI
from torch import nn

from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.learner import Module, Tensors
from rlsweep.algorithms.numpy_step import NumpyMLP, NumpyStep, legal
from rlsweep.algorithms.off_policy import OffPolicyAgent, ReplayLearner, td_loss, td_loss_grad
from rlsweep.networks.description import Network
from rlsweep.networks.policy import EpsilonGreedy, Head
from rlsweep.networks.torch_network import MLP, Encoder
from rlsweep.sampling.replay import Transitions
from rlsweep.sampling.rollout import Rollout
from rlsweep.values import value_at


class DQNModule(Module, QNetAPI, TargetNetworkAPI):
    """A dueling net has one output more: the state's value, after the actions' advantages."""

    def build(self, generator: torch.Generator) -> None:
        self._choices = self.task.actions.outputs
        network = self.describe(self._choices + self.params.dueling)
        self.online: Any = nn.Sequential(Encoder(network, generator), MLP(network, generator))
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


class DQNStep(NumpyStep):
    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        module, adam = self.module, self.adams[DEFAULT_OPTIMIZER]
        self._adam = adam
        self.online, self.target = NumpyMLP(module.online[1], adam), NumpyMLP(module.target[1])
        self._choices = choices = module.task.actions.outputs
        # Q = V + A - mean(A) is linear in the outputs: column a of this matrix gives Q(a).
        self._mix = np.eye(choices, dtype=np.float32)
        if self.params.dueling:
            self._mix = np.vstack([self._mix - 1 / choices, np.ones(choices, np.float32)])

    def run(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, next_mask: np.ndarray | None = None
    ) -> np.ndarray:
        """Descend the loss on Q(s, a) - (r + gamma^n Q_target(s', a')). Returns that error.

        a' is the target net's best legal action or, for Double DQN, the online net's.
        """
        params, target_outputs = self.params, self.target.forward(next_obs[0])
        if params.double_q:
            best = legal(self.online.forward(next_obs[0])[: self._choices], next_mask).argmax(
                axis=0
            )
            next_q = np.add.reduce(target_outputs * self._mix.take(best, axis=1))
        else:
            q_values = self._mix.T @ target_outputs if params.dueling else target_outputs
            next_q = np.maximum.reduce(legal(q_values, next_mask))
        delta = self._mix.take(batch.actions, axis=1)
        q = np.add.reduce(self.online.forward(obs[0]) * delta)
        next_q *= batch.alive
        next_q *= params.gamma**batch.steps
        error = q - batch.rewards
        error -= next_q
        delta *= td_loss_grad(params.td_loss, error, batch.weights)
        self.online.backward(delta)
        self._adam.step(self.learner.lr)
        env_steps, copied_at = self.learner.env_steps, self.learner.last_update_ts_by_mid
        if env_steps - copied_at[DEFAULT_MODULE_ID] >= params.target_update_steps:
            self.target.weights[:] = self.online.weights
            copied_at[DEFAULT_MODULE_ID] = env_steps
        self._last = q, error, batch.weights
        return error

    def losses(self) -> dict[str, float]:
        q, error, weights = self._last
        return {"td_loss": td_loss(self.params.td_loss, error, weights), "q_mean": float(q.mean())}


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
        return self.policy(0).act(rows).actions != rollout.actions.ravel()
