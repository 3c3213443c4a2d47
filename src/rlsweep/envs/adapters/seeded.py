"""One seeded copy of an env, as training and evaluation see it."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from math import isfinite
from typing import Any

import numpy as np

from rlsweep.envs.faults import env_traceback, is_env_fault, one_line
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream, episode_seed, global_random_state_kept
from rlsweep.envs.watchdog import Hang, Watch
from rlsweep.errors import EnvTimeoutError, TrialError

ALWAYS_RECORDED = ("is_success", "outcome")

_log = logging.getLogger(__name__)


class SeededEnv:
    """Takes internal actions, gives flat observations, and names the env's faults.

    With ``timeout_s``, a single call of the env that outlasts it raises EnvTimeoutError.
    """

    def __init__(
        self,
        resolved: ResolvedEnv,
        trial_seed: int,
        stream: Stream,
        env_index: int,
        timeout_s: float | None = None,
        render_mode: str | None = None,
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
        # An evaluation env may share a process with training envs that use the global generators.
        shield = nullcontext() if stream == Stream.TRAIN else global_random_state_kept()
        try:
            with shield, self._watch.call():
                self.env = resolved.make(render_mode)
        except BaseException as error:
            self._watch.stop()
            raise self._explain(error, "constructor") from None
        self._step = self.env.step

    def seed(self, episode_index: int) -> int:
        return episode_seed(self.trial_seed, self.stream, self.env_index, episode_index)

    def reset(self, episode_index: int, out: np.ndarray | None = None) -> np.ndarray:
        self.episode_index, self.episode_return, self.episode_length = episode_index, 0.0, 0
        seed, watch = self.seed(episode_index), self._watch
        watch.ticks += 1
        try:
            raw, self._info = self.env.reset(seed=seed)
            return self._encode(raw, out)
        except BaseException as error:
            raise self._explain(error, "reset") from None
        finally:
            watch.ticks += 1

    def step(
        self, action: Any, out: np.ndarray | None = None
    ) -> tuple[np.ndarray, float, bool, bool]:
        """(flat observation, reward, terminated, truncated) for an internal action."""
        watch = self._watch
        self.episode_length += 1
        watch.ticks += 1
        try:
            raw, reward, terminated, truncated, self._info = self._step(self._decode(action))
            if type(reward) is not float:
                reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
            result = self._encode(raw, out), reward, bool(terminated), bool(truncated)
        except BaseException as error:
            raise self._explain(error, "step") from None
        finally:
            watch.ticks += 1
        if not isfinite(reward):
            raise TrialError(f"the env gave a reward of {reward} ({self.position()}).")
        self.episode_return += reward
        return result

    def require_finite(self, row: np.ndarray) -> None:
        """Raises TrialError if this env's latest observation, encoded as ``row``, is not finite."""
        if not (finite := np.isfinite(row)).all():
            index = int(finite.argmin())
            name = self.resolved.observations.describe(index)
            raise TrialError(f"{name} is {row[index]} ({self.position()}).")

    def render(self) -> Any:
        try:
            with self._watch.call():
                return self.env.render()
        except BaseException as error:
            raise self._explain(error, "render") from None

    def recorded(self) -> dict[str, bool | float | str]:
        """The keys worth keeping from the last info, as plain values."""
        info = self._info if isinstance(self._info, Mapping) else {}
        keys = (*ALWAYS_RECORDED, *self.resolved.record_info)
        return {key: _plain(key, info[key]) for key in keys if info.get(key) is not None}

    def close(self) -> None:
        """Never raises, since it runs while other faults are being handled."""
        if self._closed:
            return
        self._closed = True
        try:
            with self._watch.call():
                self.env.close()
        except (Exception, Hang):
            _log.info("%s failed to close", self.resolved.facts.name, exc_info=True)
        finally:
            self._watch.stop()

    def position(self) -> str:
        env = f"env {self.env_index}" if self.stream == Stream.TRAIN else "evaluation env"
        if self.episode_index < 0:
            return env
        return f"{env}, episode {self.episode_index}, step {self.episode_length}"

    def _explain(self, error: BaseException, call: str) -> BaseException:
        subject = f"the env's {call} ({self.position()})"
        if isinstance(error, Hang):
            return EnvTimeoutError(error.describe(subject, self._watch.timeout_s))
        if not is_env_fault(error):
            return error
        return TrialError(f"{subject} failed with {one_line(error)}\n{env_traceback(error)}")


def _plain(key: str, value: Any) -> bool | float | str:
    if isinstance(value, np.ndarray | np.generic) and value.size == 1:
        value = value.item()
    if key == "outcome":
        return str(getattr(value, "name", value))
    if key == "is_success" or isinstance(value, bool):
        return bool(np.all(value))
    return float(value) if isinstance(value, int | float) else str(value)
