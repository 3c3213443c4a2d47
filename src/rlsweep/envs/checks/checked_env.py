"""One env as a VecEnv whose every call is timed, watched, and checked against the contract."""

import time
from collections.abc import Callable
from typing import Any, Self

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.info import dotted_keys
from rlsweep.envs.adapters.masks import MaskReader, ignored_mask, mask_source
from rlsweep.envs.adapters.single import layers
from rlsweep.envs.adapters.state import shared_counters
from rlsweep.envs.adapters.vec_env import RawRow, RowEnd, TimeStep
from rlsweep.envs.checks.contract import check_result, checked_leaves, first_index
from rlsweep.envs.checks.diagnosis import Call
from rlsweep.envs.checks.moves import WatchedAction
from rlsweep.envs.checks.wrappers import LayerCall, overhear
from rlsweep.envs.faults import definition_line, is_env_fault, return_line
from rlsweep.envs.loading.build_errors import explain_build_error
from rlsweep.envs.loading.edits import FileGuard
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, episode_seed
from rlsweep.envs.spaces.observations import KeyPath, key_name
from rlsweep.envs.watchdog import Watch, close_env
from rlsweep.errors import InputError

BOUNDS_REMEDY = "Training uses it unclipped. Widen observation_space, or clip the value."
_ID, _ACTS = np.zeros(1, int), np.ones(1, bool)


class CheckedEnv:
    """Fatal faults are raised as InputError; the others gather in ``warnings`` and ``fixes``."""

    num_envs, rows_are_envs, endless = 1, True, False

    def __init__(self, resolved: ResolvedEnv, request: EnvRequest, timeout_s: float) -> None:
        self.resolved, self.request, self.timeout_s = resolved, request, timeout_s
        self.warnings: dict[KeyPath | str, str] = {}
        self.ranges: dict[KeyPath, tuple[float, float]] = {}
        """The least and the greatest value seen in each camera."""
        self._cameras = {p.path for p in resolved.observations.parts if p.kind == "image"}
        self.fixes: dict[str, str] = {}
        self.times_s: dict[str, list[float]] = {"reset": [], "step": []}
        self.episode = self.steps = 0
        self.info: Any = {}
        self.info_keys: set[str] = set()
        """Those of any step."""
        self.mask_source: str | None = None
        self.skips_reset: str | None = None
        """A wrapper whose reset has not reached the env."""
        self.checks_steps = True
        """Without, a step is taken at full speed, and shows only whether the episode has ended."""
        self.first_action = WatchedAction()
        self._watch = Watch(timeout_s)
        FileGuard(resolved.snapshot, self._watch)
        self._heard: dict[tuple[int, str], Any] = {}
        self._last_leaves: dict[KeyPath, tuple[np.ndarray, bytes]] = {}

    def __enter__(self) -> Self:
        try:
            with self._watch.call():
                self.env = self.resolved.make()
        except BaseException as error:
            self._watch.stop()
            if is_env_fault(error):
                raise explain_build_error(error, self.request, self._watch.timeout_s) from error
            raise
        self.bare, codecs = self.env.unwrapped, (self.resolved.observations, self.resolved.actions)
        self._masks = MaskReader(self.env, *codecs) if codecs[0].mask_size else None
        self._counters = shared_counters(self.env)
        self._layers = list(layers(self.env))
        if self.bare is not self.env:
            overhear(self._layers, self._hear)
        return self

    def __exit__(self, *exception: object) -> None:
        self._counters.restore()
        close_env(self.env, self._watch)
        self._watch.stop()

    def place(self, method: str, find: Callable[[Any], str | None] = definition_line) -> str:
        return find(getattr(type(self.bare), method)) or self.request.place("env")

    @property
    def mask(self) -> np.ndarray | None:
        return self._masks.mask if self._masks else None

    def reset(self, episode_index: int) -> TimeStep:
        self.episode, self.steps, self._return = episode_index, 0, 0.0
        obs, (self.info,) = self._call("reset", seed=episode_seed(0, Stream.CHECK, 0, self.episode))
        if self.episode == 0:
            keys = getattr(self.env.observation_space, "spaces", ())
            self.mask_source = mask_source(self.env, (keys, self.info))
        deepest = max((depth for depth, method in self._heard if method == "reset"), default=None)
        if deepest is not None and deepest < len(self._layers) - 1:
            self.skips_reset = type(self._layers[deepest]).__name__
        self._last = TimeStep(_ID, obs[None], [0.0], _ACTS, [], 0)
        return self._last

    def step(self, actions: Any) -> TimeStep:
        self.steps += 1
        action = self.resolved.actions.decode(actions[0])
        if not self.checks_steps:
            return self._step_unchecked(action)
        if type(action) is int and not self.times_s["step"]:
            action = self.first_action = WatchedAction(action)
        nothing_legal = self._masks is not None and self._masks.was_empty
        obs, (reward, terminated, truncated, self.info) = self._call("step", action)
        if nothing_legal and not (terminated or truncated):
            cause = f"the action mask left no legal action, so any was taken ({self._when()})."
            remedy = "Give 1 for each legal choice, and add an action that does nothing if need be."
            self.warnings.setdefault("mask", str(InputError(self.place("step"), cause, remedy)))
        reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        self._return += reward
        self.info_keys.update(dotted_keys(self.info))
        self._last = TimeStep(_ID, obs[None], [reward], _ACTS, [], 1)
        return self._ended(terminated) if terminated or truncated else self._last

    def raw(self, row: int) -> RawRow:
        return RawRow(None, self._obs, self.info)

    def _step_unchecked(self, action: Any) -> TimeStep:
        self._watch.ticks += 1
        try:
            result = self._obs, reward, terminated, truncated, self.info = self.env.step(action)
            if self._masks:
                self._masks.read(result)
            self._return += reward  # type: ignore[operator]
        except BaseException as error:
            if not is_env_fault(error):
                raise
            raise self._explain(error, "step", action) from error
        finally:
            self._watch.ticks += 1
        return self._ended(terminated) if terminated or truncated else self._last

    def _ended(self, terminated: Any) -> TimeStep:
        keys, success = tuple(dotted_keys(self.info)), self.info.get("is_success")
        self.info_keys.update(keys)
        bare = self._heard.get((len(self._layers) - 1, "step"), ())
        record = {
            "episode_return": float(np.sum(self._return)),
            "episode_length": self.steps,
            "is_success": None if success is None else bool(np.all(success)),
            "info_keys": keys,
            "cut_itself": len(bare) > 3 and bool(np.all(bare[3])),
        }
        end = RowEnd(0, bool(terminated), self._last.obs[0], self.info, record)
        return self._last._replace(acts=~_ACTS, ends=[end], over=True)

    def _hear(self, call: LayerCall) -> None:
        self._heard[call.depth, call.method] = call.result

    def _call(self, name: str, *action: Any, **seed: int) -> tuple[np.ndarray, Any]:
        self._heard.clear()
        try:
            try:
                with self._watch.call():
                    start = time.perf_counter()
                    result = getattr(self.env, name)(*action, **seed)
                    self.times_s[name].append(time.perf_counter() - start)
            except Exception:
                # A wrapper, such as the time limit, trips over what the env itself got wrong.
                if (key := (len(self._layers) - 1, name)) in self._heard:
                    check_result(name, self._heard[key])
                raise
            check_result(name, result)
            self._obs = result[0]
            self._inspect(self._obs, name)
            if self._masks:
                with self._watch.call():
                    self._masks.read(result)
            return (self._masks or self.resolved.observations).encode(result[0]), result[1:]
        except BaseException as error:
            if not is_env_fault(error):
                raise
            raise self._explain(error, name, *action) from error

    def _inspect(self, raw: Any, name: str) -> None:
        for path, leaf, value in checked_leaves(raw, self.env.observation_space):
            if value.dtype == np.float64 and value.ndim:
                self.fixes.setdefault(
                    "float64", f"{key_name(path)} is float64; it becomes float32."
                )
            last, content = self._last_leaves.get(path, (value, None))
            if content is not None and last.tobytes() != content:
                fix = f"{key_name(path)} is one array, reused between steps; it is copied."
                self.fixes.setdefault("reused", fix)
            self._last_leaves[path] = value, value.tobytes()
            if path in self._cameras:
                low, high = self.ranges.get(path, (np.inf, -np.inf))
                self.ranges[path] = min(low, float(value.min())), max(high, float(value.max()))
            if isinstance(leaf, gym.spaces.Box) and path not in self.warnings:
                self._check_bounds(path, leaf, value, name)

    def _check_bounds(self, path: KeyPath, box: Any, value: np.ndarray, name: str) -> None:
        if found := out_of_bounds(path, box, value):
            place, cause = self.place(name, return_line), f"{found} ({self._when()})."
            self.warnings[path] = str(InputError(place, cause, BOUNDS_REMEDY))

    def _explain(self, error: BaseException, name: str, action: Any = None) -> InputError:
        place, config = self.request.place("env"), self.request.config
        mask = ignored_mask(self.env, self.info, self.resolved.observations, self.resolved.actions)
        call = Call(self.env, name, self._when(), place, config, self.timeout_s, action, mask)
        explained = call.explain(error)
        if action is self.first_action and not (self.times_s["step"] or mask):
            self.first_action.refuse_strings(error, explained.place, explained.cause)
        return explained

    def _when(self) -> str:
        return f"episode {self.episode}, " + (f"step {self.steps}" if self.steps else "at reset")


def out_of_bounds(path: KeyPath, box: Any, value: np.ndarray) -> str | None:
    rounded = value.astype(box.dtype) if box.dtype.kind == "f" else value
    if not (outside := (rounded < box.low) | (rounded > box.high)).any():
        return None
    index = first_index(outside)
    bounds = f"[{box.low[index]:g}, {box.high[index]:g}]"
    return f"{key_name(path, index)} is {value[index]:g}, out of its space's bounds {bounds}"
