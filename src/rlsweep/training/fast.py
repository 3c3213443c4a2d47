"""The fast engine: RLlib's PPO and DQN, moving arrays instead of episode objects."""

from typing import Any

import numpy as np
from ray.rllib.algorithms.dqn import DQN
from ray.rllib.algorithms.ppo import PPO

from rlsweep.envs.seeds import Stream, generator
from rlsweep.fastpath import gae
from rlsweep.fastpath.distributions import epsilon_greedy_noise
from rlsweep.fastpath.dqn import q_sizes
from rlsweep.fastpath.mlp import Mlp
from rlsweep.fastpath.normalisers import RewardScaler, normalised
from rlsweep.fastpath.ppo import Experience, minibatches
from rlsweep.fastpath.replay import ReplayBuffer
from rlsweep.fastpath.rollout import Rollout, join
from rlsweep.fastpath.sampler import OpenEpisode, Sampler
from rlsweep.spec.params import DQNParams
from rlsweep.training.rounds import Rounds
from rlsweep.training.runner import Runner
from rlsweep.values import value_at


class ArrayRunner(Runner):
    def _start(self, saved: list[OpenEpisode] | None) -> list[int]:
        params, resolved = self.job.settings.params, self.job.resolved
        inputs, outputs = resolved.observations.size, resolved.actions.outputs
        dqn = isinstance(params, DQNParams)
        sizes = q_sizes(inputs, outputs, params) if dqn else [inputs, *params.hiddens, outputs]  # type: ignore[arg-type]
        self._sampler = Sampler(self.slots, Mlp(sizes, params.activation))
        return self._sampler.start(saved)

    def collect(self, weights: np.ndarray, statistics: Any, noise: np.ndarray) -> Rollout:
        return self._sampler.sample(weights, statistics, noise)

    def open_episodes(self) -> list[OpenEpisode]:
        return self._sampler.open_episodes()


class _Fast(Rounds):
    SAVED = (*Rounds.SAVED, "action_rng")

    def __init__(self, config: Any, runners: Any = None) -> None:
        super().__init__(config, runners)
        self.action_rng = generator(self.job.seed, Stream.ACTIONS)
        self._shape = self.job.batch.steps_per_env, self.job.batch.num_envs

    def _deal(self, weights: np.ndarray, noise: np.ndarray) -> list[tuple[Any, ...]]:
        statistics = self.normaliser and (self.normaliser.mean, self.normaliser.scale)
        return [(weights, statistics, noise[:, share.start : share.stop]) for share in self.shares]

    def _learn(self, samples: list[Rollout]) -> None:
        rollout, round_start = join(samples), self.env_steps
        for ending in rollout.endings:
            ending.row["env_steps"] = round_start + ending.t * self._shape[1] + ending.env_index + 1
            self.episodes.append(ending.row)
        self.env_steps += rollout.rewards.size
        self._update(rollout, round_start)
        if self.normaliser:
            self.normaliser.add(rollout.observations[:-1].reshape(rollout.rewards.size, -1))

    def _seen(self, observations: np.ndarray) -> np.ndarray:
        if self.normaliser is None:
            return observations
        return normalised(observations, self.normaliser.mean, self.normaliser.scale)

    def _update(self, rollout: Rollout, round_start: int) -> None:
        raise NotImplementedError


class FastPPO(_Fast, PPO):
    SAVED = (*_Fast.SAVED, "reward_scaler", "_losses")

    def __init__(self, config: Any, runners: Any = None) -> None:
        super().__init__(config, runners)
        self.reward_scaler = RewardScaler(self.job.batch.num_envs, self.params.gamma)
        self._losses: dict[str, float] = {}

    def _orders(self) -> list[tuple[Any, ...]]:
        tuned = self.learner.tuned
        return self._deal(
            tuned.policy.weights, tuned.distribution.noise(self.action_rng, self._shape)
        )

    def _update(self, rollout: Rollout, round_start: int) -> None:
        batch = self.job.batch
        count = int(batch.gradient_steps_per_round)
        parts = minibatches(self._experience(rollout), batch.minibatch_size, count, self.rng)
        self._losses = self.learner.learn(parts, round_start)
        self.gradient_steps += count

    def _experience(self, rollout: Rollout) -> Experience:
        tuned, params, rows = self.learner.tuned, self.params, rollout.rewards.size
        terminated, done = rollout.flags()
        observations = self._seen(rollout.observations).reshape(rows + self._shape[1], -1)
        values = tuned.value(observations).reshape(-1, self._shape[1])
        next_values = values[1:].copy()
        if cut := [ending for ending in rollout.endings if not ending.terminated]:
            last = self._seen(np.array([ending.observation for ending in cut]))
            next_values[[e.t for e in cut], [e.env_index for e in cut]] = tuned.value(last)[:, 0]
        rewards = rollout.rewards
        if params.normalize_rewards:
            scaler, envs = (
                self.reward_scaler,
                enumerate(zip(rewards.T.tolist(), done.T.tolist(), strict=True)),
            )
            scaler.add(np.array([scaler.running_returns(index, *steps) for index, steps in envs]))
            rewards = scaler.scaled(rewards)
        advantages = gae.advantages(
            rewards, values[:-1], next_values, terminated, done, params.gamma, params.gae_lambda
        ).ravel()
        observations, actions = observations[:rows], rollout.actions.reshape(rows, -1)
        logp, _ = tuned.distribution.evaluate(tuned.policy(observations), actions)
        targets = advantages + values[:-1].ravel()
        return Experience(observations, actions, logp, gae.standardised(advantages), targets)

    def losses(self) -> dict[str, float]:
        return self._losses


class FastDQN(_Fast, DQN):
    def __init__(self, config: Any, runners: Any = None) -> None:
        super().__init__(config, runners)
        params, resolved = self.params, self.job.resolved
        self._choices = np.arange(resolved.actions.outputs, dtype=float)
        self._has_learned = False
        self.replay = ReplayBuffer(
            params.buffer_size,
            self.job.batch.num_envs,
            resolved.observations.size,
            params.gamma,
            params.n_step,
            params.prioritized,
        )

    def _orders(self) -> list[tuple[Any, ...]]:
        epsilon = value_at(self.params.epsilon, self.env_steps)
        noise = epsilon_greedy_noise(self.action_rng, self._shape, self._choices, epsilon)
        return self._deal(self.learner.tuned.online.weights, noise)

    def _update(self, rollout: Rollout, round_start: int) -> None:
        self.replay.add(rollout)
        due = self.job.batch.updates_due(self.env_steps, self.params.learning_starts)
        while self.gradient_steps < due:
            rows, batch = self.replay.sample(self.rng, self.job.batch.minibatch_size)
            if self.normaliser:
                batch = batch._replace(
                    observations=self._seen(batch.observations),
                    next_observations=self._seen(batch.next_observations),
                )
            self.replay.reprioritise(rows, self.learner.learn(batch, round_start, self.env_steps))
            self.gradient_steps += 1
            self._has_learned = True

    def losses(self) -> dict[str, float]:
        return self.learner.last_losses() if self._has_learned else {}

    def _episode_lost(self, env_index: int) -> None:
        super()._episode_lost(env_index)
        self.replay.cut(env_index)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        extras = {"replay": self.replay.get_state(), "target_copy": self.learner.last_target_copy}
        return super().get_state() | extras

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.replay.set_state(state["replay"])
        self.learner.last_target_copy = state["target_copy"]
