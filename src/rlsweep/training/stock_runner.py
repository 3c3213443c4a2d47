"""The stock engine's env runner: RLlib's own sampling loop over envs that rlsweep seeds."""

from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.fastpath.sampler import episode_row, require_finite
from rlsweep.training.runner import Runner


class Trace(NamedTuple):
    """One env's steps in a round, and the episodes that ended, each with its step's number."""

    rewards: list[float]
    dones: list[bool]
    endings: list[tuple[int, dict[str, Any]]]


class SlotEnv(gym.Env):
    """Ignores RLlib's seeds, which collide across workers, envs and trials."""

    def __init__(
        self, slot: SeededEnv, observation_space: gym.Space, action_space: gym.Space
    ) -> None:
        self.slot, self.observation_space, self.action_space = slot, observation_space, action_space
        self.trace = Trace([], [], [])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        observation = self.slot.reset(self.slot.episode_index + 1)
        require_finite(observation, self.slot)
        return observation, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        observation, reward, terminated, truncated = self.slot.step(action)
        require_finite(observation, self.slot)
        self.trace.rewards.append(reward)
        self.trace.dones.append(terminated or truncated)
        if terminated or truncated:
            self.trace.endings.append((len(self.trace.dones), episode_row(self.slot, terminated)))
        return observation, reward, terminated, truncated and not terminated, {}


class StockRunner(Runner):
    def make_env(self) -> None:
        if self.slots:
            spaces = self.config.observation_space, self.config.action_space
            vector = gym.vector.SyncVectorEnv(
                [partial(SlotEnv, slot, *spaces) for slot in self.slots]
            )
            self._envs: list[Any] = vector.envs
            self.env, self.num_envs = DictInfoToList(vector), len(self.slots)

    def _start(self, saved: list[int] | None) -> list[int]:
        if saved is None:
            return []
        for slot, episode_index in zip(self.slots, saved, strict=True):
            slot.episode_index = episode_index
        return [slot.env_index for slot in self.slots]

    def collect(
        self, weights: dict[str, np.ndarray], epsilon: float
    ) -> tuple[list[SingleAgentEpisode], list[Trace]]:
        self.module.set_state(weights)
        self.module.epsilon = epsilon
        chunks = self.sample(num_timesteps=self.job.batch.steps_per_env * self.num_envs)
        self.get_metrics()  # RLlib holds on to every episode until its metrics are read.
        traces = [env.trace for env in self._envs]
        for env in self._envs:
            env.trace = Trace([], [], [])
        return chunks, traces

    def open_episodes(self) -> list[int]:
        """Only their numbers: the stock engine drops open episodes on a resume."""
        return [slot.episode_index for slot in self.slots]
