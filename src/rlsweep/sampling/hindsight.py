"""Hindsight replay (Andrychowicz et al. 2017): steps relabelled with goals that they led to.

The learner asks a copy of the env of its own, so each draw can have new goals.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from rlsweep.envs.adapters.lessons import set_attributes
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.goals import GoalCodec, differ, goal_methods
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream, global_random_state_kept
from rlsweep.envs.subprocess_env.goal_methods import REWARD, TERMINATED
from rlsweep.errors import TrialError
from rlsweep.sampling.rollout import Rollout

RELABELLED_SHARE = 0.8
# What is kept of a step, before its info: the reward had it achieved its goal, what step paid
# beyond compute_reward, and whether it ended the episode whatever the goal.
_BEST, _EXTRA, _FAILED, _INFO = range(4)
_LEAST_MISMATCHES = 3
_CLEARLY_LESS = 0.999


class Hindsight:
    """Gives a step's reward and termination under another goal, and holds both to real steps.

    A step's gap is how far its reward is from that for achieving the goal. Where the env does not
    say when a goal ends an episode, the gaps of the real steps that did and did not tell that.
    """

    def __init__(self, resolved: ResolvedEnv, seed: int) -> None:
        assert resolved.goals is not None
        self._resolved, self._seed, self._facts = resolved, seed, resolved.goals
        self.codec, self.width = GoalCodec(resolved.observations), _INFO + self._facts.info_size
        self.largest_reward = 0.0
        self._ends_within = -1.0 if self._facts.has_terminated else 0.0
        self._nearest_miss = np.inf
        # Steps, and those whose reward was not compute_reward's: away from the goal, and at it.
        self._counts = np.zeros((2, 2), np.int64)
        self._lesson: Mapping[str, Any] = {}

    @cached_property
    def env(self) -> SeededEnv:
        """Built after the training envs, so that they are as they would be in a worker."""
        env = SeededEnv(self._resolved, self._seed, Stream.CHECK, 0)
        with global_random_state_kept():
            env.reset(0)
        self._call = goal_methods(env.env)
        return env

    def set_lesson(self, attributes: Mapping[str, Any]) -> None:
        """The reward may depend on them, as on a tolerance."""
        if attributes != self._lesson:
            self._lesson, env = attributes, self.env
            with global_random_state_kept():
                env.call("reset", set_attributes, env.env, attributes)
                env.reset(0)

    def observe(self, rollout: Rollout) -> np.ndarray:
        """What ``outcomes`` needs to know of each step, ``[time * env, width]``."""
        (steps, envs), rewards = rollout.rewards.shape, rollout.rewards.ravel()
        after = rollout.observations[1:].reshape(steps * envs, -1).copy()
        terminated, succeeded, unknown = np.zeros((3, steps * envs), bool)
        for ending in rollout.endings:
            at, success = (
                ending.t * envs + ending.env_index,
                (ending.record or {}).get("is_success"),
            )
            after[at], terminated[at] = ending.observation, ending.terminated
            succeeded[at], unknown[at] = bool(success), success is None
        kept = np.zeros((steps * envs, self.width), np.float32)
        if self._facts.info_size:
            assert rollout.infos is not None
            kept[:, _INFO:] = rollout.infos.reshape(steps * envs, -1)
        # The goal that the action aimed at, since an env may set a new one as it is achieved.
        desired = self.codec.desired(rollout.observations[:-1].reshape(steps * envs, -1))
        achieved, infos = self.codec.achieved(after), self._facts.decode_infos(kept[:, _INFO:])
        computed, ends = self._computed(achieved, desired, infos)
        kept[:, _BEST] = self._compute(REWARD, achieved, achieved, infos)
        gaps, wrong = _gaps(computed, kept), differ(rewards, computed)

        self._nearest_miss = float(gaps[~terminated].min(initial=self._nearest_miss))
        if (succeeded & ~terminated).any():
            self._nearest_miss = 0.0
        nearest = (gaps < _CLEARLY_LESS * self._nearest_miss) & np.isfinite(self._nearest_miss)
        reached = succeeded | (gaps == 0) | (terminated & unknown & nearest & ~wrong)
        by_goal = terminated & reached & ~ends & (self._nearest_miss > 0)
        self._ends_within = float(gaps[by_goal].max(initial=self._ends_within))
        if self._lesson:  # An open episode is still paid as its own, earlier lesson says.
            reached |= ~differ(rewards, kept[:, _BEST])
        else:
            self._require_agreement(rewards, computed, wrong, reached)

        kept[:, _EXTRA] = np.where(wrong & ~reached, rewards - computed, 0)
        kept[:, _FAILED] = terminated & ~by_goal & ~ends
        self.largest_reward = max(self.largest_reward, float(np.abs(kept[:, _BEST]).max()))
        return kept

    def outcomes(
        self, achieved: np.ndarray, desired: np.ndarray, kept: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rewards, and which steps terminate."""
        rewards, ends = self._computed(achieved, desired, self._facts.decode_infos(kept[:, _INFO:]))
        gaps = _gaps(rewards, kept)
        ends |= (gaps <= self._ends_within) & (gaps < _CLEARLY_LESS * self._nearest_miss)
        return rewards + kept[:, _EXTRA], ends | (kept[:, _FAILED] > 0)

    def close(self) -> None:
        if env := vars(self).pop("env", None):
            env.close()

    def get_state(self) -> dict[str, Any]:
        figures = [self.largest_reward, self._ends_within, self._nearest_miss]
        return {"figures": np.array(figures), "counts": self._counts.copy()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.largest_reward, self._ends_within, self._nearest_miss = state["figures"].tolist()
        self._counts[:] = state["counts"]

    def _computed(
        self, achieved: np.ndarray, desired: np.ndarray, infos: list[Any]
    ) -> tuple[np.ndarray, np.ndarray]:
        rewards, ends = self._compute(REWARD, achieved, desired, infos), np.zeros(len(infos), bool)
        if self._facts.has_terminated:
            ends = self._compute(TERMINATED, achieved, desired, infos) != 0
        return rewards, ends

    def _compute(
        self, name: str, achieved: np.ndarray, desired: np.ndarray, infos: list[Any]
    ) -> np.ndarray:
        env, goals = self.env, map(self.codec.decode, (achieved, desired))
        return env.call(
            name, self._call, "compute", name, *goals, infos, name in self._facts.batched
        )

    def _require_agreement(
        self, rewards: np.ndarray, computed: np.ndarray, wrong: np.ndarray, reached: np.ndarray
    ) -> None:
        """A rare difference is a penalty such as a crash's, which holds for any goal. One on most
        steps, or on most that reach the goal, depends on the goal in a way that nobody can tell.
        """
        for counts, among in zip(self._counts, (~reached, reached), strict=True):
            counts += among.sum(), (found := wrong & among).sum()
            if found.any() and counts[1] >= _LEAST_MISMATCHES and 2 * counts[1] > counts[0]:
                at = found.argmax()
                raise TrialError(
                    f"{self._resolved.facts.name}: step gave a reward of {rewards[at]:.4g} where "
                    f"{REWARD} gives {computed[at]:.4g}, and they differ on most steps that "
                    f"{'reach' if reached[at] else 'miss'} the goal, so hindsight replay would "
                    f"learn from wrong rewards.\n  Make {REWARD} give the whole reward, or set "
                    "`params.hindsight: false`."
                )


def _gaps(rewards: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return np.abs(kept[:, _BEST] - rewards.astype(np.float32))
