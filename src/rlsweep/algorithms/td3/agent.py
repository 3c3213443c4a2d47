"""The networks and the loss of TD3 and DDPG, in torch and in kernels. RLlib has neither."""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.dqn_learner import DQNLearner
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner

from rlsweep.algorithms.actor_critic.learner import (
    ActorCriticLearner,
    ActorCriticModule,
    ActorCriticStep,
    frozen,
    q_values,
)
from rlsweep.algorithms.agent import Inputs
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.kernel_compiler import Value
from rlsweep.algorithms.kernels import Panel, tanh
from rlsweep.algorithms.learner import Tensors
from rlsweep.algorithms.numpy_step import NumpyMLP, Passes, Weights, call, rowwise
from rlsweep.algorithms.off_policy import OffPolicyAgent, td_loss, torch_td_loss
from rlsweep.algorithms.td_step import SHARE
from rlsweep.networks.policy import Squashed
from rlsweep.sampling.replay import Transitions
from rlsweep.values import value_at


class TD3Module(ActorCriticModule):
    head_class, with_targets = Squashed, ("encoder", "critics", "actor")

    def build(self, generator: torch.Generator) -> None:
        self.build_networks(generator, self.task.actions.width, self.params.critics)
        self.steps = 0
        """The gradient steps so far."""

    def action_head(self, env_steps: int, pretrained: bool) -> Squashed:
        head = super().action_head(env_steps, pretrained)
        head.std = value_at(self.params.exploration_noise, env_steps)
        return head

    @property
    def actor_is_due(self) -> bool:
        """Whether this gradient step also moves the actor and the targets."""
        return self.steps % self.params.policy_delay == 0

    def _forward_train(self, batch: Tensors, **kwargs: Any) -> Tensors:
        features, next_obs = self.encoder(self.inputs(batch[Columns.OBS])), batch[Columns.NEXT_OBS]
        with torch.no_grad():
            limit = self.params.target_noise_clip
            noise = (self.params.target_noise * batch["noise"][:, 0]).clamp(-limit, limit)
            next_actions = self.target.actor(self.target.encoder(self.inputs(next_obs))).tanh()
            next_q = self.forward_target(
                {Columns.OBS: next_obs, Columns.ACTIONS: (next_actions + noise).clamp(-1, 1)}
            )
        found = {"q": q_values(self.critics, features, batch[Columns.ACTIONS]), "next_q": next_q}
        if self.actor_is_due:
            actions = self.actor(features.detach()).tanh()
            found["q_actor"] = q_values(frozen(self.critics[:1]), features.detach(), actions)
        return found


class TD3Step(ActorCriticStep):
    def __init__(self, learner: Any) -> None:
        super().__init__(learner)
        target = Weights(self.module.target.actor.parameters())
        self._target_actor = NumpyMLP(self.module.target.actor, target)
        self._move_target_actor = target.polyak_update(self.adams["actor"], self.params.tau)

    def build(self, rows: int, inputs: int) -> None:
        super().build(rows, inputs)
        actor = Passes(self.actor, self.obs)
        target = Passes(self._target_actor, self.next_obs, self.scratch)
        smoothing = np.array([self.params.target_noise, self.params.target_noise_clip], np.float32)
        self._fit_critics = [
            *target.forward,
            rowwise(_act, target.output, self.noise, smoothing, self.next_actions),
            *self.fit_critics(),
        ]
        critic, _, dq_daction = self.q_and_grad(0)
        self._fit_actor = [
            *actor.forward,
            rowwise(_act, actor.output, self.noise, np.zeros_like(smoothing), self.actions),
            *critic,
            rowwise(_actor_loss, self.actions, dq_daction, self.columns, actor.delta),
            *actor.backward,
        ]

    def run(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, noise: np.ndarray
    ) -> np.ndarray:
        """Descend two losses, each for its own weights. Returns the TD errors.

        critics: td_loss of Q(s, a) - (r + gamma^n min Q_target(s', pi_target(s') + noise))
        actor, when it is due: -Q_1(s, pi(s))
        """
        lr, is_due = self.learner.lr, self.module.actor_is_due
        self.load_all(batch, obs, next_obs, noise)
        call(self._fit_critics)
        if is_due:
            call(self._fit_actor)
            self.adams["actor"].step(lr)
        self.adams["critic"].step(lr)
        if is_due:
            self.move_target_critics()
            self._move_target_actor()
        return self.td_errors()

    def losses(self) -> dict[str, float]:
        loss = td_loss(self.params.td_loss, self.errors[0], self.importance)
        return {"td_loss": loss, "q_mean": float(self.q[0].mean())}


def _act(outputs: Panel, noise: Panel, smoothing: Panel, actions: Panel) -> None:
    std, limit = smoothing[0], smoothing[1]

    def write(n: Value) -> None:
        offset = (std * noise[n]).at_least(0 - limit).at_most(limit)
        actions[n] = (tanh(outputs[n]) + offset).at_least(-1).at_most(1)

    actions.units.loop(write)


def _actor_loss(actions: Panel, dq_daction: Panel, columns: Panel, delta: Panel) -> None:
    def write(n: Value) -> None:
        delta[n] = dq_daction[n] * (actions[n] * actions[n] - 1) * columns[SHARE]

    actions.units.loop(write)


class _TD3Loss(DQNLearner, TorchLearner):
    """DQN's Learner makes and moves the target nets, as it does for RLlib's SAC."""

    task: Task

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: Any, fwd_out: Any
    ) -> Any:
        discount = config.gamma ** batch["n_step"] * ~batch[Columns.TERMINATEDS]
        errors = fwd_out["q"] - (batch[Columns.REWARDS] + discount * fwd_out["next_q"])
        losses = torch_td_loss(self.task.params.td_loss, errors, batch["weights"])
        self.metrics.log_value(
            (module_id, "td_error"), errors.abs().mean(dim=0), reduce="item_series"
        )
        figures = {"td_loss": losses[0], "q_mean": fwd_out["q"][0].mean()}
        self.metrics.log_dict(figures, key=module_id, window=1)
        return losses.sum() - (fwd_out["q_actor"].mean() if "q_actor" in fwd_out else 0)


class TD3Learner(ActorCriticLearner, _TD3Loss):
    module_class, numpy_step_class, noise_draws = TD3Module, TD3Step, 1

    @classmethod
    def algorithm_config(cls, task: Task) -> Any:
        return DQNConfig().training(tau=task.params.tau, target_network_update_freq=0)

    def learn(self, *arguments: Any) -> np.ndarray:
        self.network.steps += 1
        return super().learn(*arguments)

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        if self.network.actor_is_due:
            super().after_gradient_based_update(timesteps=timesteps)

    def torch_losses(self) -> dict[str, float]:
        return self.logged(td_loss="td_loss", q_mean="q_mean")

    def diagnostics(self) -> dict[str, float]:
        return {"action_std": value_at(self.task.params.exploration_noise, self.round_start)}

    def save_arrays(self) -> dict[str, Any]:
        return super().save_arrays() | {"steps": self.network.steps}

    def load_arrays(self, state: dict[str, Any]) -> None:
        super().load_arrays(state)
        self.network.steps = state["steps"]


class TD3Agent(OffPolicyAgent):
    learner_class = TD3Learner
