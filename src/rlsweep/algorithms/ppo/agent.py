"""PPO's round: advantages from a rollout, and then shuffled minibatches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.ppo import gae
from rlsweep.algorithms.ppo.learner import PPOLearner
from rlsweep.algorithms.ppo.numpy_update import PPOBatch
from rlsweep.sampling.normalizers import RewardScaler
from rlsweep.sampling.rollout import Rollout


class PPOAgent(Agent):
    learner_class = PPOLearner

    def __init__(self, task: Task, learner: Any = None) -> None:
        super().__init__(task, learner)
        self.reward_scaler = RewardScaler(task.batch.num_envs, self.params.gamma)
        self.parts["reward_scaler"] = self.reward_scaler

    def update(self, rollout: Rollout) -> None:
        batch = self.task.batch
        count = int(batch.gradient_steps_per_round)
        for part in minibatches(self.batch_from(rollout), batch.minibatch_size, count, self.rng):
            self.learner.learn(part, self.inputs(part.observations))
            self.stepped()

    def batch_from(self, rollout: Rollout) -> PPOBatch:
        params, rewards, (steps, envs) = self.params, rollout.rewards, rollout.rewards.shape
        terminated, done = rollout.flags()
        rows = rollout.observations.reshape((steps + 1) * envs, -1)
        values = self._values(rows).reshape(-1, envs)
        next_values = values[1:].copy()
        if cut := [ending for ending in rollout.endings if not ending.terminated]:
            last = self._values(np.array([ending.observation for ending in cut]))
            next_values[[e.t for e in cut], [e.env_index for e in cut]] = last
        if params.normalize_rewards:
            self.reward_scaler.observe(rewards.T.tolist(), done.T.tolist())
            rewards = self.reward_scaler.scaled(rewards)
        advantages = gae.advantages(
            rewards, values[:-1], next_values, terminated, done, params.gamma, params.gae_lambda
        ).ravel()
        assert rollout.log_probs is not None
        return PPOBatch(
            rows[:-envs],
            rollout.actions.reshape(steps * envs, -1),
            rollout.log_probs.ravel(),
            gae.standardized(advantages),
            advantages + values[:-1].ravel(),
        )

    def _values(self, rows: np.ndarray) -> np.ndarray:
        chunks = self.task.observations.chunks(len(rows))
        return np.concatenate([self.learner.values(self.inputs(rows[chunk])) for chunk in chunks])


def minibatches(
    batch: PPOBatch, size: int, count: int, rng: np.random.Generator
) -> Iterator[PPOBatch]:
    """``count`` full minibatches from shuffled passes. As in RLlib, one may straddle two passes."""
    rows = len(batch.actions)
    order = np.concatenate([rng.permutation(rows) for _ in range(-(-size * count // rows))])
    for start in range(0, size * count, size):
        chosen = order[start : start + size]
        yield PPOBatch(*(column.take(chosen, axis=0) for column in batch))
