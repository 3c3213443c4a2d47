"""One round's samples, as arrays shaped [time, env]."""

from typing import Any, NamedTuple

import numpy as np


class Ending(NamedTuple):
    """An episode that ended at step ``t`` of the round, and the observation that it ended on."""

    t: int
    env_index: int
    terminated: bool
    observation: np.ndarray
    record: dict[str, Any] | None
    """None where only a stretch of one agent's steps ends, and there is no episode to record."""
    state: np.ndarray | None = None
    """The policy's, on meeting that observation."""


class Rollout(NamedTuple):
    """``observations`` has one more step than the rest. After an ending it holds the reset."""

    endings: list[Ending]
    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    log_probs: np.ndarray | None = None
    states: np.ndarray | None = None
    """The policy's, on meeting each observation."""

    def flags(self) -> tuple[np.ndarray, np.ndarray]:
        """Which steps terminated an episode, and which ended one in either way."""
        terminated, done = np.zeros((2, *self.rewards.shape), bool)
        for ending in self.endings:
            done[ending.t, ending.env_index] = True
            terminated[ending.t, ending.env_index] = ending.terminated
        return terminated, done

    def dones_by_env(self) -> list[list[bool]]:
        """Which steps ended an episode, ``[env][time]``."""
        steps, envs = self.rewards.shape
        dones = [[False] * steps for _ in range(envs)]
        for ending in self.endings:
            dones[ending.env_index][ending.t] = True
        return dones

    def cut(self, env_index: int) -> None:
        """End an env's open episode as a truncation, because its next step will not follow on."""
        t = len(self.rewards) - 1
        if (t, env_index) not in [ending[:2] for ending in self.endings]:
            state = None if self.states is None else self.states[-1, env_index]
            last = self.observations[-1, env_index].copy()
            self.endings.append(Ending(t, env_index, False, last, None, state))


def join(parts: list[Rollout]) -> Rollout:
    """The workers' shares, in env order, as one process would have sampled them."""
    if len(parts) == 1:
        return parts[0]
    endings = sorted((e for part in parts for e in part.endings), key=lambda e: e[:2])
    _, *columns = zip(*parts, strict=True)
    arrays: list[Any] = [None if c[0] is None else np.concatenate(c, axis=1) for c in columns]
    return Rollout(endings, *arrays)
