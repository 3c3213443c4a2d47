"""Running statistics for observations and rewards. Both engines use these."""

import math
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

REWARD_LIMIT = 10.0
_CLIP_EPSILON = 1e-8
# A simulator's rounding errors vary by less than this, and measurements by more.
_LEAST_VARIANCE = 1e-26


class Moments:
    """The mean and variance of all rows so far, merged a batch at a time (Chan et al. 1979)."""

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        self.count = 0
        self.mean, self.variance = np.zeros(shape), np.ones(shape)

    def add(self, rows: np.ndarray) -> None:
        share = len(rows) / (self.count + len(rows))
        centred = rows - self.mean
        shift = centred.sum(axis=0) / len(rows)
        spread = np.square(centred - shift).sum(axis=0) / len(rows)
        self.variance = (1 - share) * (self.variance + share * np.square(shift)) + share * spread
        self.mean = self.mean + share * shift
        self.count += len(rows)

    def get_state(self) -> dict[str, Any]:
        return {name: copy(value) for name, value in vars(self).items() if name[0] != "_"}

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class ObservationNormalizer(Moments):
    """It is updated between rounds, so a round acts and learns under the same statistics.

    An input that has never varied has a scale of 0: the network has learned nothing about it.
    """

    def __init__(self, size: int, epsilon: float = 0.0) -> None:
        super().__init__((size,))
        self._epsilon = epsilon
        self.shift, self.scale = np.zeros(size, np.float32), np.ones(size, np.float32)

    def add(self, rows: np.ndarray) -> None:
        """``[rows, size]``, in an order that does not depend on the workers."""
        super().add(rows)
        variance = self.variance + self._epsilon
        variance[variance < _LEAST_VARIANCE] = np.inf
        # In place, since the policy holds these two.
        self.shift[:], self.scale[:] = self.mean, 1 / np.sqrt(variance)

    def set_state(self, state: dict[str, Any]) -> None:
        self.shift[:], self.scale[:] = state["shift"], state["scale"]
        super().set_state(state | {"shift": self.shift, "scale": self.scale})


class RewardScaler(Moments):
    """Divides rewards by the standard deviation of the running discounted return.

    That deviation is near 0 while rewards are rare or constant. Clipping what comes out would
    undervalue a rare prize, so the divisor is raised until the largest reward is within the limit.
    """

    def __init__(self, num_envs: int, gamma: float, clip: bool = False, batch: int = 1) -> None:
        """Returns are merged ``batch`` or more at a time, since a merge is slow beside a step."""
        super().__init__()
        self.gamma, self.returns = gamma, [0.0] * num_envs
        self.largest = 0.0
        self.pending: list[float] = []
        self._clip, self._batch = clip, batch

    def observe(self, rewards: Sequence[list[float]], dones: Sequence[list[bool]]) -> None:
        """Take in each env's steps of a round."""
        found, gamma, largest = self.pending, self.gamma, self.largest
        for index, total in enumerate(self.returns):
            for reward, done in zip(rewards[index], dones[index], strict=True):
                total = total * gamma + reward
                found.append(total)
                if done:
                    total = 0.0
                if abs(reward) > largest:
                    largest = abs(reward)
            self.returns[index] = total
        self.largest = largest
        if len(found) >= self._batch or not self.count:
            self.add(np.array(found))
            found.clear()

    @property
    def divisor(self) -> float:
        if self._clip:
            return math.sqrt(self.variance + _CLIP_EPSILON)
        return max(math.sqrt(self.variance), self.largest / REWARD_LIMIT) or 1.0

    def scaled(self, rewards: np.ndarray) -> np.ndarray:
        scaled = rewards / np.float64(self.divisor)
        if self._clip:
            scaled = np.clip(scaled, -REWARD_LIMIT, REWARD_LIMIT)
        return scaled.astype(np.float32)
