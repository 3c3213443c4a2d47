"""An agent: an algorithm as the round loop sees it. It gives a policy and learns from rollouts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from rlsweep.algorithms.base import Task
from rlsweep.envs.seeds import Stream, generator
from rlsweep.networks.description import normalize_obs
from rlsweep.networks.policy import NumpyPolicy, Policy
from rlsweep.sampling.normalizers import ObservationNormalizer, RewardScaler
from rlsweep.sampling.rollout import Rollout

if TYPE_CHECKING:
    from rlsweep.algorithms.rehearsal import Rehearsal

Inputs = tuple[np.ndarray, ...]


class Learner(Protocol):
    """Holds the weights and the optimiser. How it takes a minibatch is between it and its Agent."""

    @classmethod
    def from_task(cls, task: Task) -> "Learner": ...

    def policy(
        self, env_steps: int, normalizer: ObservationNormalizer | None, pretrained: bool
    ) -> Policy:
        """With its weights, exploring as it should after ``env_steps``."""

    def begin_round(self, round_start: int, env_steps: int) -> None:
        """Read the schedules for the round that lies between these two step counts."""

    def losses(self) -> dict[str, float]:
        """Those of the last gradient step, and whatever else shows how training goes."""

    def save_arrays(self) -> dict[str, Any]:
        """All that a resume needs."""

    def load_arrays(self, state: dict[str, Any]) -> None: ...

    def training_weights(self) -> dict[str, np.ndarray]:
        """What a policy file holds besides the policy, such as critics."""

    def start_from(self, policy: NumpyPolicy, weights: Mapping[str, np.ndarray]) -> None:
        """Begin with a stored policy, and with any of its ``training_weights``."""


class Agent:
    learner_class: type[Learner]
    learner: Learner
    lags = False
    """Whether each rollout was sampled before the last round's update, as under ``overlap``."""

    def __init__(self, task: Task, learner: Learner | None = None) -> None:
        """The stock engine brings its own ``learner``."""
        self.task, self.params = task, task.params
        self.learner = learner or self.learner_class.from_task(task)
        self.gradient_steps = 0
        self.pretrained = False
        """Whether its first weights were those of a stored policy, or a clone's."""
        self.rehearsal: Rehearsal | None = None
        self.rng = generator(task.seed, Stream.LEARNER)
        self.action_rng = generator(task.seed, Stream.ACTIONS)
        self.parts: dict[str, Any] = {}
        """What else a checkpoint holds. Each has ``get_state`` and ``set_state``."""
        self.normalizer: ObservationNormalizer | None = None
        self.reward_scaler: RewardScaler | None = None
        if self.params.normalize_observations and (size := task.observations.vector_size):
            self.normalizer = ObservationNormalizer(size, self.params.observation_epsilon)
            self.parts["normalizer"] = self.normalizer
        if self.params.normalize_rewards:
            self.reward_scaler = self.parts["reward_scaler"] = self.new_reward_scaler()
        self.reward_divisor = 1.0
        """What the rewards from a replay buffer were divided by, at the last gradient step."""
        self._losses: dict[str, float] = {}
        self._has_new_losses = False

    def new_reward_scaler(self) -> RewardScaler:
        return RewardScaler(self.task.batch.num_envs, self.params.gamma, batch=64)

    def policy(self, env_steps: int) -> Policy:
        return self.learner.policy(env_steps, self.normalizer, self.pretrained)

    def noise(self, policy: Policy) -> np.ndarray:
        """A round's unit noise, ``[time, env, ...]``."""
        batch = self.task.batch
        return policy.noise(self.action_rng, batch.steps_per_env, batch.num_envs)

    def learn(self, rollout: Rollout, round_start: int) -> None:
        self.learner.begin_round(round_start, round_start + rollout.rewards.size)
        if self.reward_scaler:
            self.reward_scaler.observe(rollout.rewards.T.tolist(), rollout.dones_by_env())
        if self.rehearsal:
            self.rehearsal.replay()
        self.update(rollout)
        if self.normalizer:
            rows = rollout.observations[:-1].reshape(rollout.rewards.size, -1)
            for chunk in self.task.observations.chunks(len(rows)):
                self.normalizer.add(self.task.observations.vector(rows[chunk]))
        if self.rehearsal:  # Last, so that it also makes up for the normaliser's move.
            self.rehearsal.clone(rollout)

    def update(self, rollout: Rollout) -> None:
        """Take the round's gradient steps, and count each with ``stepped``."""
        raise NotImplementedError

    def stepped(self, count: int = 1) -> None:
        self.gradient_steps += count
        self._has_new_losses = True

    def inputs(self, rows: np.ndarray) -> Inputs:
        """Encoded observations as the normalised vector, and then each camera's pixels.

        A user's network gets each part as it is.
        """
        codec, found = self.task.observations, self.normalizer
        if self.task.network:
            return codec.leaves(rows)
        vector = codec.vector(rows)
        if found:
            vector = normalize_obs(vector, found.shift, found.scale)
        return (vector, *codec.pixels(rows)) if codec.cameras else (vector,)

    def losses(self) -> dict[str, float]:
        """Losses and health at the last gradient step, worked out only when they are asked for."""
        if self._has_new_losses:
            self._losses, self._has_new_losses = self.learner.losses(), False
            if "q_mean" in self._losses:  # Users compare it with returns.
                self._losses["q_mean"] *= self.reward_divisor
        return self._losses

    def episode_lost(self, env_index: int) -> None:
        """An env's open episode could not go on after a resume."""

    def set_lesson(self, attributes: Mapping[str, Any]) -> None:
        """What a curriculum has set on the envs that sampled the next rollout."""

    def close(self) -> None:
        """Free what it holds besides arrays."""

    def get_state(self) -> dict[str, Any]:
        return {
            "learner": self.learner.save_arrays(),
            "gradient_steps": self.gradient_steps,
            "losses": self.losses(),
            "rng": self.rng.bit_generator.state,
            "action_rng": self.action_rng.bit_generator.state,
            **{name: part.get_state() for name, part in self.parts.items()},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.learner.load_arrays(state["learner"])
        self.gradient_steps, self._losses = state["gradient_steps"], state["losses"]
        self.rng.bit_generator.state = state["rng"]
        self.action_rng.bit_generator.state = state["action_rng"]
        for name, part in self.parts.items():
            part.set_state(state[name])
