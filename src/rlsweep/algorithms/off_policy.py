"""What the algorithms that learn from a replay buffer share: Agent, Learner and TD loss."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.utils.numpy import convert_to_numpy
from torch.nn.functional import huber_loss

from rlsweep.algorithms.agent import Agent, Inputs
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.learner import ArrayLearner
from rlsweep.sampling.hindsight import Hindsight
from rlsweep.sampling.replay import ReplayBuffer, Transitions
from rlsweep.sampling.rollout import Rollout

# The network inputs in one draw from the replay buffer, few enough to stay in the CPU's cache.
_DRAW_INPUTS = 2**16


class ReplayLearner(ArrayLearner):
    metrics: Any
    last_update_ts_by_mid: dict[str, int]

    def learn(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, rng: np.random.Generator
    ) -> np.ndarray:
        """One gradient step, and any move of the target nets. Returns the TD errors."""
        raise NotImplementedError

    def torch_step(
        self, batch: Transitions, obs: Inputs, next_obs: Inputs, **columns: np.ndarray
    ) -> np.ndarray:
        ones = np.ones_like(batch.rewards)
        self.update_from(
            {
                Columns.OBS: obs,
                Columns.NEXT_OBS: next_obs,
                Columns.ACTIONS: batch.actions,
                Columns.REWARDS: batch.rewards,
                Columns.TERMINATEDS: batch.alive == 0,
                "n_step": (ones * batch.steps).astype(np.float32),
                "weights": ones if batch.weights is None else batch.weights,
                **columns,
            }
        )
        return self.td_errors

    def compute_loss_for_module(self, **arguments: Any) -> Any:
        loss = super().compute_loss_for_module(**arguments)  # type: ignore[misc]
        logged = self.metrics.peek((DEFAULT_MODULE_ID, "td_error"), compile=False)[-1]
        self.td_errors = np.asarray(convert_to_numpy(logged))
        return loss

    def save_arrays(self) -> dict[str, Any]:
        return super().save_arrays() | {
            "target_copy": self.last_update_ts_by_mid[DEFAULT_MODULE_ID]
        }

    def load_arrays(self, state: dict[str, Any]) -> None:
        super().load_arrays(state)
        self.last_update_ts_by_mid[DEFAULT_MODULE_ID] = state["target_copy"]


class OffPolicyAgent(Agent):
    """Keeps every step in a replay buffer, and takes ``updates_per_step`` gradient steps."""

    learner: ReplayLearner

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        params = self.params
        self.hindsight: Hindsight | None = None
        if params.hindsight:
            assert task.env is not None
            self.hindsight = self.parts["hindsight"] = Hindsight(task.env, task.seed)
        self.replay = self.parts["replay"] = ReplayBuffer(
            params.buffer_size,
            task.batch.num_envs,
            task.observations,
            task.actions,
            params.gamma,
            params.n_step,
            params.prioritized_beta if params.prioritized else None,
            self.hindsight,
        )

    def learn(self, rollout: Rollout, round_start: int) -> None:
        super().learn(rollout, round_start)
        if self.hindsight and self.normalizer:
            # Achieved goals stand in for desired ones, which may vary far less, or not at all.
            rows = rollout.observations[:-1].reshape(rollout.rewards.size, -1).copy()
            self.hindsight.codec.desired(rows)[:] = self.hindsight.codec.achieved(rows)
            for chunk in self.task.observations.chunks(len(rows)):
                self.normalizer.add(self.task.observations.vector(rows[chunk]))

    def update(self, rollout: Rollout) -> None:
        self.replay.add(rollout, self.off_policy_steps(rollout))
        if self.hindsight and (scaler := self.reward_scaler):  # Real rewards may all be 0.
            scaler.largest = max(scaler.largest, self.hindsight.largest_reward)
        batch, learner = self.task.batch, self.learner
        due = batch.updates_due(learner.env_steps, self.params.learning_starts)
        size = batch.minibatch_size
        # A draw's cost is mostly fixed, so one serves many steps unless each step moves priorities.
        most = (
            1 if self.params.prioritized else _DRAW_INPUTS // (size * self.task.observations.size)
        )
        while self.gradient_steps < due:
            count = size * max(1, min(most, due - self.gradient_steps))
            rows, drawn = self.replay.sample(self.rng, count)
            if self.reward_scaler:  # Only now, so that old and new steps have one scale.
                self.reward_divisor = self.reward_scaler.divisor
                np.divide(drawn.rewards, self.reward_divisor, out=drawn.rewards)
            inputs = self.inputs(drawn.observations), self.inputs(drawn.next_observations)
            for start in range(0, count, size):
                part = slice(start, start + size)
                obs, next_obs = (tuple(array[part] for array in side) for side in inputs)
                errors = learner.learn(drawn.take(part), obs, next_obs, self.rng)
                self.replay.reprioritize(rows[part], errors)
                self.stepped()

    def off_policy_steps(self, rollout: Rollout) -> np.ndarray | None:
        """The steps that no earlier step's n-step return may include, if there are such."""
        return None

    def episode_lost(self, env_index: int) -> None:
        self.replay.cut(env_index)

    def set_lesson(self, attributes: Mapping[str, Any]) -> None:
        if self.hindsight:
            self.hindsight.set_lesson(attributes)

    def close(self) -> None:
        if self.hindsight:
            self.hindsight.close()


def torch_td_loss(kind: str, errors: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """``params.td_loss``, averaged over the last axis.

    The squared error is least at the mean of the targets. Huber's is least nearer their median.
    """
    zeros = torch.zeros_like(errors)
    losses = errors**2 if kind == "mse" else huber_loss(errors, zeros, reduction="none")
    return (weights * losses).mean(dim=-1)


def td_loss(kind: str, errors: np.ndarray, weights: np.ndarray | None) -> float:
    size = np.abs(errors)
    losses = size**2 if kind == "mse" else np.where(size < 1, 0.5 * size**2, size - 0.5)
    return float(np.mean(losses if weights is None else weights * losses))
