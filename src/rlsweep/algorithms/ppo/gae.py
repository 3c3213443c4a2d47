"""Generalised advantage estimation."""

import numpy as np


def advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_values: np.ndarray,
    terminated: np.ndarray,
    done: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """A_t = d_t + gamma lambda A_{t+1}, with d_t = r_t + gamma V(s_{t+1}) - V(s_t).

    Schulman et al. (2016). Every array is ``[time, env]``. ``next_values`` are those of the
    observation that each step led to, before any reset. A termination drops that value and a
    truncation keeps it; both end the sum.
    """
    result = (rewards + gamma * np.where(terminated, 0, next_values) - values).astype(np.float32)
    carry = np.where(done, 0, gamma * gae_lambda).astype(np.float32)
    for t in range(len(result) - 2, -1, -1):
        result[t] += carry[t] * result[t + 1]
    return result


def standardized(values: np.ndarray) -> np.ndarray:
    """Over the whole round, with RLlib's floor on the spread."""
    return (values - values.mean()) / max(1e-4, float(values.std()))
