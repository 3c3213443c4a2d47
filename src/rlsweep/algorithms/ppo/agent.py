"""PPO's round: advantages from a rollout, and then shuffled minibatches."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np

from rlsweep.algorithms.agent import Agent, Learner
from rlsweep.algorithms.base import Task
from rlsweep.algorithms.ppo.learner import PPOBatch, PPOLearner
from rlsweep.algorithms.ppo.magnet import Magnet
from rlsweep.networks.policy import Policy
from rlsweep.sampling.normalizers import RewardScaler
from rlsweep.sampling.rollout import Rollout
from rlsweep.values import levels, value_at

# The margin over `target_kl` that Spinning Up and Stable-Baselines3 allow.
_KL_SLACK = 1.5


class PPOAgent(Agent):
    learner_class = PPOLearner
    learner: PPOLearner

    def __init__(self, task: Task, learner: Learner | None = None) -> None:
        super().__init__(task, learner)
        self._magnet: Magnet | None = None
        if any(levels(self.params.magnet)):
            self._magnet = self.parts["magnet"] = Magnet(self.learner.network.parameters())

    def new_reward_scaler(self) -> RewardScaler:
        return RewardScaler(self.task.batch.num_envs, self.params.gamma, self.params.clip_rewards)

    def noise(self, policy: Policy) -> np.ndarray:
        """An env keeps its last step's draw with probability ``noise_correlation``.

        That suits choices and Box components alike, and leaves each draw's distribution as it is.
        """
        noise = super().noise(policy)
        if correlation := self.params.noise_correlation:
            kept = self.action_rng.random(noise.shape[:2]) < correlation
            for t in range(1, len(noise)):
                noise[t, kept[t]] = noise[t - 1, kept[t]]
        return noise

    def update(self, rollout: Rollout) -> None:
        batch, target_kl = self.batch_from(rollout), self.params.target_kl
        totals = self.task.batch
        # One of several roles has only its share of the round's steps.
        share = Fraction(len(batch.actions), totals.steps_per_round)
        size, count = totals.minibatch_size, math.ceil(totals.gradient_steps_per_round * share)
        if rollout.states is None:
            order = shuffled(len(batch.actions), size * count, self.rng.permutation)
        else:
            trajectories = Trajectories(rollout)
            order = shuffled(
                len(batch.actions), size * count, partial(trajectories.permutation, self.rng)
            )
        # The limit is on this round's move. Counting the last one's too would end it at once.
        moved = np.zeros_like(batch.log_probs)
        if target_kl and self.lags:
            moved = self._log_probs(rollout) - batch.log_probs
        # As in RLlib, a minibatch may straddle two passes, so that all are full.
        for rows in order.reshape(count, size):
            part = PPOBatch(*(column.take(rows, axis=0) for column in batch))
            memory = {} if rollout.states is None else trajectories.memory(rows)
            self.learner.learn(part, self.inputs(part.observations), **memory)
            self.stepped()
            if target_kl and self.learner.approx_kl(moved[rows]) > _KL_SLACK * target_kl:
                break
        if self._magnet:
            self._magnet.pull(value_at(self.params.magnet, self.learner.round_start))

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
        advantages = gae(
            rewards, values[:-1], next_values, terminated, done, params.gamma, params.gae_lambda
        ).ravel()
        assert rollout.log_probs is not None
        return PPOBatch(
            rows[:-envs],
            rollout.actions.reshape(steps * envs, -1),
            rollout.log_probs.ravel(),
            standardized(advantages),
            advantages + values[:-1].ravel(),
        )

    def _log_probs(self, rollout: Rollout) -> np.ndarray:
        """Of the actions taken, under the policy as it is now."""
        policy, states = self.policy(self.learner.round_start), rollout.states
        outputs = [
            policy.act(rows, None, None if states is None else states[t]).outputs
            for t, rows in enumerate(rollout.observations[:-1])
        ]
        log_probs = policy.log_probs(outputs, rollout.actions)
        assert log_probs is not None
        return log_probs.ravel()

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


def gae(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    done: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """A_t = d_t + gamma lambda A_{t+1}, with d_t = r_t + gamma V(s_{t+1}) - V(s_t).

    Generalised advantage estimation (Schulman et al. 2016). Every array is ``[time, env]``.
    ``next_values`` are those of the observation that each step led to, before any reset. A
    termination drops that value and a truncation keeps it; both end the sum.
    """
    result = (rewards + gamma * np.where(terminated, 0, next_values) - values).astype(np.float32)
    carry = np.where(done, 0, gamma * gae_lambda).astype(np.float32)
    for t in range(len(result) - 2, -1, -1):
        result[t] += carry[t] * result[t + 1]
    return result


def standardized(values: np.ndarray) -> np.ndarray:
    """Over the whole round, with RLlib's floor on the spread."""
    return (values - values.mean()) / max(1e-4, float(values.std()))


class Trajectories:
    """A round, cut where episodes end, so that a minibatch keeps an episode's steps in order.

    Its rows are numbered ``t * envs + env``.
    """

    def __init__(self, rollout: Rollout) -> None:
        assert rollout.states is not None
        steps, self._envs = rollout.rewards.shape
        begins = np.vstack([np.ones(self._envs, bool), rollout.flags()[1][:-1]])
        self._begins, self._states = (
            begins.ravel(),
            rollout.states.reshape(-1, rollout.states.shape[2]),
        )
        by_env = np.arange(steps * self._envs).reshape(steps, -1).T.ravel()
        self._trajectories = np.split(by_env, np.flatnonzero(begins.T)[1:])

    def permutation(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        return np.concatenate(
            [self._trajectories[n] for n in rng.permutation(len(self._trajectories))]
        )

    def memory(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """A trajectory that a minibatch cuts goes on from the state that the rollout kept there."""
        starts = self._begins[rows]
        starts[0] = True
        return {"states": self._states[rows], "starts": starts}
