"""Running statistics for observations and rewards. Both engines use these."""

import numpy as np

from rlsweep.evaluation.policy import OBSERVATION_CLIP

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


def normalised(observations: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    result = observations - mean
    result *= scale
    return np.minimum(
        np.maximum(result, -OBSERVATION_CLIP, out=result), OBSERVATION_CLIP, out=result
    )


class ObservationNormaliser:
    """It is updated between rounds, so a round acts and learns under the same statistics."""

    def __init__(self, size: int) -> None:
        self._moments = Moments((size,))
        self.mean: np.ndarray = np.zeros(size, np.float32)
        self.scale: np.ndarray = np.ones(size, np.float32)

    def add(self, observations: np.ndarray) -> None:
        """``[rows, size]``, in an order that does not depend on the workers."""
        self._moments.add(observations)
        self.mean = self._moments.mean.astype(np.float32)
        self.scale = (1 / np.sqrt(self._moments.variance + _EPSILON)).astype(np.float32)


class RewardScaler:
    """Divides rewards by the standard deviation of the running discounted return."""

    def __init__(self, num_envs: int, gamma: float) -> None:
        self._moments, self._gamma = Moments(), gamma
        self._returns = [0.0] * num_envs

    def running_returns(
        self, env_index: int, rewards: list[float], dones: list[bool]
    ) -> list[float]:
        """The discounted return so far after each of one env's next steps."""
        total, gamma, found = self._returns[env_index], self._gamma, []
        for reward, done in zip(rewards, dones, strict=True):
            total = total * gamma + reward
            found.append(total)
            if done:
                total = 0.0
        self._returns[env_index] = total
        return found

    def add(self, running_returns: np.ndarray) -> None:
        self._moments.add(running_returns.ravel())

    def scaled(self, rewards: np.ndarray) -> np.ndarray:
        scaled = rewards / np.sqrt(self._moments.variance + _EPSILON)
        return np.clip(scaled, -REWARD_CLIP, REWARD_CLIP).astype(np.float32)
