"""EnvBatch: a worker's share of the envs, stepped together. Each kind of env is an adapter."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlsweep.envs.adapters.foreign import Remote, remote_of
from rlsweep.envs.adapters.seeded import SeededEnv

# An open episode's actions are kept so that it can be replayed. Past this many they are let go.
MAX_REPLAY_STEPS = 100_000

Saved = dict[str, Any]


class EpisodeEnd(NamedTuple):
    env_index: int
    terminated: bool
    observation: np.ndarray
    """The one that it ended on."""
    record: dict[str, Any]


class EnvBatch(Protocol):
    """Observations are written into ``out``, an encoded row for each env."""

    def reset(self, out: np.ndarray, saved: Sequence[Saved] | None) -> list[int]:
        """Begin afresh, or as ``save`` left it. Returns the envs whose episode could not go on."""

    def step(self, actions: np.ndarray, out: np.ndarray) -> tuple[list[float], list[EpisodeEnd]]:
        """Rewards, and the episodes that ended. Their envs are reset, and ``out`` shows that."""

    def save(self, observations: np.ndarray) -> list[Saved]:
        """Each env's open episode, as arrays and plain values."""


class Copies:
    """Copies of one Gymnasium env. A saved episode is rebuilt by replaying it from its seed."""

    def __init__(self, envs: Sequence[SeededEnv]) -> None:
        self._envs, self._codec = envs, envs[0].resolved.observations
        self._taken: list[list[Any]] = [[] for _ in envs]
        # A wrapper may change an action or repeat it, so a wrapped env has to step by itself.
        bare = (env for env in envs if not env.resolved.factory.wrappers)
        self._remote = [remote for env in bare if (remote := remote_of(env.env))]

    def reset(self, out: np.ndarray, saved: Sequence[Saved] | None) -> list[int]:
        lost = []
        for index, (env, row) in enumerate(zip(self._envs, out, strict=True)):
            if saved is None:
                env.reset(0, row)
            elif _replays(env, saved[index], row):
                self._taken[index] = list(saved[index]["actions"])
            else:
                env.reset(saved[index]["episode_index"] + 1, row)
                lost.append(env.env_index)
            env.require_finite(row)
        return lost

    def step(self, actions: np.ndarray, out: np.ndarray) -> tuple[list[float], list[EpisodeEnd]]:
        rewards, ends = [], []
        each = actions.tolist() if actions.ndim == 1 else actions
        if self._remote:
            decode = self._envs[0].resolved.actions.decode
            Remote.step_together(self._remote, [decode(action) for action in each])
        for env, taken, action, row in zip(self._envs, self._taken, each, out, strict=False):
            _, reward, terminated, truncated = env.step(action, row)
            rewards.append(reward)
            if terminated or truncated:
                env.require_finite(row)
                record = episode_record(env, terminated)
                ends.append(EpisodeEnd(env.env_index, terminated, row.copy(), record))
                env.reset(env.episode_index + 1, row)
                taken.clear()
            elif env.episode_length <= MAX_REPLAY_STEPS:
                taken.append(action)
        # One product shows whether anything is amiss, before a NaN can reach an action.
        floats = self._codec.floats(out)
        if not math.isfinite(np.vdot(floats, floats)):
            for env, row in zip(self._envs, out, strict=True):
                env.require_finite(row)
        return rewards, ends

    def save(self, observations: np.ndarray) -> list[Saved]:
        return [
            {
                "episode_index": env.episode_index,
                "actions": np.array(taken) if len(taken) == env.episode_length else None,
                "observation": row,
                "episode_return": env.episode_return,
            }
            for env, taken, row in zip(self._envs, self._taken, observations, strict=True)
        ]


def episode_record(env: SeededEnv, terminated: bool) -> dict[str, Any]:
    return {
        "env_index": env.env_index,
        "episode_return": env.episode_return,
        "episode_length": env.episode_length,
        "terminated": terminated,
        **env.recorded(),
    }


def _replays(env: SeededEnv, episode: Saved, row: np.ndarray) -> bool:
    if episode["actions"] is None:
        return False
    env.reset(episode["episode_index"], row)
    for action in episode["actions"]:
        if any(env.step(action, row)[2:]):
            return False
    same_return = env.episode_return == episode["episode_return"]
    return same_return and np.array_equal(row, episode["observation"])
