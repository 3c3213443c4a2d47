"""PPO's round: advantages from a rollout, and then shuffled minibatches."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rlsweep.algorithms.agent import Agent
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.ppo import gae
from rlsweep.algorithms.ppo.learner import PPOLearner
from rlsweep.algorithms.ppo.numpy_update import PPOBatch
from rlsweep.algorithms.ppo.stretches import Stretches
from rlsweep.sampling.normalizers import RewardScaler
from rlsweep.sampling.rollout import Rollout

# The margin over `target_kl` that Spinning Up and Stable-Baselines3 allow.
_KL_SLACK = 1.5


class PPOAgent(Agent):
    learner_class = PPOLearner

    def __init__(self, task: Task, learner: Any = None) -> None:
        super().__init__(task, learner)
        self.reward_scaler = RewardScaler(task.batch.num_envs, self.params.gamma)
        self.parts["reward_scaler"] = self.reward_scaler

    def update(self, rollout: Rollout) -> None:
        batch, target_kl = self.batch_from(rollout), self.params.target_kl
        size, count = self.task.batch.minibatch_size, int(self.task.batch.gradient_steps_per_round)
        if rollout.states is None:
            order = shuffled(len(batch.actions), size * count, self.rng.permutation)
        else:
            stretches = Stretches(rollout)
            order = shuffled(
                len(batch.actions), size * count, partial(stretches.permutation, self.rng)
            )
        # As in RLlib, a minibatch may straddle two passes, so that all are full.
        for rows in order.reshape(count, size):
            part = PPOBatch(*(column.take(rows, axis=0) for column in batch))
            memory = {} if rollout.states is None else stretches.memory(rows)
            self.learner.learn(part, self.inputs(part.observations), **memory)
            self.stepped()
            if target_kl and self.learner.approx_kl() > _KL_SLACK * target_kl:
                break

    def batch_from(self, rollout: Rollout) -> PPOBatch:
        params, rewards, (steps, envs) = self.params, rollout.rewards, rollout.rewards.shape
        terminated, done = rollout.flags()
        rows = rollout.observations.reshape((steps + 1) * envs, -1)
        values = self._values(rows, rollout.states).reshape(-1, envs)
        next_values = values[1:].copy()
        if cut := [ending for ending in rollout.endings if not ending.terminated]:
            states = None if rollout.states is None else np.array([e.state for e in cut])
            last = self._values(np.array([ending.observation for ending in cut]), states)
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

    def _values(self, rows: np.ndarray, states: np.ndarray | None) -> np.ndarray:
        values = []
        for chunk in self.task.observations.chunks(len(rows)):
            memory = {}
            if states is not None:  # Each row is one step on from the state that it met.
                own = states.reshape(len(rows), -1)[chunk]
                memory = {"states": own, "starts": np.ones(len(own), bool)}
            values.append(self.learner.values(self.inputs(rows[chunk]), **memory))
        return np.concatenate(values)


def shuffled(rows: int, wanted: int, permutation: Callable[[int], np.ndarray]) -> np.ndarray:
    """``wanted`` row numbers, from as many shuffled passes as that takes."""
    return np.concatenate([permutation(rows) for _ in range(-(-wanted // rows))])[:wanted]
