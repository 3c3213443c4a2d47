"""An env that is still being loaded, as a VecEnv that digests each of its calls."""

from bdb import BdbQuit
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.env_adapter import agents_of, has_many_agents
from rlsweep.envs.adapters.masks import MaskReader
from rlsweep.envs.adapters.single import layers
from rlsweep.envs.adapters.vec_env import RawRow, TimeStep
from rlsweep.envs.adapters.vector import BatchedEnv, FirstOfBatch, info_at, part_at
from rlsweep.envs.faults import Interruption, is_env_fault
from rlsweep.envs.seeds import seed_global_random_state
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.roles import Role
from rlsweep.envs.watchdog import Watch

SUMS = 6

Row = list[float]
"""One call: its episode, a sum of its actions, its reward, its ends, and sums of what was seen."""


class Call(NamedTuple):
    row: Row
    episode: int
    reports: Any
    """As an env with many agents gives them."""


@contextmanager
def until_a_fault() -> Iterator[None]:
    """The env's first fault ends the block. The check meets it too, and explains it better."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, FileNotFoundError | BdbQuit | Interruption) or not is_env_fault(error):
            raise


class ProbedEnv:
    """It digests what the env itself returns, not the codec's rows, whose layout depends on what
    is taken for a camera. Its rows are the agents that act, and are empty. Episodes come in runs of
    ``plays_per_seed`` with one seed."""

    num_envs, rows_are_envs, endless = 1, False, False

    def __init__(
        self, env: gym.Env, watch: Watch, roles: Sequence[Role], plays_per_seed: int = 1
    ) -> None:
        self._env, self._watch, self._plays_per_seed = env, watch, plays_per_seed
        self._readers = [_Reader(env, role) for role in roles]
        self._by_agent = {agent: r for r in self._readers for agent in r.role.agents}

    @property
    def masks(self) -> list[np.ndarray | None]:
        """Of each acting agent."""
        return [mask for *_, mask in self._acting]

    def random_actions(self, step: TimeStep) -> list[Any]:
        return [actions.random(self._rng, mask) for _, actions, mask in self._acting]

    def reset(self, episode_index: int) -> TimeStep:
        seed_global_random_state(seed := episode_index // self._plays_per_seed)
        self._episode, self._rng = episode_index, np.random.default_rng(episode_index)
        self.taken: dict[Any, Any] = {}
        """The internal action of each agent that acted in the last call."""
        with self._watch.call():
            result = _reset(self._env, seed)
        return self._digest([], *result)

    def step(self, actions: Any) -> TimeStep:
        pairs = list(zip(self._acting, actions, strict=True))
        self.taken = {raw.agent: action for (raw, *_), action in pairs}
        decoded = {raw.agent: codec.decode(action) for (raw, codec, _), action in pairs}
        with self._watch.call():
            result = _step(self._env, decoded)
        return self._digest(actions, *result)

    def raw(self, row: int) -> RawRow:
        return self._acting[row][0]

    def truncate(self) -> Any:
        """Of an env with many agents: reports with what they are still owed."""
        adapter: Any = agents_of(self._env)
        with self._watch.call():
            return adapter.ask("truncate")

    def _digest(self, actions: list[Any], reports: Any, over: bool) -> TimeStep:
        reward_sum, end_sum, seen = 0.0, 0.0, list[Any]()
        self._acting: list[tuple[RawRow, ActionCodec, np.ndarray | None]] = []
        self.seen: list[list[np.ndarray]] = []
        """The parts of each acting agent's observation."""
        for agent, *result in reports:
            observation, reward, terminated, truncated, info = result
            reader = self._by_agent.get(str(agent), self._readers[0])
            reward_sum += float(np.asarray(reward).item())
            end_sum += bool(terminated) + 2 * bool(truncated)
            is_blind = observation is None and (terminated or truncated)
            seen += (parts := [] if is_blind else [p.read(observation) for p in reader.parts])
            if not (terminated or truncated):
                if reader.masks:
                    with self._watch.call():
                        reader.masks.read(result)
                    seen.append(reader.masks.mask)
                mask = reader.masks.mask if reader.masks else None
                self._acting.append((RawRow(agent, observation, info), reader.role.actions, mask))
                self.seen.append(parts)
        row: Row = [self._episode, _sums(actions).sum(), reward_sum, end_sum, *_sums(seen)]
        self.call = Call(row, self._episode, reports)
        ids = np.arange(len(self._acting))
        return TimeStep(
            ids, np.zeros((len(ids), 0)), np.zeros(len(ids)), ids >= 0, [], len(actions), over
        )


class _Reader:
    def __init__(self, env: gym.Env, role: Role) -> None:
        codec, self.role = role.observations, role
        self.masks = MaskReader(env, codec, role.actions) if codec.mask_size else None
        self.parts = sorted(codec.parts, key=lambda part: repr(part.path))


def _reset(env: gym.Env, seed: int) -> tuple[Any, bool]:
    """Reports as many agents give them, and whether the episode is over."""
    seen, info = env.reset(seed=seed)
    if has_many_agents(env):
        return seen, False
    if _block(env):
        seen, info = part_at(seen, 0), info_at(info, 0)
    return [(0, seen, 0.0, False, False, info)], False


def _step(env: gym.Env, actions: dict[Any, Any]) -> tuple[Any, bool]:
    if has_many_agents(env):
        reports, over, *_ = env.step(actions)
        return reports, bool(over)
    if bare := _block(env):
        seen, rewards, ended, cut, infos, *_ = env.step(bare.batched([actions[0]] * bare.size))
        result: Any = *(part_at(each, 0) for each in (seen, rewards, ended, cut)), info_at(infos, 0)
    else:
        result = env.step(actions[0])
    return [(0, *result)], any(result[2:4])


def _block(env: gym.Env) -> BatchedEnv | None:
    """The vector env, if ``env`` takes batches."""
    found = next(
        (each for each in layers(env) if isinstance(each, BatchedEnv | FirstOfBatch)), None
    )
    return found if isinstance(found, BatchedEnv) else None


def _sums(arrays: list[Any]) -> np.ndarray:
    """Each takes every sixth value, with unequal weights so that an object that moves shows."""
    values = np.concatenate([[], *arrays], axis=None, dtype=float)
    places = np.arange(len(values))
    return np.bincount(places % SUMS, values * (1 + places * 0.6180339887 % 1), SUMS)
