"""A replay buffer of arrays: uniform or prioritised, with n-step returns and hindsight."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.sampling.hindsight import RELABELLED_SHARE, Hindsight
from rlsweep.sampling.rollout import Rollout

_BLOCK_BYTES = 2**24
ALPHA = 0.6
_FLOOR = 1e-12
_FAN_OUT = 32


class Transitions(NamedTuple):
    """``rewards`` is summed over ``steps`` steps, and ``alive`` is 0 after a termination."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    alive: np.ndarray
    steps: np.ndarray | int
    weights: np.ndarray | None

    def take(self, part: slice) -> "Transitions":
        parts: Any = (own[part] if isinstance(own, np.ndarray) else own for own in self)
        return Transitions(*parts)


class ReplayBuffer:
    """A ring in which an env's next step lies ``num_envs`` rows further on.

    Each observation is kept once. A step's next one is in the following row, or for the newest
    steps in spare rows past the ring. The last one of a truncated episode is kept apart, and that
    of a terminated one only for hindsight, under whose goals the episode may go on.
    """

    def __init__(
        self,
        capacity: int,
        num_envs: int,
        observations: ObservationCodec,
        actions: ActionCodec,
        gamma: float,
        n_step: int,
        beta: float | None,
        hindsight: Hindsight | None = None,
    ) -> None:
        """``beta`` is that of prioritised replay, and None for uniform."""
        self._capacity = capacity = -(-capacity // num_envs) * num_envs
        self._num_envs, self._gamma, self._n_step = num_envs, gamma, n_step
        self._observations = observations.empty(capacity + num_envs)
        self._spare = np.arange(capacity, capacity + num_envs)
        self._following = (np.arange(capacity) + num_envs) % capacity
        self._truncated_on: dict[int, np.ndarray] = {}
        is_box = actions.kind == "box"
        shape, dtype = ((capacity, actions.width), np.float32) if is_box else (capacity, np.intp)
        self._actions = np.zeros(shape, dtype)
        self._rewards, self._alive = np.zeros((2, capacity), np.float32)
        self._goes_on, self._truncated = np.zeros((2, capacity), bool)
        # Whether an earlier step's return may take the row in. A spare row is not a step yet.
        self._on_policy = np.arange(capacity + num_envs) < capacity
        self._priorities = None if beta is None else Priorities(capacity, beta)
        self._added = 0
        self._hindsight, self._codec = hindsight, observations
        if hindsight:
            self._kept = np.zeros((capacity, hindsight.width), np.float32)
            # The later steps of a row's episode, or -1 while that is open.
            self._later = np.zeros(capacity, np.int32)
            self._open_steps = np.zeros(num_envs, np.int64)

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, rollout: Rollout, off_policy: np.ndarray | None = None) -> None:
        """n-step returns stop short of the steps that are marked ``off_policy``."""
        count, start = rollout.rewards.size, self._added % self._capacity
        rows: Any = slice(start, start + count)
        if start + count > self._capacity or self._priorities is not None:
            rows = np.arange(start, start + count) % self._capacity
        for offset in self._truncated[rows].nonzero()[0].tolist() if self._truncated_on else ():
            self._truncated[row := (start + offset) % self._capacity] = False
            del self._truncated_on[row]
        self._observations[rows] = rollout.observations[:-1].reshape(count, -1)
        self._observations[self._capacity :] = rollout.observations[-1]
        self._actions[rows] = rollout.actions.reshape(count, *self._actions.shape[1:])
        self._rewards[rows] = rollout.rewards.ravel()
        self._alive[rows] = 1
        self._goes_on[rows] = True
        self._on_policy[rows] = True if off_policy is None else ~off_policy
        if self._hindsight:
            self._kept[rows], self._later[rows] = self._hindsight.observe(rollout), -1
            self._open_steps += len(rollout.rewards)
        for ending in rollout.endings:
            row = (start + ending.t * self._num_envs + ending.env_index) % self._capacity
            self._end(row, None if ending.terminated else ending.observation)
            if self._hindsight:
                self._close_episode(row, len(rollout.rewards) - 1 - ending.t)
                if ending.terminated:
                    self._end(row, self._with_a_legal_action(ending.observation))
        if self._priorities is not None:
            self._priorities.add(rows)
        self._following[self._newest()] = self._spare - (self._capacity - start)
        self._added += count
        self._following[self._newest()] = self._spare

    def cut(self, env_index: int) -> None:
        """End an env's open episode as a truncation, because its next step will not follow on."""
        if self._goes_on[row := self._newest().start + env_index]:
            self._end(row, self._observations[self._capacity + env_index].copy())
            if self._hindsight:
                self._close_episode(row, 0)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, Transitions]:
        """Rows, and their transitions. Near an episode's end or the newest step, n is shorter."""
        if self._priorities is None:
            rows, weights = (rng.random(count) * len(self)).astype(np.intp), None
        else:
            rows, weights = self._priorities.sample(rng, count)
        rewards, last = self._rewards[rows], rows
        steps: Any = 1
        for ahead in range(1, self._n_step):
            following = self._following[last]
            going = self._goes_on[last] & self._on_policy[following]
            last = np.where(going, following, last)
            rewards += self._gamma**ahead * self._rewards[last] * going
            steps = steps + going
        obs, next_obs = self._observations.take(rows, axis=0), self._next_observations(last)
        drawn = Transitions(
            obs, self._actions[rows], rewards, next_obs, self._alive[last], steps, weights
        )
        if self._hindsight:
            self._relabel(self._hindsight, rng, rows, drawn)
        return rows, drawn

    def reprioritize(self, rows: np.ndarray, td_errors: np.ndarray) -> None:
        if self._priorities is not None:
            self._priorities.update(rows, td_errors)

    def get_state(self) -> dict[str, Any]:
        """Only the rows in use, with observations in blocks so that they are never held twice."""
        return {
            **{name: array[: len(self)] for name, array in self._columns().items()},
            "added": self._added,
            **({"open_steps": self._open_steps} if self._hindsight else {}),
            "priorities": self._priorities and self._priorities.get_state(),
            "observations": self._blocks(self._observations[: len(self)]),
            "newest": self._observations[self._capacity :],
            "truncated_rows": np.array(list(self._truncated_on), np.intp),
            "truncated_on": self._blocks(list(self._truncated_on.values())),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._added, start = state["added"], 0
        state = {"on_policy": True} | state  # Older checkpoints mark no step.
        for name, array in self._columns().items():
            array[: len(self)] = state[name]
        if self._hindsight:
            self._open_steps[:] = state["open_steps"]
        if self._priorities is not None:
            self._priorities.set_state(state["priorities"])
        for block in state["observations"]:
            self._observations[start : start + len(block)] = block
            start += len(block)
        self._observations[self._capacity :] = state["newest"]
        self._following[self._newest()] = self._spare
        finals = (row.copy() for block in state["truncated_on"] for row in block)
        for row, observation in zip(state["truncated_rows"].tolist(), finals, strict=True):
            self._end(row, observation)

    def _next_observations(self, rows: np.ndarray) -> np.ndarray:
        found = self._observations.take(self._following[rows], axis=0)
        if self._truncated_on:
            for index in self._truncated[rows].nonzero()[0].tolist():
                found[index] = self._truncated_on[rows[index]]
        return found

    def _relabel(
        self, hindsight: Hindsight, rng: np.random.Generator, rows: np.ndarray, drawn: Transitions
    ) -> None:
        """Gives most of ``drawn`` a goal that was achieved by that step or later in its episode.

        Their returns have one step, since the actions that followed were aimed at another goal.
        """
        chosen = np.flatnonzero(rng.random(len(rows)) < RELABELLED_SHARE)
        if not len(chosen):
            return
        rows, codec = rows[chosen], hindsight.codec
        age = (self._added - 1 - rows) % self._capacity // self._num_envs
        ahead = rng.integers(np.where(self._later[rows] < 0, age, self._later[rows]) + 1)
        future = (rows + ahead * self._num_envs) % self._capacity
        goals = codec.achieved(self._next_observations(future))
        next_obs = self._next_observations(rows)
        codec.desired(drawn.observations)[chosen] = codec.desired(next_obs)[:] = goals
        rewards, ends = hindsight.outcomes(codec.achieved(next_obs), goals, self._kept[rows])
        drawn.next_observations[chosen] = next_obs
        drawn.rewards[chosen], drawn.alive[chosen] = rewards, ~ends
        if isinstance(drawn.steps, np.ndarray):
            drawn.steps[chosen] = 1

    def _close_episode(self, last: int, steps_since: int) -> None:
        """``steps_since`` of its env have been added after the row ``last``."""
        env_index, held = last % self._num_envs, self._capacity // self._num_envs
        later = np.arange(min(self._open_steps[env_index], held) - steps_since)
        self._later[(last - later * self._num_envs) % self._capacity] = later
        self._open_steps[env_index] = steps_since

    def _with_a_legal_action(self, last_obs: np.ndarray) -> np.ndarray:
        """An env need not allow any action once it has terminated."""
        if self._codec.mask_size and not self._codec.masks(last_obs).any():
            self._codec.masks(last_obs := last_obs.copy())[:] = 1
        return last_obs

    def _end(self, row: int, truncated_on: np.ndarray | None) -> None:
        self._goes_on[row] = False
        if truncated_on is None:
            self._alive[row] = 0
        else:
            self._truncated[row], self._truncated_on[row] = True, truncated_on

    def _newest(self) -> slice:
        start = (self._added - self._num_envs) % self._capacity
        return slice(start, start + self._num_envs)

    def _columns(self) -> dict[str, np.ndarray]:
        names: tuple[str, ...] = ("actions", "rewards", "alive", "goes_on", "on_policy")
        names += ("kept", "later") if self._hindsight else ()
        return {name: getattr(self, f"_{name}") for name in names}

    def _blocks(self, rows: Sequence[np.ndarray] | np.ndarray) -> Iterator[np.ndarray]:
        step = max(1, _BLOCK_BYTES // self._observations[0].nbytes)
        return (np.asarray(rows[start : start + step]) for start in range(0, len(rows), step))


def rescaled(weights: np.ndarray, beta: float) -> np.ndarray:
    """Importance weights whose largest over the buffer is 1, as a minibatch is to have them.

    Under the full correction, one row with no error would shrink the others to nothing. So there
    they average 1, as under uniform replay.
    """
    return weights / weights.mean() if beta == 1 else weights


class Priorities:
    """Proportional priorities (Schaul et al. 2016).

    They lie in a wide tree of sums and minima, which a whole minibatch descends in a few steps.
    Each level is ``[nodes, fan-out]``. Parents are recomputed from their children, never adjusted,
    so rounding errors cannot build up.
    """

    def __init__(self, capacity: int, beta: float) -> None:
        self._beta = beta
        self._sums: list[np.ndarray] = []
        while not self._sums or capacity > 1:
            capacity = -(-capacity // _FAN_OUT)
            self._sums.append(np.zeros((capacity, _FAN_OUT)))
        self._minima = [np.full_like(level, np.inf) for level in self._sums]
        self._highest = 1.0

    def add(self, rows: np.ndarray) -> None:
        """New rows get the highest priority yet, so that each is likely to be seen."""
        self._set(rows, self._highest**ALPHA)

    def update(self, rows: np.ndarray, td_errors: np.ndarray) -> None:
        priorities = np.maximum(np.abs(td_errors), _FLOOR, dtype=np.float64)
        self._highest = max(self._highest, float(priorities.max()))
        self._set(rows, priorities**ALPHA)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows drawn in proportion to priority, and their importance weights."""
        rows = np.zeros(count, np.intp)
        # Drawing afresh at each level needs no subtraction, which could round into an empty row.
        for level, draws in zip(
            self._sums[::-1], rng.random((len(self._sums), count, 1)), strict=True
        ):
            running = level[rows].cumsum(axis=1)
            rows = rows * _FAN_OUT + (running > draws * running[:, -1:]).argmax(axis=1)
        weights = (self._sums[0].ravel()[rows] / self._minima[-1].min()) ** -self._beta
        return rows, rescaled(weights, self._beta).astype(np.float32)

    def get_state(self) -> dict[str, Any]:
        return {"leaves": self._sums[0].ravel(), "highest": self._highest}

    def set_state(self, state: dict[str, Any]) -> None:
        rows = np.flatnonzero(state["leaves"])
        self._highest = state["highest"]
        self._set(rows, state["leaves"][rows])

    def _set(self, rows: np.ndarray, values: np.ndarray | float) -> None:
        self._sums[0].ravel()[rows] = self._minima[0].ravel()[rows] = values
        for below in range(len(self._sums) - 1):
            rows = rows // _FAN_OUT
            self._sums[below + 1].ravel()[rows] = self._sums[below][rows].sum(axis=1)
            self._minima[below + 1].ravel()[rows] = self._minima[below][rows].min(axis=1)
