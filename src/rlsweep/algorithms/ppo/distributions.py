"""Action distributions as arrays, with the derivatives to learn with."""

import numpy as np

from rlsweep.networks.policy import HALF_LOG_2PI


class Categorical:
    """One softmax for each component of the action. Actions are ``[rows, components]``."""

    def __init__(self, choices: list[slice]) -> None:
        self._choices, self._starts = choices, np.array([part.start for part in choices])

    def evaluate(self, logits: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-probabilities and entropies, each ``[rows]``."""
        # NumPy reduces along a short last axis slowly, so the work is done on [outputs, rows].
        logp = np.ascontiguousarray(logits.T)
        for choices in self._choices:
            part = logp[choices]
            part -= part.max(axis=0)
            part -= np.log(np.exp(part).sum(axis=0))
        self._logp, self._p = logp, np.exp(logp)
        self._taken = (actions.T.astype(np.intp) + self._starts[:, None], np.arange(len(logits)))
        self._plogp = self._p * logp
        return logp[self._taken].sum(axis=0), -self._plogp.sum(axis=0)

    def backward(self, dloss_dlogp: np.ndarray, dloss_dentropy: float) -> np.ndarray:
        """The derivative ``[rows, outputs]``, from those for the last ``evaluate``'s results."""
        delta = self._p * -dloss_dlogp
        delta[self._taken] += dloss_dlogp
        if dloss_dentropy:
            for choices in self._choices:
                plogp = self._plogp[choices]
                delta[choices] -= dloss_dentropy * (plogp - self._p[choices] * plogp.sum(axis=0))
        return delta.T


class Gaussian:
    """A diagonal Gaussian whose log standard deviation is a parameter, the same in every state."""

    def __init__(self, log_std: np.ndarray, gradient: np.ndarray) -> None:
        self.log_std, self._gradient = log_std, gradient

    def evaluate(self, means: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._inverse_std = np.exp(-self.log_std)
        self._z = (actions - means) * self._inverse_std
        constant = float(self.log_std.sum()) + len(self.log_std) * HALF_LOG_2PI
        logp = -0.5 * np.einsum("ij,ij->i", self._z, self._z) - constant
        return logp, np.full(len(means), constant + len(self.log_std) / 2, np.float32)

    def backward(self, dloss_dlogp: np.ndarray, dloss_dentropy: float) -> np.ndarray:
        self._gradient[:] = dloss_dlogp @ (np.square(self._z) - 1) + dloss_dentropy * len(
            dloss_dlogp
        )
        return dloss_dlogp[:, None] * self._z * self._inverse_std


class Mixed:
    """Choices and then Box components, drawn independently."""

    def __init__(self, choices: list[slice], gaussian: Gaussian) -> None:
        self._parts = Categorical(choices), gaussian
        self._scores, self._count = choices[-1].stop, len(choices)

    def evaluate(self, outputs: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (categorical, gaussian), scores, count = self._parts, self._scores, self._count
        first = categorical.evaluate(outputs[:, :scores], actions[:, :count])
        second = gaussian.evaluate(outputs[:, scores:], actions[:, count:])
        return first[0] + second[0], first[1] + second[1]

    def backward(self, dloss_dlogp: np.ndarray, dloss_dentropy: float) -> np.ndarray:
        return np.hstack([part.backward(dloss_dlogp, dloss_dentropy) for part in self._parts])
