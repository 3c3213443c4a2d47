"""An env with many agents as a VecEnv: a PettingZoo parallel env, or a Unity scene."""

from dataclasses import dataclass
from math import isfinite
from statistics import fmean
from typing import Any

import numpy as np

from rlsweep.envs.adapters.info import InfoRecorder
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import RawRow, Record, RowEnd, TimeStep
from rlsweep.envs.checks.contract import NAN_REMEDY, SpaceViolation
from rlsweep.envs.seeds import Stream


@dataclass
class _Agent:
    recorder: InfoRecorder
    began: int
    id: int | None = None
    """None while it is out of the game."""
    total: float = 0.0
    length: int = 0
    terminated: bool = False
    info: Any = None

    def record(self) -> Record:
        totals = {"episode_return": self.total, "episode_length": self.length}
        return totals | {"terminated": self.terminated} | self.recorder.recorded(self.info)


class MultiAgentEnv:
    """Ids are given as agents begin. One that comes back gets a new id, but keeps its totals.

    In Unity, each agent's episode is recorded by itself.
    """

    num_envs, rows_are_envs = 1, False

    def __init__(self, env: SeededEnv) -> None:
        self._env, self.endless = env, env.resolved.factory.is_unity

    def reset(self, episode_index: int) -> TimeStep:
        self._agents: dict[Any, _Agent] = {}
        self._count = 0
        self._env.begin(episode_index)
        return self._env.call("reset", self._reset)

    def step(self, actions: np.ndarray) -> TimeStep:
        self._env.episode_length += 1
        step = self._env.call("step", self._step, actions)
        return self._cut(step) if not step.over and self._outlasts_patience() else step

    def raw(self, row: int) -> RawRow:
        name, obs, *_, info = self._reports[row]
        return RawRow(name, obs, info)

    def _reset(self) -> TimeStep:
        return self._time_step(*self._env.env.reset(seed=self._env.seed(self._env.episode_index)))

    def _step(self, actions: np.ndarray) -> TimeStep:
        decode = self._env.resolved.actions.decode
        given = {name: decode(actions[row]) for name, row in self._asking}
        return self._time_step(*self._env.env.step(given))

    def _time_step(self, reports: Any, over: Any, *_: Any) -> TimeStep:
        env, resolved = self._env, self._env.resolved
        if env.episode_length == resolved.time_limit:
            playing = {name for name, agent in self._agents.items() if agent.id is not None}
            reports, over = [(*r[:4], True, r[5]) for r in reports if r[0] in playing], True
        obs, columns, ends, env_steps = resolved.observations.empty(len(reports)), [], [], 0
        self._reports, self._asking = reports, []
        for row, (name, seen, reward, terminated, truncated, info) in enumerate(reports):
            if not isfinite(reward := float(np.asarray(reward).item())):
                raise SpaceViolation(f"the reward of {name} is {reward}", NAN_REMEDY)
            try:
                env.encode((seen, reward, terminated, truncated, info), obs[row])
            except SpaceViolation as error:
                raise SpaceViolation(f"for agent {name!r}, {error.cause}", error.remedy) from None
            if (agent := self._agents.get(name)) is None:
                recorder = InfoRecorder(resolved.record_info, resolved.info_reductions)
                agent = self._agents[name] = _Agent(recorder, env.episode_length)
            if agent.id is None:
                agent.id, self._count = self._count, self._count + 1
            else:
                agent.length, env_steps = agent.length + 1, env_steps + 1
                agent.recorder.add(info)
            agent.total, agent.info, agent.terminated = agent.total + reward, info, terminated
            columns.append((agent.id, reward, not (terminated or truncated)))
            if terminated or truncated:
                ends.append(RowEnd(row, terminated, obs[row], info, self._leave(name)))
            else:
                self._asking.append((name, row))
        env.require_all_finite(obs)
        if over:
            ends[-1] = ends[-1]._replace(record=self._mean_record())
        ids, rewards, acts = map(np.array, zip(*columns, strict=True))
        return TimeStep(ids, obs, rewards, acts, ends, env_steps, bool(over))

    def _leave(self, name: Any) -> Record | None:
        agent = self._agents.pop(name)
        if self.endless:
            return agent.record()
        self._agents[name], agent.id = agent, None  # So they stand in the order of their ends.
        return None

    def _mean_record(self) -> Record:
        """Numbers are averaged over the agents. Anything else is that of the last to end."""
        records = [agent.record() for agent in self._agents.values()]
        found = {key: value for record in records for key, value in record.items()}
        for key, value in found.items():
            if isinstance(value, float):
                found[key] = fmean(r[key] for r in records if isinstance(r.get(key), float))
        if "is_success" in found:
            found["is_success"] = all(record.get("is_success", True) for record in records)
        return found | {"episode_length": self._env.episode_length} | self._env.lesson_columns

    def _outlasts_patience(self) -> bool:
        env = self._env
        if env.resolved.time_limit or env.stream in (Stream.TRAIN, Stream.CHECK):
            return False
        began = min((agent.began for agent in self._agents.values()), default=env.episode_length)
        return env.episode_length - began >= env.resolved.patience

    def _cut(self, step: TimeStep) -> TimeStep:
        """Ends an evaluation that would go on for ever. It has a row for each agent still there."""
        playing = [agent for agent in self._agents.values() if agent.id is not None]
        records = [a.record() for a in playing] if self.endless else [self._mean_record()]
        obs = self._env.resolved.observations.empty(len(playing))
        ends = [
            RowEnd(len(step.ids) + n, False, obs[n], playing[n].info, record | {"cut": True})
            for n, record in enumerate(records)
        ]
        ids = np.concatenate([step.ids, [agent.id for agent in playing]])
        rewards = np.pad(step.rewards, (0, len(playing)))
        acts = np.zeros(len(ids), bool)
        return TimeStep(
            ids, np.vstack([step.obs, obs]), rewards, acts, step.ends + ends, step.env_steps, True
        )
