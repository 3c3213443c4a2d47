"""The queue in which an env's rows wait until they make up a rollout's transitions."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from rlsweep.envs.adapters.vec_env import Record, TimeStep, VecEnv
from rlsweep.sampling.rollout import EpisodeEnd, Rollout

# An env with longer episodes loses fewer steps to resets, and so gets ahead of the others. Past
# this lead its surplus is dropped, or it would be learned from ever later.
MAX_LEAD = 32


class RowQueue:
    """The rows that are not in a rollout yet, in order of time, as an array for each field."""

    def __init__(self, env: VecEnv, fields: Any = None, records: Any = ()) -> None:
        self._width, self._rows_are_envs = env.num_envs, env.rows_are_envs
        self._is_game = not (env.rows_are_envs or env.endless)
        self._fields: dict[str, np.ndarray] = fields or {}
        self._records: dict[int, Record] = dict(records)
        self._find_transitions()

    def state(self) -> list[Any]:
        return [self._fields, list(self._records.items())]

    def add(
        self,
        steps: Sequence[TimeStep],
        actions: np.ndarray,
        log_probs: Any,
        states: Any,
        infos: Any = None,
        agents: Any = None,
    ) -> None:
        old, terminated, start = self._fields, np.zeros(len(actions), bool), 0
        held = len(old.get("agents", ()))
        for step in steps:
            for end in step.ends:
                terminated[start + end.row] = end.terminated
                if end.record is not None:
                    self._records[held + start + end.row] = end.record
            start += len(step.ids)
        ids, obs, rewards, acts = map(np.concatenate, islice(zip(*steps, strict=True), 4))
        new = {"agents": ids, "rows": obs, "rewards": rewards, "terminated": terminated}
        new |= {"done": ~acts, "actions": actions, "log_probs": log_probs, "states": states}
        new |= {"infos": infos, "agent_indexes": agents}
        self._fields = {
            name: np.concatenate([old[name], array]) if old else array
            for name, array in new.items()
            if array is not None and (not old or name in old)
        }
        self._find_transitions()

    def take(self, first_env: int) -> Rollout:
        """As many steps as every env has."""
        fields, starts, nexts = self._fields, self._starts, self._nexts
        obs, done, states = fields["rows"], fields["done"], fields.get("states")
        firsts = np.cumsum(self._counts) - self._counts
        taken = firsts + np.arange(self.steps)[:, None]
        start, end = starts[taken], nexts[taken]
        too_far_ahead = self._counts - self.steps > MAX_LEAD
        closed = done[end]
        closed[:-1] |= end[:-1] != start[1:]
        closed[-1] |= too_far_ahead if self._rows_are_envs else True
        endings = []
        for t, column in np.argwhere(closed).tolist():
            at = int(end[t, column])
            record = self._records.pop(at, None)
            record = record and {"env_index": first_env} | record
            state = None if states is None else states[at]
            last = bool(fields["terminated"][at]), obs[at].copy(), record, state
            endings.append(EpisodeEnd(t, first_env + column, *last))
        if self._is_game:
            # A game may be over before an agent's first move. Its record joins the last ending.
            for record in self._records.values():
                endings.append(endings[-1]._replace(record={"env_index": first_env} | record))
            self._records = {}
        met = np.vstack([start, end[-1:]])
        log_probs = fields["log_probs"][start] if "log_probs" in fields else None
        outcome = fields["actions"][start], fields["rewards"][end]
        infos = fields["infos"][end] if "infos" in fields else None
        agents = fields["agent_indexes"][start] if "agent_indexes" in fields else None

        waits = np.repeat(~too_far_ahead, self._counts)
        waits[taken] = False
        kept = ~done
        kept[starts] = waits
        kept[nexts[waits]] = True
        places = np.cumsum(kept) - 1
        self._records = {int(places[at]): r for at, r in self._records.items() if kept[at]}
        self._fields = {name: array[kept] for name, array in fields.items()}
        self._find_transitions()
        memory = None if states is None else states[met]
        return Rollout(endings, obs[met], *outcome, log_probs, memory, infos, agents)

    def _find_transitions(self) -> None:
        """Each one's row and next row, by id and then by time, and how many each env has."""
        ids, done = (self._fields.get(name, np.zeros(0, bool)) for name in ("agents", "done"))
        order = np.argsort(ids, kind="stable")
        follows = (ids[order[:-1]] == ids[order[1:]]) & ~done[order[:-1]]
        self._starts, self._nexts = order[:-1][follows], order[1:][follows]
        columns = ids[self._starts] * self._rows_are_envs
        self._counts = np.bincount(columns, minlength=self._width)
        self.steps = int(self._counts.min())
