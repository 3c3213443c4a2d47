"""Turns a world's ticks into rollouts. A transition is an agent's row together with its next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rlsweep.envs.adapters.worlds import Record, Tick
from rlsweep.sampling.rollout import Ending, Rollout

_OF_A_TICK = ("agents", "rows", "rewards", "terminated", "done")


class Log:
    """The rows that are not in a rollout yet, in order of time, as an array for each column."""

    def __init__(self, columns: Any = None, records: Any = (), transitions: int = 0) -> None:
        self._columns: dict[str, np.ndarray] = columns or {}
        self._records: dict[int, Record] = dict(records)
        self.transitions = transitions

    def state(self) -> list[Any]:
        return [self._columns, list(self._records.items()), self.transitions]

    def add(self, ticks: Sequence[Tick], actions: np.ndarray, log_probs: Any, states: Any) -> None:
        start = len(self._columns.get("agents", ()))
        for tick in ticks:
            for row, record in tick.records.items():
                self._records[start + row] = record
            start += len(tick.rows)
            self.transitions += tick.steps
        parts = zip(_OF_A_TICK, zip(*ticks, strict=True), strict=False)
        new = {name: np.concatenate(part) for name, part in parts}
        new |= {"actions": actions, "log_probs": log_probs, "states": states}
        old = self._columns
        self._columns = {
            name: np.concatenate([old[name], array]) if old else array
            for name, array in new.items()
            if array is not None
        }

    def take(self, width: int, first_env: int, with_states: bool) -> Rollout:
        """As many transitions as fill ``width`` columns evenly. The latest few stay behind."""
        log = self._columns
        agents, rows, done = log["agents"], log["rows"], log["done"]
        order = np.argsort(agents, kind="stable")
        follows = (agents[order[:-1]] == agents[order[1:]]) & ~done[order[:-1]]
        starts, ends = order[:-1][follows], order[1:][follows]
        steps = len(starts) // width
        now = ends <= np.sort(ends)[steps * width - 1]
        start, end = (each[now].reshape(width, steps).T for each in (starts, ends))
        closed = done[end]
        closed[:-1] |= end[:-1] != start[1:]
        closed[-1] = True
        endings = []
        for t, column in np.argwhere(closed).tolist():
            at = int(end[t, column])
            record = self._records.pop(at, None)
            record = record and {"env_index": first_env} | record
            state = log["states"][at] if with_states else None
            last = bool(log["terminated"][at]), rows[at].copy(), record, state
            endings.append(Ending(t, first_env + column, *last))
        met = np.vstack([start, end[-1:]])
        log_probs = log["log_probs"][start] if "log_probs" in log else None
        states = log["states"][met] if with_states else None
        taken = log["actions"][start], log["rewards"][end]

        kept = ~done
        kept[start], kept[ends[~now]] = False, True
        places = np.cumsum(kept) - 1
        self._records = {int(places[at]): record for at, record in self._records.items()}
        self._columns = {name: array[kept] for name, array in log.items()}
        self.transitions = len(starts) - start.size
        return Rollout(endings, rows[met], *taken, log_probs, states)


def extended(first: Rollout, second: Rollout) -> Rollout:
    """One after the other, where an Ending closes each column of the first."""
    steps = len(first.rewards)
    later = [ending._replace(t=ending.t + steps) for ending in second.endings]
    pairs: Any = zip(first[1:], second[1:], strict=True)
    arrays: list[Any] = [None if a is None else np.concatenate([a[:steps], b]) for a, b in pairs]
    return Rollout(first.endings + later, *arrays)


def split(rollout: Rollout, steps: int) -> tuple[Rollout, Rollout | None]:
    """The first ``steps``, and any rest."""
    rest = len(rollout.rewards) - steps
    if not rest:
        return rollout, None
    columns: Any = rollout[1:]
    heads: list[Any] = [None if array is None else array[:-rest] for array in columns]
    tails: list[Any] = [None if array is None else array[steps:] for array in columns]
    early = [ending for ending in rollout.endings if ending.t < steps]
    late = [ending._replace(t=ending.t - steps) for ending in rollout.endings[len(early) :]]
    return Rollout(early, *heads), Rollout(late, *tails)
