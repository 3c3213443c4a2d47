"""A block of a vector env as a World, in which each env is an agent."""

from math import isfinite
from typing import Any, cast

import numpy as np

from rlsweep.envs.adapters.info import InfoRecorder
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vector import Block, info_at, part_at
from rlsweep.envs.adapters.worlds import Record, Tick, require_finite
from rlsweep.envs.checks.contract import NAN_REMEDY, Breach

# A block can be rebuilt only by replaying it from a seeded reset. So it gets a new one once it has
# taken this many steps, and finished so many episodes an env that cutting one more hardly counts.
RESEED_STEPS, RESEED_EPISODES = 10_000, 20


class VectorWorld:
    def __init__(self, env: SeededEnv) -> None:
        self.env, resolved = env, env.resolved
        self._block = cast(Block, env.env.unwrapped)
        self.width, self._codec = self._block.size, resolved.observations
        self._agents, self._none = np.arange(self.width), np.zeros(self.width, bool)
        self._recorders = [
            InfoRecorder(resolved.record_info, resolved.info_reductions) for _ in self._agents
        ]
        first, *others = self._codec.parts
        self._is_plain = first.kind == "values" and not (others or first.path)
        self._is_plain &= not self._codec.mask_size

    def reset(self, episode_index: int) -> Tick:
        self._returns, self._began = np.zeros(self.width), [0] * self.width
        self._resetting: list[int] = []
        self._episodes = 0
        for recorder in self._recorders:
            recorder.reset()
        self.env.begin(episode_index)
        return self.env.call("reset", self._reset)

    def step(self, actions: np.ndarray) -> Tick:
        self.env.episode_length += 1
        return self.env.call("step", self._step, actions[-self.width :])

    def _reset(self) -> Tick:
        seen, infos = self.env.env.reset(seed=self.env.seed(self.env.episode_index))
        rows = self._rows(seen, self._none, self._none, infos)
        return Tick(self._agents, rows, np.zeros(self.width), self._none, self._none, 0, {})

    def _step(self, actions: np.ndarray) -> Tick:
        codec, now = self.env.resolved.actions, self.env.episode_length
        if codec.kind == "discrete":
            given = actions + codec.starts[0]
        else:
            given = self._block.batched([codec.decode(action) for action in actions])
        result: Any = self.env.env.step(given)
        seen, rewards, terminated, truncated, infos, last = result
        rewards, terminated = np.array(rewards, np.float64), np.array(terminated, bool)
        done = np.logical_or(terminated, truncated)
        if not isfinite(rewards @ rewards):
            raise Breach(f"the reward is {rewards[np.isfinite(rewards).argmin()]}", NAN_REMEDY)
        self._returns += rewards
        if self._recorders[0].reductions:
            for n, recorder in enumerate(self._recorders):
                recorder.add(last[n][1] if last and n in last else info_at(infos, n))
        for n in self._resetting:  # This step was their reset.
            self._begin(n)
        steps, ended = self.width - len(self._resetting), done.nonzero()[0].tolist()
        records = {
            n: self._record(n, terminated[n], last[n][1] if last else info_at(infos, n))
            for n in ended
        }
        if last is None:
            self._resetting, rows = ended, self._rows(seen, terminated, done, infos)
            tick = Tick(self._agents, rows, rewards, terminated, done, steps, records)
        else:
            # The rows that end an episode come first, and then one for every env.
            rows = self._codec.empty(len(ended))
            for n, row in zip(ended, rows, strict=True):
                self.env.encode((last[n][0], 0.0, terminated[n], True, last[n][1]), row)
                self._begin(n)
            require_finite(self.env, rows)
            finals = ended, rows, rewards[ended], terminated[ended], done[ended]
            rows = self._rows(seen, self._none, self._none, infos)
            current = self._agents, rows, rewards, self._none, self._none
            both: Any = [
                np.concatenate([np.asarray(a, b.dtype), b])
                for a, b in zip(finals, current, strict=True)
            ]
            tick = Tick._make([*both, steps, dict(enumerate(records.values())), False])
        if now >= RESEED_STEPS and self._episodes >= RESEED_EPISODES * self.width:
            return tick._replace(done=np.ones_like(tick.done), over=True)
        return tick

    def _begin(self, n: int) -> None:
        self._returns[n], self._began[n] = 0.0, self.env.episode_length
        self._recorders[n].reset()

    def _record(self, n: int, terminated: Any, info: Any) -> Record:
        self._episodes += 1
        return {
            "env_index": self.env.env_index + n,
            "episode_return": float(self._returns[n]),
            "episode_length": self.env.episode_length - self._began[n],
            "terminated": bool(terminated),
            **(self._recorders[n].recorded(info) if info or self._recorders[n].reductions else {}),
        }

    def _rows(self, seen: Any, terminated: np.ndarray, done: np.ndarray, infos: Any) -> np.ndarray:
        if self._is_plain:
            rows = np.array(seen, np.float32, order="C").reshape(self.width, self._codec.size)
        else:
            rows = self._codec.empty(self.width)
            for n, row in enumerate(rows):
                info = info_at(infos, n) if self._codec.mask_size else {}
                self.env.encode((part_at(seen, n), 0.0, terminated[n], done[n], info), row)
        require_finite(self.env, rows)
        return rows
