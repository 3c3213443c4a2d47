"""The VecEnv over seeded copies of one env."""

from collections import deque
from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from rlsweep.envs.adapters.env_adapter import Remote, remote_of
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import MAX_REPLAY_STEPS, RawRow, RowEnd, Sampler, Saved, TimeStep


class SyncVectorEnv:
    """Copies of one Gymnasium env. A saved episode is rebuilt by replaying it from its seed.

    With ``autoreset`` they go in lockstep. Without, it is over as soon as an episode ends.
    """

    rows_are_envs, endless = True, False

    def __init__(self, envs: Sequence[SeededEnv], autoreset: bool) -> None:
        self._envs, self._autoreset, self.num_envs = envs, autoreset, len(envs)
        self._obs = envs[0].resolved.observations.empty(len(envs))
        self._floats = envs[0].resolved.observations.floats(self._obs)
        self._ids, self._all = np.arange(len(envs)), np.ones(len(envs), bool)
        # A wrapper may change an action or repeat it, so a wrapped env has to step by itself.
        bare = (env for env in envs if not env.resolved.factory.wrappers)
        self._remote = [remote for env in bare if (remote := remote_of(env.env))]
        # Each env, its open episode's actions, and its row: a new view costs as much as a copy.
        self._slots = [(env, list[Any](), row) for env, row in zip(envs, self._obs, strict=True)]

    def reset(self, episode_index: int) -> TimeStep:
        for env, taken, row in self._slots:
            env.reset(episode_index, row)
            taken.clear()
        return self._time_step([0.0] * self.num_envs, [], 0)

    def step(self, actions: np.ndarray) -> TimeStep:
        rewards: list[float] = []
        ends = []
        each = actions.tolist() if actions.ndim == 1 else actions
        if self._remote:
            decode = self._envs[0].resolved.actions.decode
            Remote.step_together(self._remote, [decode(action) for action in each])
        for (env, taken, row), action in zip(self._slots, each, strict=False):
            _, reward, terminated, truncated = env.step(action, row)
            if terminated or truncated:
                env.require_finite(row)
                record = env.record(terminated)
                ends.append(RowEnd(len(rewards), terminated, row.copy(), env.info, record))
                if self._autoreset:
                    env.reset(env.episode_index + 1, row)
                taken.clear()
            elif env.episode_length <= MAX_REPLAY_STEPS:
                taken.append(action)
            rewards.append(reward)
        step = self._time_step(rewards, ends, self.num_envs)
        return step._replace(acts=~self._all, over=True) if ends and not self._autoreset else step

    def raw(self, row: int) -> RawRow:
        return RawRow(None, self._envs[row].obs, self._envs[row].info)

    def save(self) -> list[Saved]:
        return [
            {
                "episode_index": env.episode_index,
                "actions": np.array(taken) if len(taken) == env.episode_length else None,
                "observation": row.copy(),
                "episode_return": env.episode_return,
            }
            for env, taken, row in self._slots
        ]

    def restore(self, saved: Sequence[Saved]) -> tuple[TimeStep, list[int]]:
        lost = []
        for n, ((env, taken, row), episode) in enumerate(zip(self._slots, saved, strict=True)):
            if _replays(env, episode):
                taken[:], row[:] = episode["actions"], episode["observation"]
            else:
                env.reset(episode["episode_index"] + 1, row)
                lost.append(n)
        return self._time_step([0.0] * self.num_envs, [], 0), lost

    def _time_step(self, rewards: list[float], ends: list[RowEnd], env_steps: int) -> TimeStep:
        # One product shows whether anything is amiss, before a NaN can reach an action.
        if not isfinite(np.vdot(self._floats, self._floats)):
            for env, _, row in self._slots:
                env.require_finite(row)
        return TimeStep(self._ids, self._obs.copy(), rewards, self._all, ends, env_steps)


def _replays(env: SeededEnv, episode: Saved) -> bool:
    if episode["actions"] is None:
        return False
    sampler = Sampler(SyncVectorEnv([env], autoreset=False), episode["episode_index"])
    [last] = deque(sampler.replay(np.asarray(episode["actions"])[:, None]), maxlen=1)
    same_return = env.episode_return == episode["episode_return"]
    return not last.over and same_return and np.array_equal(last.obs[0], episode["observation"])
