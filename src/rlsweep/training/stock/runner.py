"""The stock engine's env runner: RLlib's own sampling loop over envs that rlsweep seeds."""

from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import ray
from gymnasium.wrappers.vector import DictInfoToList
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Saved
from rlsweep.errors import RlsweepError
from rlsweep.training.worker import Assignment, Worker


class StepLog(NamedTuple):
    """One env's steps in a round, and the episodes that ended, each with its step's number."""

    rewards: list[float]
    dones: list[bool]
    endings: list[tuple[int, dict[str, Any]]]


class FlatEnv(gym.Env):
    """Gives one float vector. It ignores RLlib's seeds, which collide across envs and trials."""

    def __init__(self, seeded: SeededEnv, config: Any) -> None:
        self.observation_space, self.action_space = config.observation_space, config.action_space
        self.seeded, self.log = seeded, StepLog([], [], [])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        return self._flat(self.seeded.reset(self.seeded.episode_index + 1)), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        row, reward, terminated, truncated = self.seeded.step(action)
        self.log.rewards.append(reward)
        self.log.dones.append(terminated or truncated)
        if terminated or truncated:
            self.log.endings.append((len(self.log.dones), self.seeded.record(terminated)))
        return self._flat(row), reward, terminated, truncated and not terminated, {}

    def _flat(self, row: np.ndarray) -> np.ndarray:
        self.seeded.require_finite(row)
        codec = self.seeded.resolved.observations
        parts = [codec.vector(row[None])[0]]
        for part, pixels in zip(codec.cameras, codec.pixels(row[None]), strict=True):
            parts.append((pixels.ravel() - np.float32(part.low)) * np.float32(part.scale))
        return np.concatenate(parts)


class StockRunner(Worker, SingleAgentEnvRunner):
    def make_env(self) -> None:
        """RLlib calls this before there are any envs, and ``start`` calls it again."""
        if self.envs:
            makers: list[Any] = [partial(FlatEnv, env, self.config) for env in self.envs]
            vector = gym.vector.SyncVectorEnv(makers)
            self._flat_envs: list[Any] = vector.envs
            self.env, self.num_envs = DictInfoToList(vector), len(self.envs)

    def collect(
        self, weights: dict[str, np.ndarray], epsilon: float, steps_per_env: int
    ) -> tuple[list[SingleAgentEpisode], list[StepLog]]:
        self.module.set_state(weights)
        self.module.epsilon = epsilon
        try:
            chunks = self.sample(num_timesteps=steps_per_env * self.num_envs)
        except RuntimeError as error:
            # RLlib raises this from whatever an env's step raised.
            raise error.__cause__ if isinstance(error.__cause__, RlsweepError) else error from None
        self.get_metrics()  # RLlib holds on to every episode until its metrics are read.
        logs = [env.log for env in self._flat_envs]
        for env in self._flat_envs:
            env.log = StepLog([], [], [])
        return chunks, logs

    def save_episodes(self) -> list[Saved]:
        """Only their numbers: the stock engine drops open episodes on a resume."""
        return [{"episode_index": env.episode_index} for env in self.envs]

    def handle(self) -> Any:
        return ray.get_runtime_context().current_actor

    def assert_healthy(self) -> None:
        """RLlib's would fail a runner that has no envs yet."""

    def get_spaces(self) -> dict[str, Any]:
        spaces = self.config.observation_space, self.config.action_space
        return dict.fromkeys((INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID), spaces)

    def stop(self) -> None:
        self.close_envs()

    def _start_episodes(self, assignment: Assignment) -> list[int]:
        self.make_env()
        if assignment.saved is None:
            return []
        for env, episode in zip(self.envs, assignment.saved, strict=True):
            env.episode_index = episode["episode_index"]
        return list(assignment.share)
