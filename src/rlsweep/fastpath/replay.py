"""A replay buffer of arrays: uniform or prioritised, with n-step returns."""

from typing import Any, NamedTuple

import numpy as np

from rlsweep.fastpath.priorities import Priorities
from rlsweep.fastpath.rollout import Rollout

_ARRAYS = ("_observations", "_next_observations", "_actions", "_rewards", "_alive", "_goes_on")


class Transitions(NamedTuple):
    """``rewards`` is summed over ``steps`` steps, and ``alive`` is 0 after a termination."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    alive: np.ndarray
    steps: np.ndarray | int
    weights: np.ndarray | None


class ReplayBuffer:
    """A ring in which an env's next step lies ``num_envs`` rows further on."""

    def __init__(
        self, capacity: int, num_envs: int, size: int, gamma: float, n_step: int, prioritized: bool
    ) -> None:
        self._capacity = capacity = -(-capacity // num_envs) * num_envs
        self._num_envs, self._gamma, self._n_step = num_envs, gamma, n_step
        self._observations = np.zeros((capacity, size), np.float32)
        self._next_observations = np.zeros((capacity, size), np.float32)
        self._actions = np.zeros(capacity, np.intp)
        self._rewards = np.zeros(capacity, np.float32)
        self._alive = np.zeros(capacity, np.float32)
        self._goes_on = np.zeros(capacity, bool)
        self._priorities = Priorities(capacity) if prioritized else None
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, rollout: Rollout) -> None:
        count, start = rollout.rewards.size, self._added % self._capacity
        rows: Any = slice(start, start + count)
        if start + count > self._capacity or self._priorities is not None:
            rows = np.arange(start, start + count) % self._capacity
        self._observations[rows] = rollout.observations[:-1].reshape(count, -1)
        self._next_observations[rows] = rollout.observations[1:].reshape(count, -1)
        self._actions[rows] = rollout.actions.ravel()
        self._rewards[rows] = rollout.rewards.ravel()
        self._alive[rows] = 1
        self._goes_on[rows] = True
        for ending in rollout.endings:
            row = (start + ending.t * self._num_envs + ending.env_index) % self._capacity
            self._next_observations[row] = ending.observation
            self._alive[row] = not ending.terminated
            self._goes_on[row] = False
        if self._priorities is not None:
            self._priorities.add(rows)
        self._added += count

    def cut(self, env_index: int) -> None:
        """End an env's open episode as a truncation, because its next step will not follow on."""
        self._goes_on[(self._added - self._num_envs + env_index) % self._capacity] = False

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, Transitions]:
        """Rows, and their transitions. Near an episode's end or the newest step, n is shorter."""
        if self._priorities is None:
            rows, weights = (rng.random(count) * len(self)).astype(np.intp), None
        else:
            rows, weights = self._priorities.sample(rng, count)
        rewards, last = self._rewards[rows], rows
        steps: Any = 1
        if self._n_step > 1:
            stored_after = (self._added - 1 - rows) % self._capacity // self._num_envs
            for ahead in range(1, self._n_step):
                going = self._goes_on[last] & (stored_after >= ahead)
                last = (last + going * self._num_envs) % self._capacity
                rewards += self._gamma**ahead * self._rewards[last] * going
                steps = steps + going
        return rows, Transitions(
            self._observations.take(rows, axis=0),
            self._actions[rows],
            rewards,
            self._next_observations.take(last, axis=0),
            self._alive[last],
            steps,
            weights,
        )

    def reprioritise(self, rows: np.ndarray, td_errors: np.ndarray) -> None:
        if self._priorities is not None:
            self._priorities.update(rows, td_errors)

    def get_state(self) -> dict[str, Any]:
        """Only the rows in use, so that an early checkpoint of a large buffer is small."""
        arrays = {name: getattr(self, name)[: len(self)] for name in _ARRAYS}
        return {"arrays": arrays, "added": self._added, "priorities": self._priorities}

    def set_state(self, state: dict[str, Any]) -> None:
        self._added, self._priorities = state["added"], state["priorities"]
        for name, rows in state["arrays"].items():
            getattr(self, name)[: len(rows)] = rows
