"""An env under examination: every call is timed, watched, and checked against the contract."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, Self

import gymnasium as gym
import numpy as np

from rlsweep.envs.checks.contract import (
    Breach,
    brief,
    check_reset_result,
    check_step_result,
    checked_leaves,
    first_index,
)
from rlsweep.envs.checks.moves import WatchedAction
from rlsweep.envs.faults import definition_line, env_line, is_env_fault, one_line, return_line
from rlsweep.envs.loading.build_errors import (
    HANG_REMEDY,
    explain_build_error,
    indented_traceback,
)
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, episode_seed
from rlsweep.envs.spaces.observations import KeyPath, key_name
from rlsweep.envs.watchdog import Hang, Watch
from rlsweep.errors import InputError

_RESULT_CHECKS = {"reset": check_reset_result, "step": check_step_result}


class Probe:
    """Fatal faults are raised as InputError; the others gather in ``warnings`` and ``fixes``."""

    def __init__(self, resolved: ResolvedEnv, request: EnvRequest, timeout_s: float) -> None:
        self.resolved, self.request = resolved, request
        self.warnings: dict[KeyPath, str] = {}
        self.fixes: dict[str, str] = {}
        self.times_s: dict[str, list[float]] = {"reset": [], "step": []}
        self.episode = self.steps = 0
        self.info: Any = {}
        self.first_action = WatchedAction()
        self._watch = Watch(timeout_s)
        self._bare_results: list[Any] = []
        self._last_leaves: dict[KeyPath, tuple[np.ndarray, bytes]] = {}

    def __enter__(self) -> Self:
        try:
            with self._watch.call():
                self.env = self.resolved.make()
        except BaseException as error:
            self._watch.stop()
            if is_env_fault(error) or isinstance(error, Hang):
                raise explain_build_error(error, self.request, self._watch.timeout_s) from error
            raise
        self.bare = self.env.unwrapped
        if self.bare is not self.env:
            for name in _RESULT_CHECKS:
                setattr(self.bare, name, self._overheard(getattr(self.bare, name)))
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(Exception, Hang), self._watch.call():
            self.env.close()
        self._watch.stop()

    def place(self, method: str, find: Callable[[Any], str | None] = definition_line) -> str:
        return find(getattr(type(self.bare), method)) or self.request.place("env")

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
        flat, rest = self._call("step", action)
        reward, terminated, truncated, self.info = rest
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
                    _RESULT_CHECKS[name](bare_result)
                raise
            _RESULT_CHECKS[name](result)
            self._inspect(result[0], name)
            return self.resolved.observations.encode(result[0]), result[1:]
        except Breach as breach:
            place = self.place(name, return_line)
            raise InputError(place, f"{breach.cause} ({self._when()}).", breach.remedy) from None
        except BaseException as error:
            if is_env_fault(error) or isinstance(error, Hang):
                raise self._explain(error, name, action) from error
            raise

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
            remedy = "It is used as it is. Widen observation_space, or clip the value."
            self.warnings[path] = str(InputError(self.place(name, return_line), cause, remedy))

    def _explain(self, error: BaseException, name: str, action: tuple[Any, ...]) -> InputError:
        place = env_line(error) or self.place(name)
        if isinstance(error, Hang):
            cause = f"{name} did not return within {self._watch.timeout_s:g} s ({self._when()})."
            return InputError(place, cause, HANG_REMEDY)
        if isinstance(error, NotImplementedError) and not env_line(error):
            line = definition_line(type(self.bare)) or place
            return InputError(line, f"the env has no {name} method.", f"Define {name}.")
        if name == "reset" and isinstance(error, TypeError) and "reset() got an" in str(error):
            return InputError(
                place,
                f"reset does not take seed and options, as in the old Gym API ({error}).",
                "Write `def reset(self, *, seed=None, options=None)`, begin it with "
                "`super().reset(seed=seed)`, and end it with `return observation, {}`. "
                "From step, return (observation, reward, terminated, truncated, info).",
            )
        call = f"step({brief(action[0])})" if action else name
        cause = f"{call} raised {one_line(error)} ({self._when()})."
        if action and action[0] is self.first_action:
            self.first_action.refuse_strings(error, place, cause)
        return InputError(place, cause, indented_traceback(error))

    def _when(self) -> str:
        return f"episode {self.episode}, " + (f"step {self.steps}" if self.steps else "at reset")

    def _overheard(self, method: Callable[..., Any]) -> Callable[..., Any]:
        # Gymnasium's own checker reads the signature.
        @wraps(method)
        def call(*arguments: Any, **keywords: Any) -> Any:
            self._bare_results[:] = [method(*arguments, **keywords)]
            return self._bare_results[0]

        return call
