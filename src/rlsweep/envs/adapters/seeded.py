"""One seeded copy of an env, as training and evaluation see it."""

from collections.abc import Callable
from contextlib import nullcontext
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from rlsweep.envs.adapters.cutting import Cutter
from rlsweep.envs.adapters.info import InfoRecorder
from rlsweep.envs.adapters.masks import MaskReader, ignored_mask
from rlsweep.envs.adapters.state import State, state_of
from rlsweep.envs.checks.contract import NAN_REMEDY, Breach
from rlsweep.envs.checks.diagnosis import Call
from rlsweep.envs.faults import Hang, is_env_fault
from rlsweep.envs.loading.build_errors import explain_build_error
from rlsweep.envs.loading.edits import FileGuard
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, episode_seed, global_random_state_kept
from rlsweep.envs.watchdog import Watch, close_env
from rlsweep.errors import EnvTimeoutError, InputError, TrialError

_NO_RESULT = object()


class SeededEnv:
    """Takes internal actions, gives flat observations, and names the env's faults.

    With ``timeout_s``, a single call of the env that outlasts it raises EnvTimeoutError. Outside
    training, an episode that would not end is truncated, and recorded as ``cut``.
    """

    def __init__(
        self,
        resolved: ResolvedEnv,
        trial_seed: int,
        stream: Stream,
        env_index: int,
        timeout_s: float | None = None,
        render_mode: str | None = None,
        block: int | None = None,
    ) -> None:
        self.resolved, self.trial_seed = resolved, trial_seed
        self.stream, self.env_index = stream, env_index
        self.episode_index = -1
        self.episode_return = 0.0
        self.episode_length = 0
        self._info: Any = {}
        self._closed = False
        self._encode, self._decode = resolved.observations.encode, resolved.actions.decode
        self._watch = Watch(timeout_s)
        FileGuard(resolved.snapshot, self._watch)
        # An evaluation env may share a process with training envs that use the global generators.
        shield = nullcontext() if stream == Stream.TRAIN else global_random_state_kept()
        try:
            with shield, self._watch.call():
                self.env = resolved.make_block(block) if block else resolved.make(render_mode)
        except BaseException as error:
            self._watch.stop()
            if not is_env_fault(error):
                raise
            name, config = resolved.facts.name, resolved.factory.config
            request = EnvRequest(name, Path(), config=config, places={"env": name})
            raise _fault(error, explain_build_error(error, request, timeout_s or 0)) from None
        self._cutter = Cutter(self.env.step, self._encode, resolved.patience)
        may_cut = stream != Stream.TRAIN and not resolved.time_limit
        self._step: Callable[[Any], Any] = self._cutter.step if may_cut else self.env.step
        self._masks = None
        if resolved.observations.mask_size:
            self._masks = MaskReader(self.env, resolved.observations, resolved.actions)
            self._step, self._encode = self._masks.after(self._step), self._masks.encode
        self._recorder = InfoRecorder(resolved.record_info, resolved.info_reductions)
        self._step = self._recorder.after(self._step)

    def seed(self, episode_index: int) -> int:
        return episode_seed(self.trial_seed, self.stream, self.env_index, episode_index)

    def begin(self, episode_index: int) -> None:
        """All that precedes the env's own reset."""
        self.episode_index, self.episode_return, self.episode_length = episode_index, 0.0, 0
        self._cutter.reset()
        self._recorder.reset()

    def reset(self, episode_index: int, out: np.ndarray | None = None) -> np.ndarray:
        self.begin(episode_index)
        seed, watch, result = self.seed(episode_index), self._watch, _NO_RESULT
        watch.ticks += 1
        try:
            result = raw, self._info = self.env.reset(seed=seed)
            if self._masks:
                self._masks.read(result)
            return self._encode(raw, out)
        except BaseException as error:
            raise self._explain(error, "reset", result) from None
        finally:
            watch.ticks += 1

    def step(
        self, action: Any, out: np.ndarray | None = None
    ) -> tuple[np.ndarray, float, bool, bool]:
        """(flat observation, reward, terminated, truncated) for an internal action."""
        watch, given = self._watch, _NO_RESULT
        self.episode_length += 1
        watch.ticks += 1
        try:
            given = raw, reward, terminated, truncated, self._info = self._step(
                self._decode(action)
            )
            if type(reward) is not float:
                reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
            result = self._encode(raw, out), reward, bool(terminated), bool(truncated)
        except BaseException as error:
            raise self._explain(error, "step", given, self._decode(action)) from None
        finally:
            watch.ticks += 1
        if not isfinite(reward):
            raise self._explain(Breach(f"the reward is {reward}", NAN_REMEDY), "step")
        self.episode_return += reward
        return result

    def require_finite(self, row: np.ndarray) -> None:
        """Raises TrialError if this env's latest observation, encoded as ``row``, is not finite."""
        if found := self.resolved.observations.not_finite(row):
            call = "step" if self.episode_length else "reset"
            raise self._explain(Breach(found, NAN_REMEDY), call)

    def render(self) -> Any:
        return self.call("render", self.env.render)

    def state(self) -> State:
        return self.call("step", state_of, self.env)

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs what calls the env's method ``name``, with the time limit and faults explained."""
        self._watch.ticks += 1
        try:
            return function(*arguments)
        except BaseException as error:
            raise self._explain(error, name) from None
        finally:
            self._watch.ticks += 1

    def encode(self, result: tuple[Any, ...], out: np.ndarray) -> None:
        """For a World: the observation and any mask, from five values such as step gives."""
        if self._masks:
            self._masks.read(result)
        self._encode(result[0], out)

    def recorded(self) -> dict[str, bool | float | str]:
        """The keys worth keeping from the episode's infos, as plain values."""
        found = self._recorder.recorded(self._info)
        return {**found, "cut": True} if self._cutter.cut else found

    def close(self) -> None:
        """Never raises, since it runs while other faults are being handled."""
        if self._closed:
            return
        self._closed = True
        try:
            close_env(self.env, self._watch)
        finally:
            self._watch.stop()

    def position(self) -> str:
        names = {Stream.TRAIN: f"env {self.env_index}", Stream.CHECK: "random play"}
        env = names.get(self.stream, "evaluation env")
        if self.episode_index < 0:
            return env
        return f"{env}, episode {self.episode_index}, step {self.episode_length}"

    def _explain(
        self, error: BaseException, name: str, result: Any = _NO_RESULT, action: Any = None
    ) -> BaseException:
        if not is_env_fault(error):
            return error
        resolved, timeout_s = self.resolved, self._watch.timeout_s
        place, config = resolved.facts.name, resolved.factory.config
        mask = ignored_mask(self.env, self._info, resolved.observations, resolved.actions)
        call = Call(self.env, name, self.position(), place, config, timeout_s, action, mask)
        breach = None if result is _NO_RESULT else call.breach_in(result)
        return _fault(error, call.explain(breach or error))


def _fault(error: BaseException, explained: InputError) -> Exception:
    return (EnvTimeoutError if isinstance(error, Hang) else TrialError)(str(explained))
