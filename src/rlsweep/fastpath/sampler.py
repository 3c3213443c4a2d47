"""Stepping a share of the envs into arrays."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.errors import TrialError
from rlsweep.fastpath.mlp import Mlp
from rlsweep.fastpath.normalisers import normalised
from rlsweep.fastpath.rollout import Ending, Rollout

# An open episode's actions are kept so that it can be replayed. Past this many they are let go.
MAX_REPLAY_STEPS = 100_000


class OpenEpisode(NamedTuple):
    """Enough to rebuild an env's state from its seed, and to tell whether that worked."""

    episode_index: int
    actions: list[Any] | None
    observation: np.ndarray
    episode_return: float


def episode_row(slot: SeededEnv, terminated: bool) -> dict[str, Any]:
    return {
        "env_index": slot.env_index,
        "episode_return": slot.episode_return,
        "episode_length": slot.episode_length,
        "terminated": terminated,
        **slot.recorded(),
    }


def require_finite(observation: np.ndarray, slot: SeededEnv) -> None:
    if not (finite := np.isfinite(observation)).all():
        index = int(finite.argmin())
        name = slot.resolved.observations.describe(index)
        raise TrialError(f"the env gave {observation[index]} in {name} ({slot.position()}).")


class Sampler:
    def __init__(self, slots: Sequence[SeededEnv], network: Mlp) -> None:
        self._slots, self._network = slots, network
        self._codec = slots[0].resolved.actions
        self._edges = list(pairwise(accumulate(self._codec.sizes, initial=0)))
        self._current = np.zeros((len(slots), slots[0].resolved.observations.size), np.float32)
        self._taken: list[list[Any]] = [[] for _ in slots]

    def start(self, episodes: Sequence[OpenEpisode] | None) -> list[int]:
        """Begin afresh, or replay ``episodes``. Returns the envs that had to start a new one."""
        lost = []
        for index, slot in enumerate(self._slots):
            row = self._current[index]
            if episodes is None:
                slot.reset(0, row)
            elif self._replay(slot, episodes[index], row):
                self._taken[index] = list(episodes[index].actions or [])
            else:
                slot.reset(episodes[index].episode_index + 1, row)
                lost.append(slot.env_index)
            require_finite(row, slot)
        return lost

    def open_episodes(self) -> list[OpenEpisode]:
        return [
            OpenEpisode(
                slot.episode_index,
                list(taken) if len(taken) == slot.episode_length else None,
                row.copy(),
                slot.episode_return,
            )
            for slot, taken, row in zip(self._slots, self._taken, self._current, strict=True)
        ]

    def sample(
        self,
        weights: np.ndarray,
        statistics: tuple[np.ndarray, np.ndarray] | None,
        noise: np.ndarray,
    ) -> Rollout:
        """Take one step in every env for each row of ``noise``, which is [time, env, outputs]."""
        self._network.weights[:] = weights
        steps, _, outputs = noise.shape
        observations = np.empty((steps + 1, *self._current.shape), np.float32)
        observations[0] = self._current
        actions, rewards, endings = [], [], []
        envs = list(zip(self._slots, self._taken, strict=True))
        for t in range(steps):
            seen = (
                observations[t] if statistics is None else normalised(observations[t], *statistics)
            )
            chosen = self._choose(self._network.row_by_row(seen)[:, :outputs] + noise[t])
            actions.append(chosen)
            after = observations[t + 1]
            each = chosen.tolist() if chosen.ndim == 1 else chosen
            for (slot, taken), action, row in zip(envs, each, after, strict=False):
                _, reward, terminated, truncated = slot.step(action, row)
                rewards.append(reward)
                if terminated or truncated:
                    require_finite(row, slot)
                    ended = episode_row(slot, terminated)
                    endings.append(Ending(t, slot.env_index, terminated, row.copy(), ended))
                    slot.reset(slot.episode_index + 1, row)
                    taken.clear()
                elif slot.episode_length <= MAX_REPLAY_STEPS:
                    taken.append(action)
            # One product shows whether anything is amiss, before a NaN can reach an action.
            if not math.isfinite(np.vdot(after, after)):
                for slot, row in zip(self._slots, after, strict=True):
                    require_finite(row, slot)
        self._current = observations[-1]
        return Rollout(
            observations, np.array(actions), np.array(rewards).reshape(steps, -1), endings
        )

    def _choose(self, scores: np.ndarray) -> np.ndarray:
        if self._codec.kind == "discrete":
            return scores.argmax(axis=1)
        if self._codec.kind == "box":
            return scores
        return np.stack([scores[:, a:b].argmax(axis=1) for a, b in self._edges], axis=1)

    @staticmethod
    def _replay(slot: SeededEnv, episode: OpenEpisode, row: np.ndarray) -> bool:
        if episode.actions is None:
            return False
        slot.reset(episode.episode_index, row)
        for action in episode.actions:
            if any(slot.step(action, row)[2:]):
                return False
        same_return = slot.episode_return == episode.episode_return
        return same_return and np.array_equal(row, episode.observation)
