"""PPO's round: advantages from a rollout, and then shuffled minibatches."""

from collections.abc import Callable
from functools import partial

import numpy as np

from rlsweep.algorithms.agent import Agent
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

    def new_reward_scaler(self) -> RewardScaler:
        return RewardScaler(self.task.batch.num_envs, self.params.gamma, self.params.clip_rewards)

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
        # The limit is on this round's move. Counting the last one's too would end it at once.
        moved = np.zeros_like(batch.log_probs)
        if target_kl and self.lags:
            moved = self._log_probs(rollout) - batch.log_probs
        # As in RLlib, a minibatch may straddle two passes, so that all are full.
        for rows in order.reshape(count, size):
            part = PPOBatch(*(column.take(rows, axis=0) for column in batch))
            memory = {} if rollout.states is None else stretches.memory(rows)
            self.learner.learn(part, self.inputs(part.observations), **memory)
            self.stepped()
            if target_kl and self.learner.approx_kl(moved[rows]) > _KL_SLACK * target_kl:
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
        if self.reward_scaler:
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

    def _log_probs(self, rollout: Rollout) -> np.ndarray:
        """Of the actions taken, under the policy as it is now."""
        policy, states = self.policy(self.learner.round_start), rollout.states
        outputs = [
            policy.act(rows, None, None if states is None else states[t]).outputs
            for t, rows in enumerate(rollout.observations[:-1])
        ]
        return np.ravel(policy.log_probs(outputs, rollout.actions))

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
