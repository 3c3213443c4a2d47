"""Proportional priorities for replay (Schaul et al. 2016)."""

from typing import Any

import numpy as np

ALPHA = 0.6
_FLOOR = 1e-12
_FAN_OUT = 32


def rescaled(weights: np.ndarray, beta: float) -> np.ndarray:
    """Importance weights whose largest over the buffer is 1, as a minibatch is to have them.

    Under the full correction, one row with no error would shrink the others to nothing. So there
    they average 1, as under uniform replay.
    """
    return weights / weights.mean() if beta == 1 else weights


class Priorities:
    """A wide tree of sums and minima, so that a whole minibatch descends it in a few array steps.

    Each level is ``[nodes, fan-out]``. Parents are recomputed from their children, never adjusted,
    so rounding errors cannot build up.
    """

    def __init__(self, capacity: int, beta: float) -> None:
        self._beta = beta
        self._sums: list[np.ndarray] = []
        while not self._sums or capacity > 1:
            capacity = -(-capacity // _FAN_OUT)
            self._sums.append(np.zeros((capacity, _FAN_OUT)))
        self._minima = [np.full_like(level, np.inf) for level in self._sums]
        self._highest = 1.0

    def add(self, rows: np.ndarray) -> None:
        """New rows get the highest priority yet, so that each is likely to be seen."""
        self._set(rows, self._highest**ALPHA)

    def update(self, rows: np.ndarray, td_errors: np.ndarray) -> None:
        priorities = np.maximum(np.abs(td_errors), _FLOOR, dtype=np.float64)
        self._highest = max(self._highest, float(priorities.max()))
        self._set(rows, priorities**ALPHA)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows drawn in proportion to priority, and their importance weights."""
        rows = np.zeros(count, np.intp)
        # Drawing afresh at each level needs no subtraction, which could round into an empty row.
        for level, draws in zip(
            self._sums[::-1], rng.random((len(self._sums), count, 1)), strict=True
        ):
            running = level[rows].cumsum(axis=1)
            rows = rows * _FAN_OUT + (running > draws * running[:, -1:]).argmax(axis=1)
        weights = (self._sums[0].ravel()[rows] / self._minima[-1].min()) ** -self._beta
        return rows, rescaled(weights, self._beta).astype(np.float32)

    def get_state(self) -> dict[str, Any]:
        return {"leaves": self._sums[0].ravel(), "highest": self._highest}

    def set_state(self, state: dict[str, Any]) -> None:
        rows = np.flatnonzero(state["leaves"])
        self._highest = state["highest"]
        self._set(rows, state["leaves"][rows])

    def _set(self, rows: np.ndarray, values: np.ndarray | float) -> None:
        self._sums[0].ravel()[rows] = self._minima[0].ravel()[rows] = values
        for below in range(len(self._sums) - 1):
            rows = rows // _FAN_OUT
            self._sums[below + 1].ravel()[rows] = self._sums[below][rows].sum(axis=1)
            self._minima[below + 1].ravel()[rows] = self._minima[below][rows].min(axis=1)
