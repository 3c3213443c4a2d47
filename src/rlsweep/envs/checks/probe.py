"""An env under examination: every call is timed, watched, and checked against the contract."""

import time
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, Self

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.masks import MaskReader, ignored_mask
from rlsweep.envs.adapters.state import shared_counters
from rlsweep.envs.checks.contract import check_result, checked_leaves, first_index
from rlsweep.envs.checks.diagnosis import Call
from rlsweep.envs.checks.moves import WatchedAction
from rlsweep.envs.faults import definition_line, is_env_fault, return_line
from rlsweep.envs.loading.build_errors import explain_build_error
from rlsweep.envs.loading.edits import FileGuard
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, episode_seed
from rlsweep.envs.spaces.observations import KeyPath, key_name
from rlsweep.envs.watchdog import Watch, close_env
from rlsweep.errors import InputError


class Probe:
    """Fatal faults are raised as InputError; the others gather in ``warnings`` and ``fixes``."""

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
        self.unchecked_return: Any = 0.0
        self.first_action = WatchedAction()
        self._watch = Watch(timeout_s)
        FileGuard(resolved.snapshot, self._watch)
        self._bare_results: list[Any] = []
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
        if self.bare is not self.env:
            for name in ("reset", "step"):
                setattr(self.bare, name, self._overheard(getattr(self.bare, name)))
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

    @property
    def cut_itself(self) -> bool:
        """Whether the env inside the wrappers truncated the latest step."""
        return any(len(result) > 3 and bool(np.all(result[3])) for result in self._bare_results)

    def ignored_mask(self) -> str | None:
        return ignored_mask(self.env, self.info, self.resolved.observations, self.resolved.actions)

    def reset(self, episode: int) -> np.ndarray:
        self.episode, self.steps = episode, 0
        flat, (self.info,) = self._call("reset", seed=episode_seed(0, Stream.CHECK, 0, episode))
        return flat

    def step(self, action: Any) -> tuple[np.ndarray, float, bool]:
        """(flat observation, reward, whether the episode is over) for an internal action."""
        self.steps += 1
        action = self.resolved.actions.decode(action)
        if type(action) is int and not self.times_s["step"]:
            action = self.first_action = WatchedAction(action)
        nothing_legal = self._masks is not None and self._masks.was_empty
        flat, rest = self._call("step", action)
        reward, terminated, truncated, self.info = rest
        if nothing_legal and not (terminated or truncated):
            cause = f"the action mask left no legal action, so any was taken ({self._when()})."
            remedy = "Give 1 for each legal choice, and add an action that does nothing if need be."
            self.warnings.setdefault("mask", str(InputError(self.place("step"), cause, remedy)))
        reward = reward.item() if isinstance(reward, np.ndarray) else reward
        return flat, float(reward), bool(terminated or truncated)

    def _call(self, name: str, *action: Any, **seed: int) -> tuple[np.ndarray, Any]:
        self._bare_results.clear()
        try:
            try:
                with self._watch.call():
                    start = time.perf_counter()
                    result = getattr(self.env, name)(*action, **seed)
                    self.times_s[name].append(time.perf_counter() - start)
            except Exception:
                # A wrapper, such as the time limit, trips over what the env itself got wrong.
                for bare_result in self._bare_results:
                    check_result(name, bare_result)
                raise
            check_result(name, result)
            self._inspect(result[0], name)
            if self._masks:
                with self._watch.call():
                    self._masks.read(result)
            return (self._masks or self.resolved.observations).encode(result[0]), result[1:]
        except BaseException as error:
            if not is_env_fault(error):
                raise
            raise self._explain(error, name, *action) from error

    def run_on(self, actions: Iterable[Any]) -> bool:
        """Whether the episode ends within these steps, taken unchecked and so at full speed."""
        action, step = None, self._masks.after(self.env.step) if self._masks else self.env.step
        try:
            for action in actions:
                self.steps += 1
                self._watch.ticks += 1
                try:
                    _, reward, terminated, truncated, self.info = step(action)
                finally:
                    self._watch.ticks += 1
                self.unchecked_return += reward
                if terminated or truncated:
                    return True
        except BaseException as error:
            if not is_env_fault(error):
                raise
            raise self._explain(error, "step", action) from error
        return False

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
        rounded = value.astype(box.dtype) if box.dtype.kind == "f" else value
        if (outside := (rounded < box.low) | (rounded > box.high)).any():
            index = first_index(outside)
            cause = (
                f"{key_name(path, index)} is {value[index]:g}, out of its space's bounds "
                f"[{box.low[index]:g}, {box.high[index]:g}] ({self._when()})."
            )
            remedy = "Training uses it unclipped. Widen observation_space, or clip the value."
            self.warnings[path] = str(InputError(self.place(name, return_line), cause, remedy))

    def _explain(self, error: BaseException, name: str, action: Any = None) -> InputError:
        place, config = self.request.place("env"), self.request.config
        mask = self.ignored_mask()
        call = Call(self.env, name, self._when(), place, config, self.timeout_s, action, mask)
        explained = call.explain(error)
        if action is self.first_action and not (self.times_s["step"] or mask):
            self.first_action.refuse_strings(error, explained.place, explained.cause)
        return explained

    def _when(self) -> str:
        return f"episode {self.episode}, " + (f"step {self.steps}" if self.steps else "at reset")

    def _overheard(self, method: Callable[..., Any]) -> Callable[..., Any]:
        # Gymnasium's own checker reads the signature.
        @wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            self._bare_results[:] = [method(*arguments, **keywords)]
            return self._bare_results[0]

        return call
