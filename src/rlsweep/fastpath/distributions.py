"""Action distributions as arrays: noise to act with, and derivatives to learn with.

Every way of exploring is noise that is added to the network's outputs before the greedy choice.
The learner draws it for all envs at once, so it cannot depend on which worker steps an env.
"""

import math
from itertools import accumulate, pairwise

import numpy as np

_HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)


def epsilon_greedy_noise(
    rng: np.random.Generator, shape: tuple[int, int], choices: np.ndarray, epsilon: float
) -> np.ndarray:
    """``[*shape, len(choices)]``: with probability ``epsilon``, a huge bonus for one action."""
    # A draw of epsilon or more lands past the last choice, and so matches none.
    picks = np.floor(rng.random((*shape, 1)) * (len(choices) / max(epsilon, 1e-300)))
    return (picks == choices) * np.float32(1e30)


class Categorical:
    """One softmax for each component of the action. Actions are ``[rows, components]``."""

    def __init__(self, sizes: tuple[int, ...]) -> None:
        self._edges = list(pairwise(accumulate(sizes, initial=0)))
        self._starts = np.array([start for start, _ in self._edges])
        self._outputs = sum(sizes)

    def noise(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """The argmax of logits plus Gumbel noise is a draw from their softmax."""
        return rng.gumbel(size=(*shape, self._outputs)).astype(np.float32)

    def evaluate(self, logits: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-probabilities and entropies, each ``[rows]``."""
        # NumPy reduces along a short last axis slowly, so the work is done on [outputs, rows].
        logp = np.ascontiguousarray(logits.T)
        for start, stop in self._edges:
            part = logp[start:stop]
            part -= part.max(axis=0)
            part -= np.log(np.exp(part).sum(axis=0))
        self._logp, self._p = logp, np.exp(logp)
        self._taken = (actions.T + self._starts[:, None], np.arange(len(logits)))
        self._plogp = self._p * logp
        return logp[self._taken].sum(axis=0), -self._plogp.sum(axis=0)

    def backward(self, by_logp: np.ndarray, by_entropy: float) -> np.ndarray:
        """The derivative ``[rows, outputs]``, from those for the last ``evaluate``'s results."""
        delta = self._p * -by_logp
        delta[self._taken] += by_logp
        if by_entropy:
            for start, stop in self._edges:
                plogp = self._plogp[start:stop]
                delta[start:stop] -= by_entropy * (plogp - self._p[start:stop] * plogp.sum(axis=0))
        return delta.T


class Gaussian:
    """A diagonal Gaussian whose log standard deviation is a parameter, the same in every state."""

    def __init__(self, log_std: np.ndarray, gradient: np.ndarray) -> None:
        self.log_std, self._gradient = log_std, gradient

    def noise(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        return rng.standard_normal((*shape, len(self.log_std)), np.float32) * np.exp(self.log_std)

    def evaluate(self, means: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._inverse_std = np.exp(-self.log_std)
        self._z = (actions - means) * self._inverse_std
        constant = float(self.log_std.sum()) + len(self.log_std) * _HALF_LOG_2PI
        logp = -0.5 * np.einsum("ij,ij->i", self._z, self._z) - constant
        return logp, np.full(len(means), constant + len(self.log_std) / 2, np.float32)

    def backward(self, by_logp: np.ndarray, by_entropy: float) -> np.ndarray:
        self._gradient[:] = by_logp @ (np.square(self._z) - 1) + by_entropy * len(by_logp)
        return by_logp[:, None] * self._z * self._inverse_std
