"""A vector env, whatever its autoreset mode: behind Gymnasium's methods, and as a VecEnv."""

from collections import deque
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from itertools import islice
from math import isfinite
from typing import TYPE_CHECKING, Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import concatenate, create_empty_array

from rlsweep.envs.adapters.info import InfoRecorder
from rlsweep.envs.adapters.vec_env import RawRow, RowEnd, Sampler, TimeStep, random_actions
from rlsweep.envs.checks.contract import NAN_REMEDY, SpaceViolation
from rlsweep.envs.faults import BuildError
from rlsweep.envs.subprocess_env.attributes import set_attributes
from rlsweep.envs.subprocess_env.gym_compat import comes_from

if TYPE_CHECKING:
    from rlsweep.envs.adapters.seeded import SeededEnv

DEFAULT_BLOCK = 16
# A block can be rebuilt only by replaying it from a seeded reset. So it gets a new one once it has
# taken this many steps, and finished so many episodes an env that cutting one more hardly counts.
RESEED_STEPS, RESEED_EPISODES = 10_000, 20
# Only such a reset can begin a lesson, since otherwise the block resets its envs out of our sight.
LESSON_EPISODES = 4
# Where no episode ends within this many steps, to misread one step of each does little harm.
_STEPS_TO_FIND_AUTORESET, _ENDS_TO_FIND_AUTORESET = 2000, 8
_FINAL_OBS = ("final_obs", "final_observation", "terminal_observation")


def is_vector_env(made: Any) -> bool:
    return isinstance(made, gym.vector.VectorEnv) or comes_from(made, "envpool")


class BatchedEnv(gym.Env):
    """Its spaces are those of one env, while reset and step pass batches.

    ``step`` adds a sixth value: the last observation and info of each env that ended and has been
    reset already. It is None if such envs are reset by the next step, which ignores their action.
    A last observation that the env does not give is replaced by the one before it.
    ``rebuild`` makes the env anew from a seed, for one that takes it only then.
    """

    def __init__(self, vector: Any, rebuild: Callable[[int], Any] | None, resizable: bool) -> None:
        self.vector, self._rebuild, self.resizable = vector, rebuild, resizable
        if comes_from(vector, "envpool") and (rebuild is None or vector.is_async):
            raise BuildError(
                "env",
                "an EnvPool env must get its seed when it is made, and step all its envs at once.",
                "Write `def make(num_envs, seed)`, and pass both but no batch_size to "
                "envpool.make_gymnasium.",
            )
        self.size = int(getattr(vector, "num_envs", 0) or len(vector))
        for name in ("observation_space", "action_space"):
            setattr(self, name, getattr(vector, f"single_{name}", getattr(vector, name)))
        self.metadata = dict(vector.metadata)
        # SyncVectorEnv's metadata is shared with every other one over the same class.
        mode = getattr(vector.unwrapped, "autoreset_mode", self.metadata.get("autoreset_mode"))
        mode = mode or (AutoresetMode.NEXT_STEP if self._is_pool else None)
        self.autoreset_mode = AutoresetMode(mode) if mode else None
        self._masks = _mask_method(vector)
        self.attributes: Mapping[str, Any] = {}
        """Those of a curriculum, which a rebuilt env must get again."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if self._rebuild is not None and seed is not None:
            self.vector.close()
            self.vector = self._rebuild(seed)
            self._masks = _mask_method(self.vector)
            set_attributes(self.vector, self.attributes)
        seen, infos = self.vector.reset() if self._is_pool else self.vector.reset(seed=seed)
        self._previous = deepcopy(seen)
        return seen, self._with_masks(infos)

    def step(self, action: Any) -> Any:
        seen, rewards, terminated, truncated, infos = self.vector.step(action)
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            return seen, rewards, terminated, truncated, self._with_masks(infos), None
        ended = np.flatnonzero(done := np.logical_or(terminated, truncated)).tolist()
        if self.autoreset_mode is None:
            if not any(key in info_at(infos, n) for n in ended for key in _FINAL_OBS):
                return seen, rewards, terminated, truncated, self._with_masks(infos), None
            self.autoreset_mode = AutoresetMode.SAME_STEP
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            last = {n: self._final(info_at(infos, n), n) for n in ended}
            self._previous = deepcopy(seen)
        else:
            final = self._with_masks(infos) if ended else infos
            last = {n: (part_at(seen, n), info_at(final, n)) for n in ended}
            if ended:
                rewards, terminated, truncated = map(np.array, (rewards, terminated, truncated))
                seen, fresh = self.vector.reset(options={"reset_mask": done})
                infos = [info_at(fresh if n in last else infos, n) for n in range(self.size)]
        return seen, rewards, terminated, truncated, self._with_masks(infos), last

    def batched(self, actions: list[Any]) -> Any:
        space = self.action_space
        return concatenate(space, actions, create_empty_array(space, self.size))

    def render(self) -> Any:
        frames = self.vector.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.vector.close()

    def _final(self, info: dict[str, Any], index: int) -> tuple[Any, dict[str, Any]]:
        given = [info[key] for key in _FINAL_OBS if info.get(key) is not None]
        return given[0] if given else part_at(self._previous, index), info.get("final_info") or info

    def _with_masks(self, infos: Any) -> Any:
        if self._masks is None:
            return infos
        return [info_at(infos, n) | {"action_mask": mask} for n, mask in enumerate(self._masks())]

    @property
    def _is_pool(self) -> bool:
        return comes_from(self.vector, "envpool")


def _mask_method(vector: Any) -> Callable[[], Any] | None:
    """What gives a mask for each env: the vector env's own action_masks, or its copies'."""
    layer = vector
    while not _has_masks(layer) and isinstance(layer, gym.vector.VectorWrapper):
        layer = layer.env
    if _has_masks(layer):
        return layer.action_masks if callable(layer.action_masks) else lambda: layer.action_masks
    has_copies = isinstance(layer, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
    if has_copies and all(layer.call("has_wrapper_attr", "action_masks")):
        return partial(layer.call, "action_masks")
    return None


def _has_masks(layer: Any) -> bool:
    return "action_masks" in {*dir(type(layer)), *vars(layer)}


class FirstOfBatch(gym.Wrapper):
    """One episode at a time, for the check and evaluation. The other envs copy its actions."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        seen, infos = self.env.reset(seed=seed)
        return part_at(seen, 0), info_at(infos, 0)

    def step(self, action: Any) -> Any:
        block: Any = self.env
        seen, rewards, ended, cut, infos, last = block.step(block.batched([action] * block.size))
        observation, info = (last or {}).get(0) or (part_at(seen, 0), info_at(infos, 0))
        return observation, float(rewards[0]), bool(ended[0]), bool(cut[0]), info


class VectorEnvAdapter:
    """A block of a vector env as a VecEnv.

    An env that ends has a row for its last observation. That of its next episode's first comes
    with the next step, or if the env is reset at once, later in the same time step.
    """

    rows_are_envs, endless = True, False

    def __init__(self, env: "SeededEnv") -> None:
        self._env, resolved = env, env.resolved
        self._block = cast(BatchedEnv, env.env.unwrapped)
        self.num_envs, self._codec = self._block.size, resolved.observations
        self._ids, self._all = np.arange(self.num_envs), np.ones(self.num_envs, bool)
        self._recorders = [
            InfoRecorder(resolved.record_info, resolved.info_reductions) for _ in self._ids
        ]
        first, *others = self._codec.parts
        self._is_plain = first.kind == "values" and not (others or first.path)
        self._is_plain &= not self._codec.mask_size
        if self._block.autoreset_mode is None:
            self._block.autoreset_mode = self._find_autoreset_mode()

    def reset(self, episode_index: int) -> TimeStep:
        self._returns, self._began = np.zeros(self.num_envs), [0] * self.num_envs
        self._resetting: list[int] = []
        self._episodes = 0
        for recorder in self._recorders:
            recorder.reset()
        self._env.begin(episode_index)
        return self._env.call("reset", self._reset)

    def step(self, actions: np.ndarray) -> TimeStep:
        self._env.episode_length += 1
        return self._env.call("step", self._step, actions[-self.num_envs :])

    def raw(self, row: int) -> RawRow:
        seen, infos, last = self._raw
        if row < len(last):
            return RawRow(None, *list(last.values())[row])
        return RawRow(None, part_at(seen, row - len(last)), info_at(infos, row - len(last)))

    def _reset(self) -> TimeStep:
        seen, infos = self._env.env.reset(seed=self._env.seed(self._env.episode_index))
        self._raw: tuple[Any, Any, dict[int, Any]] = seen, infos, {}
        obs = self._encoded(seen, infos, {})
        return TimeStep(self._ids, obs, np.zeros(self.num_envs), self._all, [], 0)

    def _step(self, actions: np.ndarray) -> TimeStep:
        codec = self._env.resolved.actions
        if codec.kind == "discrete":
            given = actions + start if (start := codec.starts[0]) else actions.copy()
        else:
            given = self._block.batched([codec.decode(action) for action in actions])
        result: Any = self._env.env.step(given)
        seen, rewards, terminated, truncated, infos, last = result
        self._raw = seen, infos, last or {}
        rewards, done = np.array(rewards, np.float64), np.logical_or(terminated, truncated)
        if not isfinite(rewards.dot(rewards)):
            raise SpaceViolation(
                f"the reward is {rewards[np.isfinite(rewards).argmin()]}", NAN_REMEDY
            )
        self._returns += rewards
        if self._recorders[0].reductions:
            for n, recorder in enumerate(self._recorders):
                recorder.add(last[n][1] if last and n in last else info_at(infos, n))
        for n in self._resetting:  # This step was their reset.
            self._begin(n)
        env_steps = self.num_envs - len(self._resetting)
        if not np.count_nonzero(done):
            self._resetting, obs = [], self._encoded(seen, infos, {})
            return TimeStep(self._ids, obs, rewards, self._all, [], env_steps)
        ended = {n: bool(terminated[n]) for n in done.nonzero()[0].tolist()}
        obs = self._encoded(seen, infos, {} if last else ended)
        if last:
            step = self._with_last_rows(obs, rewards, ended, last)
        else:
            self._resetting = list(ended)
            ends = [self._end(n, n, ended[n], obs[n], info_at(infos, n)) for n in ended]
            step = TimeStep(self._ids, obs, rewards, ~done, ends, env_steps)
        is_due, each = self._env.episode_length >= RESEED_STEPS, self._episodes / self.num_envs
        if (is_due and each >= RESEED_EPISODES) or (
            self._env.is_behind and each >= LESSON_EPISODES
        ):
            return step._replace(acts=np.zeros_like(step.acts), over=True)
        return step

    def _with_last_rows(
        self, obs: np.ndarray, rewards: np.ndarray, ended: dict[int, bool], last: dict[int, Any]
    ) -> TimeStep:
        finals, ends = self._codec.empty(len(ended)), []
        for row, (n, terminated) in enumerate(ended.items()):
            self._env.encode((last[n][0], 0.0, terminated, True, last[n][1]), finals[row])
            ends.append(self._end(row, n, terminated, finals[row], last[n][1]))
            self._begin(n)
        self._env.require_all_finite(finals)
        ids = np.concatenate([list(ended), self._ids])
        acts = np.arange(len(ids)) >= len(ended)
        return TimeStep(ids, np.concatenate([finals, obs]), rewards[ids], acts, ends, self.num_envs)

    def _begin(self, n: int) -> None:
        self._returns[n], self._began[n] = 0.0, self._env.episode_length
        self._recorders[n].reset()

    def _end(self, row: int, n: int, terminated: bool, obs: np.ndarray, info: Any) -> RowEnd:
        self._episodes += 1
        record = {
            "env_index": self._env.env_index + n,
            "episode_return": float(self._returns[n]),
            "episode_length": self._env.episode_length - self._began[n],
            "terminated": terminated,
            **self._env.lesson_columns,
            **(self._recorders[n].recorded(info) if info or self._recorders[n].reductions else {}),
        }
        return RowEnd(row, terminated, obs, info, record)

    def _encoded(self, seen: Any, infos: Any, ended: dict[int, bool]) -> np.ndarray:
        """``ended`` has the envs that show their last observation, and whether each terminated."""
        if self._is_plain:
            obs = np.array(seen, np.float32, order="C").reshape(self.num_envs, self._codec.size)
        else:
            obs = self._codec.empty(self.num_envs)
            for n, row in enumerate(obs):
                info = info_at(infos, n) if self._codec.mask_size else {}
                self._env.encode((part_at(seen, n), 0.0, ended.get(n), n in ended, info), row)
        self._env.require_all_finite(obs)
        return obs

    def _find_autoreset_mode(self) -> AutoresetMode:
        """For an env that does not say. A step that only resets pays nothing, ends nothing and
        ignores its action, and it is that step which shows where episodes start."""
        resolved, rng = self._env.resolved, np.random.default_rng(0)
        taken: list[np.ndarray] = []

        def at_random(step: TimeStep) -> np.ndarray:
            taken.append(random_actions(resolved.observations, resolved.actions, rng, step.obs))
            return taken[-1]

        steps = islice(Sampler(self).run(at_random), _STEPS_TO_FIND_AUTORESET)
        first = before = next(steps)
        ends, after_ends = 0, list[tuple[int, TimeStep, TimeStep]]()
        for number, step in enumerate(steps):
            if self._block.autoreset_mode:  # It gave a last observation in its infos.
                return self._block.autoreset_mode
            if (ended := ~before.acts).any() and not before.over:
                if np.any(step.rewards, where=ended) or not step.acts[ended].all():
                    return AutoresetMode.SAME_STEP
                after_ends.append((number, before, step))
                if (ends := ends + ended.sum()) >= _ENDS_TO_FIND_AUTORESET:
                    break
            before = step
        if not after_ends:
            return AutoresetMode.NEXT_STEP
        number, before, step = after_ends[0]
        ended = ~before.acts
        at_once, later = (np.array_equal(s.obs[ended], first.obs[ended]) for s in (before, step))
        if at_once != later:
            return AutoresetMode.SAME_STEP if at_once else AutoresetMode.NEXT_STEP

        def outcome(actions: np.ndarray) -> np.ndarray:
            [last] = deque(Sampler(self).replay([*taken[:number], actions]), maxlen=1)
            return last.obs[ended]

        if np.array_equal(outcome(taken[number]), step.obs[ended]):  # Or it ignores its seed.
            for _ in range(_ENDS_TO_FIND_AUTORESET):
                others = taken[number].copy()
                others[ended] = random_actions(
                    resolved.observations, resolved.actions, rng, before.obs[ended]
                )
                if not np.array_equal(others, taken[number]):
                    same = np.array_equal(outcome(others), step.obs[ended])
                    return AutoresetMode.NEXT_STEP if same else AutoresetMode.SAME_STEP
        return AutoresetMode.NEXT_STEP


def part_at(batch: Any, index: int) -> Any:
    """A copy of one env's observation."""
    if isinstance(batch, Mapping):
        return {key: part_at(part, index) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(part_at(part, index) for part in batch)
    return np.array(batch[index])


def info_at(infos: Any, index: int) -> dict[str, Any]:
    """One env's info. In a batch, ``_key`` says which envs have ``key``."""
    if not isinstance(infos, Mapping):
        return {} if infos is None or not len(infos) else infos[index] or {}
    found = {}
    for key, values in infos.items():
        has = infos.get(f"_{key}")
        if not str(key).startswith("_") and (has is None or has[index]):
            if isinstance(values, Mapping):
                found[key] = info_at(values, index)
            elif isinstance(values, list | tuple) or np.ndim(values):
                found[key] = values[index]
    return found
