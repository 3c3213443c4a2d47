"""One seeded copy of an env."""

from collections.abc import Callable
from contextlib import nullcontext
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from rlsweep.envs.adapters.info import InfoRecorder
from rlsweep.envs.adapters.lessons import Lesson, set_attributes
from rlsweep.envs.adapters.masks import MaskReader, ignored_mask
from rlsweep.envs.adapters.state import State, state_of
from rlsweep.envs.adapters.time_limit import EvaluationTimeLimit
from rlsweep.envs.adapters.vec_env import Record, Saved
from rlsweep.envs.checks.contract import NAN_REMEDY, SpaceViolation, brief, checked_leaves
from rlsweep.envs.checks.diagnosis import Call
from rlsweep.envs.faults import Hang, env_line, is_env_fault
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
        self.stream, self.env_index, self.block = stream, env_index, block
        self.episode_index = -1
        self.episode_return = 0.0
        self.episode_length = 0
        self.obs: Any = None
        self.info: Any = {}
        self.lesson_columns: Record = {}
        self.moves: dict[Any, Any] = {}
        """With many agents, the latest action of those that acted."""
        self._lesson: Lesson | None = None
        self._next_lesson: Lesson | None = None
        self._behind_since: tuple[int, int] | None = None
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
        self._time_limit = EvaluationTimeLimit(self.env.step, self._encode, resolved.patience)
        may_cut = stream != Stream.TRAIN and not resolved.time_limit
        self._step: Callable[[Any], Any] = self._time_limit.step if may_cut else self.env.step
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
        self._time_limit.reset()
        self._recorder.reset()
        if lesson := self._next_lesson:
            self._lesson, self.lesson_columns = lesson, lesson.columns()
            self.call("reset", set_attributes, self.env, lesson.attributes)

    def set_lesson(self, lesson: Lesson) -> None:
        """It takes effect at the next reset."""
        self._next_lesson = lesson
        is_noted = self._behind_since and self._behind_since[0] == self.episode_index
        if self._lesson and lesson != self._lesson and not is_noted:
            self._behind_since = self.episode_index, self.episode_length

    @property
    def is_behind(self) -> bool:
        """Whether another lesson waits. A replay finds so at the very step that play did."""
        since = self._behind_since
        return bool(since and since[0] == self.episode_index and since[1] < self.episode_length)

    def saved_lesson(self) -> Saved:
        """What a replay of the open episode needs."""
        return {"lesson": self._lesson, "behind_since": self._behind_since} if self._lesson else {}

    def restore_lesson(self, saved: Saved) -> None:
        if "lesson" in saved:
            self._next_lesson, self._behind_since = Lesson(*saved["lesson"]), saved["behind_since"]

    def reset(self, episode_index: int, out: np.ndarray | None = None) -> np.ndarray:
        self.begin(episode_index)
        seed, watch, result = self.seed(episode_index), self._watch, _NO_RESULT
        watch.ticks += 1
        try:
            result = self.obs, self.info = self.env.reset(seed=seed)
            if self._masks:
                self._masks.read(result)
            return self._encode(self.obs, out)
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
            given = self.obs, reward, terminated, truncated, self.info = self._step(
                self._decode(action)
            )
            if type(reward) is not float:
                reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
            result = self._encode(self.obs, out), reward, bool(terminated), bool(truncated)
        except BaseException as error:
            raise self._explain(error, "step", given, self._decode(action)) from None
        finally:
            watch.ticks += 1
        if not isfinite(reward):
            raise self._explain(SpaceViolation(f"the reward is {reward}", NAN_REMEDY), "step")
        self.episode_return += reward
        return result

    def require_finite(self, row: np.ndarray) -> None:
        """Raises TrialError if this env's latest observation, encoded as ``row``, is not finite."""
        if found := self.resolved.observations.not_finite(row):
            call = "step" if self.episode_length else "reset"
            raise self._explain(SpaceViolation(found, NAN_REMEDY), call)

    def require_all_finite(self, rows: np.ndarray) -> None:
        """Within ``call``, for an env that gives several rows."""
        codec = self.resolved.observations
        floats = codec.floats(rows)
        if not isfinite(np.vdot(floats, floats)):
            for found in filter(None, map(codec.not_finite, rows)):
                raise SpaceViolation(found, NAN_REMEDY)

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
        """Within ``call``: one row's observation and mask, from five values such as step gives."""
        if self._masks:
            self._masks.read(result)
        try:
            self._encode(result[0], out)
        except (LookupError, TypeError, ValueError):
            list(checked_leaves(result[0], self.env.observation_space))  # It has the words.
            raise

    def recorded(self) -> dict[str, bool | float | str]:
        """The keys worth keeping from the episode's infos, as plain values."""
        found = self._recorder.recorded(self.info)
        return {**found, "cut": True} if self._time_limit.cut else found

    def record(self, terminated: bool) -> Record:
        """The episode that has just ended."""
        return {
            "env_index": self.env_index,
            "episode_return": self.episode_return,
            "episode_length": self.episode_length,
            "terminated": terminated,
            **self.lesson_columns,
            **self.recorded(),
        }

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
        episode = f"{env}, episode {self.episode_index}"
        if not self.resolved.facts.turn_based:
            return f"{episode}, step {self.episode_length}"
        moves = [f"agent {agent!r} plays {brief(action)}" for agent, action in self.moves.items()]
        turn = f"turn {self.episode_length}: {', '.join(moves)}"
        return f"{episode}, {turn if self.episode_length else 'at reset'}"

    def _explain(
        self, error: BaseException, name: str, result: Any = _NO_RESULT, action: Any = None
    ) -> BaseException:
        if not is_env_fault(error):
            return error
        resolved, timeout_s = self.resolved, self._watch.timeout_s
        place, config = resolved.facts.name, resolved.factory.config
        mask = ignored_mask(self.env, self.info, resolved.observations, resolved.actions)
        call = Call(self.env, name, self.position(), place, config, timeout_s, action, mask)
        violation = None if result is _NO_RESULT else call.violation_in(result)
        explained = call.explain(violation or error)
        if self._masks and self.moves and name == "step" and env_line(error):
            remedy = (
                f"{explained.remedy}\n  The action mask allowed this. If it is illegal, mask it."
            )
            explained = InputError(explained.place, explained.cause, remedy)
        return _fault(error, explained)


def _fault(error: BaseException, explained: InputError) -> Exception:
    return (EnvTimeoutError if isinstance(error, Hang) else TrialError)(str(explained))
