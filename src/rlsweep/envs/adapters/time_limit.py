"""Ends an evaluation episode that would go on for ever, in an env with no time limit."""

from collections.abc import Callable
from typing import Any

import numpy as np

LEAST_PATIENCE = 10_000
HARD_LIMIT_FACTOR = 10


def patience_for(longest_episode: int | None) -> int:
    """The steps that an episode may always take, given the longest that random play finished.

    It is a power of ten, so that it does not depend on how far a timed check got.
    """
    if longest_episode is None:
        return 10 * LEAST_PATIENCE
    return max(LEAST_PATIENCE, 10 ** len(str(2 * longest_episode - 1)))


class EvaluationTimeLimit:
    """Truncates a policy that circles: past ``patience`` steps, it meets nothing new for long.

    An episode that keeps giving new observations or rewards may be working through its data, and
    gets ten times as many steps.
    """

    def __init__(
        self, step: Callable[[Any], Any], encode: Callable[[Any], np.ndarray], patience: int
    ) -> None:
        self._step, self._encode, self._patience = step, encode, patience
        self.reset()

    def reset(self) -> None:
        self.cut = False
        self._steps = self._last_news = 0
        self._seen: set[int] = set()

    def step(self, action: Any) -> Any:
        result = self._step(action)
        self._steps += 1
        if self._steps < self._patience // 2:
            return result
        observation, reward, terminated, truncated, info = result
        sight = hash((self._encode(observation).tobytes(), repr(reward)))
        if sight not in self._seen:
            self._seen.add(sight)
            self._last_news = self._steps
        circles = self._steps >= max(self._patience, self._last_news + self._patience // 4)
        too_long = self._steps >= HARD_LIMIT_FACTOR * self._patience
        self.cut = (circles or too_long) and not (terminated or truncated)
        return observation, reward, terminated, truncated or self.cut, info
