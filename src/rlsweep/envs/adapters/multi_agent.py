"""An env with many agents as a VecEnv: PettingZoo's, RLlib's, or a Unity scene."""

from dataclasses import dataclass
from math import isfinite
from statistics import fmean
from typing import Any

import numpy as np

from rlsweep.envs.adapters.env_adapter import agents_of, spaces_of
from rlsweep.envs.adapters.info import InfoRecorder
from rlsweep.envs.adapters.masks import MaskReader
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import RawRow, Record, RowEnd, TimeStep
from rlsweep.envs.checks.contract import NAN_REMEDY, SpaceViolation, checked_leaves
from rlsweep.envs.seeds import Stream

_NO_MOVE = "End the game there, give the turn to another agent, or add a move that passes."


@dataclass
class _Agent:
    recorder: InfoRecorder
    began: int
    index: int
    role: int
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
        self._env, resolved = env, env.resolved
        self.endless, self._padding = resolved.factory.is_unity, resolved.padding
        self._index = {agent: n for n, agent in enumerate(resolved.facts.agents)}
        self._role = {a: n for n, role in enumerate(self._padding.roles) for a in role.agents}
        self._tells_apart = resolved.facts.competitive or len(resolved.roles) > 1
        self._masks = [
            MaskReader(env.env, role.observations, role.actions)
            if role.observations.mask_size
            else None
            for role in self._padding.roles
        ]

    def reset(self, episode_index: int) -> TimeStep:
        self._agents: dict[Any, _Agent] = {}
        self._count, self._env.moves = 0, {}
        self._env.begin(episode_index)
        return self._env.call("reset", self._reset)

    def step(self, actions: np.ndarray) -> TimeStep:
        self._env.episode_length += 1
        step = self._env.call("step", self._step, actions)
        return self._cut(step) if self.endless and self._outlasts_patience() else step

    def raw(self, row: int) -> RawRow:
        name, obs, *_, info = self._reports[row]
        return RawRow(name, obs, info)

    def _reset(self) -> TimeStep:
        return self._time_step(self._env.env.reset(seed=self._env.seed(self._env.episode_index))[0])

    def _step(self, actions: np.ndarray) -> TimeStep:
        env, padding = self._env, self._padding
        env.moves = {
            name: padding.roles[role].actions.decode(padding.action(role, actions[row]))
            for name, role, row in self._asking
        }
        reports, over, *_ = env.env.step(dict(env.moves))
        is_cut = not (over or self.endless) and self._outlasts_patience()
        if is_cut or (not over and env.episode_length == env.resolved.time_limit):
            reports, over = self._truncated(reports), True
        return self._time_step(reports, over, is_cut)

    def _truncated(self, reports: Any) -> Any:
        """With a last report for every agent, whether it is its turn or not."""
        adapter: Any = agents_of(self._env.env)
        waiting = {report[0]: report for report in adapter.ask("truncate")}
        own = {r[0]: r if r[3] or r[4] else (*r[:4], True, r[5]) for r in reports}
        return list((waiting | own).values())

    def _time_step(self, reports: Any, over: Any = False, is_cut: bool = False) -> TimeStep:
        env, resolved = self._env, self._env.resolved
        obs, columns, ends, env_steps = self._padding.empty_obs(len(reports)), [], [], 0
        self._reports, self._asking = reports, []
        for row, (name, seen, reward, terminated, truncated, info) in enumerate(reports):
            if not isfinite(reward := float(reward)):
                raise SpaceViolation(f"the reward of agent {name!r} is {reward}", NAN_REMEDY)
            if (agent := self._agents.get(name)) is None:
                recorder = InfoRecorder(resolved.record_info, resolved.info_reductions)
                agent = _Agent(recorder, env.episode_length, *self._place(name))
                self._agents[name] = agent
            try:
                self._encode(
                    name, agent.role, (seen, reward, terminated, truncated, info), obs[row]
                )
            except SpaceViolation as error:
                raise SpaceViolation(f"for agent {name!r}, {error.cause}", error.remedy) from None
            if agent.id is None:
                agent.id, self._count = self._count, self._count + 1
            else:
                agent.length, env_steps = agent.length + 1, env_steps + 1
                agent.recorder.add(info)
            agent.total, agent.info, agent.terminated = agent.total + reward, info, terminated
            columns.append((agent.id, reward, not (terminated or truncated), agent.index))
            if terminated or truncated:
                ends.append(RowEnd(row, terminated, obs[row], info, self._leave(name)))
            else:
                self._asking.append((name, agent.role, row))
        if over:
            ends[-1] = ends[-1]._replace(
                record=self._mean_record() | ({"cut": True} if is_cut else {})
            )
        ids, rewards, acts, agents = map(np.array, zip(*columns, strict=True))
        return TimeStep(
            ids, obs, rewards, acts, ends, env_steps, bool(over), agents if self._index else None
        )

    def _place(self, name: Any) -> tuple[int, int]:
        """An agent's index and its role's. One that is not listed may join a shared policy."""
        if self._tells_apart and str(name) not in self._index:
            cause = f"agent {name!r} is not among the agents {list(self._index)}"
            raise SpaceViolation(cause, "List every agent that may appear in possible_agents.")
        return self._index.get(str(name), -1), self._role.get(str(name), 0)

    def _encode(self, name: Any, role: int, result: tuple[Any, ...], padded: np.ndarray) -> None:
        seen, _, terminated, truncated, _ = result
        codec, masks = self._padding.roles[role].observations, self._masks[role]
        row = self._padding.obs(role, padded)
        if masks:
            masks.read(result)
            if masks.was_empty and not truncated and self._env.resolved.facts.turn_based:
                raise SpaceViolation("it is its turn, but the mask allows no move", _NO_MOVE)
        if seen is None and (terminated or truncated):
            if masks:
                codec.masks(row)[...] = 1
            return
        try:
            (masks or codec).encode(seen, row)
        except (LookupError, TypeError, ValueError):
            list(checked_leaves(seen, spaces_of(self._env.env, name)[0]))  # It has the words.
            raise
        floats = codec.floats(row)
        if not isfinite(np.vdot(floats, floats)) and (found := codec.not_finite(row)):
            raise SpaceViolation(found, NAN_REMEDY)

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
        if self._tells_apart:
            totals = {str(name): agent.total for name, agent in self._agents.items()}
            found |= {f"return.{name}": totals.get(name, 0.0) for name in self._index}
        return found | {"episode_length": self._env.episode_length} | self._env.lesson_columns

    def _outlasts_patience(self) -> bool:
        env = self._env
        if env.resolved.time_limit or env.stream in (Stream.TRAIN, Stream.CHECK):
            return False
        began = min((agent.began for agent in self._agents.values()), default=env.episode_length)
        return env.episode_length - began >= env.resolved.patience

    def _cut(self, step: TimeStep) -> TimeStep:
        """Ends a scene's evaluation that would go on for ever, with a row for each agent there."""
        playing = [agent for agent in self._agents.values() if agent.id is not None]
        records = [agent.record() for agent in playing]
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
