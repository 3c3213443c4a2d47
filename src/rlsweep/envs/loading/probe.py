"""A short, seeded play of an env, by which a later run tells whether it still behaves the same.

It sees what no list of files can: a variable, a server, native code, an upgraded package.
"""

import base64
import time
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, Self, TypeVar

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.env_adapter import has_many_agents
from rlsweep.envs.adapters.masks import MaskReader
from rlsweep.envs.adapters.single import layers
from rlsweep.envs.adapters.vec_env import RawRow, Sampler, TimeStep
from rlsweep.envs.adapters.vector import BatchedEnv, FirstOfBatch, info_at, part_at
from rlsweep.envs.faults import Interruption, is_env_fault
from rlsweep.envs.seeds import seed_global_random_state
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.watchdog import Watch, close_env

_Call = TypeVar("_Call")

MOST_CALLS = 256
LEAST_CALLS = 10
"""However slow the env is. Only what these show goes into an id."""
_BUDGET_S = 0.25
_SUMS = 6
# A few roundings of a float32, and how far a chaotic env may magnify them in one step.
_ROUNDING, _GROWTH = 2e-6, 1e5
_LEAST_SCALE = 0.05

Row = list[float]
"""One call: its episode, a sum of its actions, its reward, its ends, and sums of what was seen."""


class Call(NamedTuple):
    row: Row
    episode: int
    reports: Any
    """As an env with many agents gives them."""


@dataclass(frozen=True)
class Probe:
    """Episode ``n`` is reset with the seed ``n``, from which its random actions are drawn too.

    The digest of a call is a few sums, since a hash could not allow for rounding.
    """

    digest: str
    """``[calls, 4 + _SUMS]`` float32, in base64."""
    confirmed: bool = field(default=False, compare=False)
    """Whether new processes were seen to repeat it."""

    @classmethod
    def of(cls, rows: Sequence[Row]) -> Self:
        clipped = np.clip(np.nan_to_num(rows[:MOST_CALLS]), -1e38, 1e38)
        return cls(base64.b64encode(clipped.astype("<f4").tobytes()).decode())

    @property
    def rows(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.digest), "<f4").reshape(-1, 4 + _SUMS)

    def difference(self, other: "Probe") -> str | None:
        """The first that is more than rounding, in the calls that both have made."""
        ours, theirs = self.rows.astype(float), other.rows.astype(float)
        scale = np.abs(ours[: len(theirs), 2:]).max(axis=0, initial=_LEAST_SCALE)
        for episode in np.unique(ours[:, 0]):
            allowed = _ROUNDING
            pairs = zip(*(rows[rows[:, 0] == episode] for rows in (ours, theirs)), strict=False)
            for step, (a, b) in enumerate(pairs):
                if a[1] != b[1]:  # Another NumPy may draw other actions.
                    break
                errors = np.abs(a[2:] - b[2:]) / scale
                if errors.max() > allowed:
                    what = ("reward", "ending", "observation")[min(2, (errors > allowed).argmax())]
                    when = f"at step {step}" if step else "after reset"
                    return f"the same seed and actions give another {what} {when}"
                allowed = max(allowed, _GROWTH * errors.max())
        return None


def record_new(
    make: Callable[[], gym.Env], watch: Watch, observations: ObservationCodec, actions: ActionCodec
) -> Probe:
    """The probe of a copy that has played nothing before."""
    seed_global_random_state(0)
    with watch.call():
        env = make()
    try:
        calls = play(env, watch, observations, actions)
        return Probe.of([*islice(calls, LEAST_CALLS), *within(calls, MOST_CALLS - LEAST_CALLS)])
    finally:
        close_env(env, watch)


def within(calls: Iterator[_Call], most: int, budget_s: float = _BUDGET_S) -> Iterator[_Call]:
    deadline = time.monotonic() + budget_s
    for row in islice(calls, most):
        yield row
        if time.monotonic() > deadline:
            return


def play(
    env: gym.Env, watch: Watch, observations: ObservationCodec, actions: ActionCodec
) -> Iterator[Row]:
    return (call.row for call in play_calls(env, watch, observations, actions))


def play_calls(
    env: gym.Env, watch: Watch, observations: ObservationCodec, actions: ActionCodec
) -> Iterator[Call]:
    """Goes on until the env's first fault, which the check meets too, and explains better."""
    probed = _Probed(env, watch, observations, actions)
    try:
        for _ in Sampler(probed).run(probed.random_actions):
            yield probed.call
    except BaseException as error:
        if isinstance(error, FileNotFoundError | BdbQuit | Interruption) or not is_env_fault(error):
            raise


class _Probed:
    """A VecEnv over an env that is still being loaded. It digests what the env itself returns,
    not the codec's rows, whose layout depends on what is taken for a camera. Its rows are the
    agents that act, and hold only their masks."""

    num_envs, rows_are_envs, endless = 1, False, False

    def __init__(
        self, env: gym.Env, watch: Watch, observations: ObservationCodec, actions: ActionCodec
    ) -> None:
        self._env, self._watch, self._actions = env, watch, actions
        self._masks = MaskReader(env, observations, actions) if observations.mask_size else None
        self._parts = sorted(observations.parts, key=lambda part: repr(part.path))

    def random_actions(self, step: TimeStep) -> list[Any]:
        return [self._actions.random(self._rng, mask if self._masks else None) for mask in step.obs]

    def reset(self, episode_index: int) -> TimeStep:
        seed_global_random_state(episode_index)
        self._episode, self._rng = episode_index, np.random.default_rng(episode_index)
        with self._watch.call():
            result = _reset(self._env, episode_index)
        return self._digest([], *result)

    def step(self, actions: Any) -> TimeStep:
        pairs = zip(self._acting, actions, strict=True)
        decoded = {raw.agent: self._actions.decode(action) for raw, action in pairs}
        with self._watch.call():
            result = _step(self._env, decoded)
        return self._digest(actions, *result)

    def raw(self, row: int) -> RawRow:
        return self._acting[row]

    def _digest(self, actions: list[Any], reports: Any, over: bool) -> TimeStep:
        reward_sum, end_sum, seen, masks = 0.0, 0.0, list[Any](), list[Any]()
        self._acting: list[RawRow] = []
        for agent, *result in reports:
            observation, reward, terminated, truncated, info = result
            reward_sum += float(np.asarray(reward).item())
            end_sum += bool(terminated) + 2 * bool(truncated)
            seen += [part.read(observation) for part in self._parts]
            if not (terminated or truncated):
                if self._masks:
                    with self._watch.call():
                        self._masks.read(result)
                    seen.append(self._masks.mask)
                masks.append(self._masks.mask if self._masks else ())
                self._acting.append(RawRow(agent, observation, info))
        row: Row = [self._episode, _sums(actions).sum(), reward_sum, end_sum, *_sums(seen)]
        self.call = Call(row, self._episode, reports)
        ids = np.arange(len(masks))
        return TimeStep(ids, np.array(masks), np.zeros(len(ids)), ids >= 0, [], len(actions), over)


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
    return np.bincount(places % _SUMS, values * (1 + places * 0.6180339887 % 1), _SUMS)
