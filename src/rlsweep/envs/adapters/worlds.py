"""World: agents that are stepped together, but whose episodes begin and end as they please."""

from dataclasses import dataclass
from math import isfinite
from statistics import fmean
from typing import Any, NamedTuple, Protocol

import numpy as np

from rlsweep.envs.adapters.info import InfoRecorder
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.checks.contract import NAN_REMEDY, Breach

Record = dict[str, Any]


class Tick(NamedTuple):
    """A row for each agent with news. An agent that ends and begins again has two, in order."""

    agents: np.ndarray
    rows: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    done: np.ndarray
    steps: int
    """How many of the rows follow an action, and are not an agent's first."""
    records: dict[int, Record]
    """Finished episodes, by the row that ends them."""
    over: bool = False
    """Whether every agent is done, and the world needs a reset."""


class World(Protocol):
    env: SeededEnv
    width: int
    """How many of ``num_envs`` it stands for."""

    def reset(self, episode_index: int) -> Tick: ...

    def step(self, actions: np.ndarray) -> Tick:
        """``actions`` has one for each row of the last tick. Those of done rows are ignored."""


@dataclass
class _Life:
    number: int
    recorder: InfoRecorder
    total: float = 0.0
    length: int = 0
    info: Any = None

    def record(self, terminated: bool) -> Record:
        totals = {"episode_return": self.total, "episode_length": self.length}
        return totals | {"terminated": terminated} | self.recorder.recorded(self.info)


class ManyAgents:
    """Agents are numbered as they begin. In Unity, each one's episode is recorded by itself."""

    width = 1

    def __init__(self, env: SeededEnv) -> None:
        self.env, self.each_alone = env, env.resolved.factory.is_unity

    def reset(self, episode_index: int) -> Tick:
        self._lives: dict[Any, _Life] = {}
        self._ended: list[Record] = []
        self._count = 0
        self.env.begin(episode_index)
        return self.env.call("reset", self._reset)

    def step(self, actions: np.ndarray) -> Tick:
        self.env.episode_length += 1
        return self.env.call("step", self._step, actions)

    def unfinished(self) -> dict[int, Record]:
        """What would be recorded if it were cut here, by agent if each has its own episode."""
        lives = {life.number: life.record(False) for life in self._lives.values()}
        return lives if self.each_alone else {0: self._mean([*self._ended, *lives.values()])}

    def _reset(self) -> Tick:
        return self._tick(*self.env.env.reset(seed=self.env.seed(self.env.episode_index)))

    def _step(self, actions: np.ndarray) -> Tick:
        decode, world = self.env.resolved.actions.decode, self.env.env
        return self._tick(*world.step({name: decode(actions[n]) for name, n in self._asking}))

    def _tick(self, reports: Any, over: Any, *_: Any) -> Tick:
        env, resolved = self.env, self.env.resolved
        late = env.episode_length == resolved.time_limit
        if late:
            reports = [(*r[:4], True, r[5]) for r in reports if r[0] in self._lives]
        rows, columns, records, steps = resolved.observations.empty(len(reports)), [], {}, 0
        self._asking = []
        for n, (name, seen, reward, terminated, truncated, info) in enumerate(reports):
            if not isfinite(reward := float(np.asarray(reward).item())):
                raise Breach(f"the reward of {name} is {reward}", NAN_REMEDY)
            env.encode((seen, reward, terminated, truncated, info), rows[n])
            if life := self._lives.get(name):
                life.length, steps = life.length + 1, steps + 1
                life.recorder.add(info)
            else:
                recorder = InfoRecorder(resolved.record_info, resolved.info_reductions)
                life = self._lives[name] = _Life(self._count, recorder)
                self._count += 1
            life.total, life.info = life.total + reward, info
            if done := terminated or truncated:
                record, last = self._lives.pop(name).record(terminated), n
                if self.each_alone:
                    records[n] = record
                else:
                    self._ended.append(record)
            else:
                self._asking.append((name, n))
            columns.append((life.number, reward, terminated, done))
        require_finite(env, rows)
        if over or late:
            records[last] = self._mean(self._ended)
        agents, rewards, ended, dones = map(np.array, zip(*columns, strict=True))
        return Tick(agents, rows, rewards, ended, dones, steps, records, over or late)

    def _mean(self, records: list[Record]) -> Record:
        """Numbers are averaged over the agents. Anything else is that of the last to end."""
        found = {key: value for record in records for key, value in record.items()}
        for key, value in found.items():
            if isinstance(value, float):
                found[key] = fmean(r[key] for r in records if isinstance(r.get(key), float))
        if "is_success" in found:
            found["is_success"] = all(record.get("is_success", True) for record in records)
        return found | {"episode_length": self.env.episode_length}


def require_finite(env: SeededEnv, rows: np.ndarray) -> None:
    codec = env.resolved.observations
    floats = codec.floats(rows)
    if not isfinite(np.vdot(floats, floats)):
        for found in filter(None, map(codec.not_finite, rows)):
            raise Breach(found, NAN_REMEDY)
