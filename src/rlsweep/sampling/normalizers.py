"""Running statistics for observations and rewards. Both engines use these."""

from collections.abc import Sequence
from typing import Any

import numpy as np

REWARD_CLIP = 10.0
_EPSILON = 1e-8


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
        return dict(vars(self))

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class ObservationNormalizer(Moments):
    """It is updated between rounds, so a round acts and learns under the same statistics."""

    def __init__(self, size: int) -> None:
        super().__init__((size,))
        self.shift, self.scale = np.zeros(size, np.float32), np.ones(size, np.float32)

    def add(self, rows: np.ndarray) -> None:
        """``[rows, size]``, in an order that does not depend on the workers."""
        super().add(rows)
        # In place, since the policy holds these two.
        self.shift[:], self.scale[:] = self.mean, 1 / np.sqrt(self.variance + _EPSILON)

    def set_state(self, state: dict[str, Any]) -> None:
        self.shift[:], self.scale[:] = state["shift"], state["scale"]
        super().set_state(state | {"shift": self.shift, "scale": self.scale})


class RewardScaler(Moments):
    """Divides rewards by the standard deviation of the running discounted return."""

    def __init__(self, num_envs: int, gamma: float) -> None:
        super().__init__()
        self.gamma, self.returns = gamma, [0.0] * num_envs

    def observe(self, rewards: Sequence[list[float]], dones: Sequence[list[bool]]) -> None:
        """Take in each env's steps of a round."""
        found, gamma = [], self.gamma
        for index, total in enumerate(self.returns):
            for reward, done in zip(rewards[index], dones[index], strict=True):
                total = total * gamma + reward
                found.append(total)
                if done:
                    total = 0.0
            self.returns[index] = total
        self.add(np.array(found))

    def scaled(self, rewards: np.ndarray) -> np.ndarray:
        scaled = rewards / np.sqrt(self.variance + _EPSILON)
        return np.clip(scaled, -REWARD_CLIP, REWARD_CLIP).astype(np.float32)
