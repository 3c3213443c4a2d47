"""Two classic rules for the shop in inventory.py. Run this file to tune them on the training years.

They are apart from the env because an edit to an env's file trains its agents again.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

import gymnasium as gym
import numpy as np


def min_max(observation: np.ndarray, low: float = 29, high: float = 110) -> int:
    """The (s, S) rule: once stock and orders are down to ``low`` units, order up to ``high``."""
    position = float(observation[0] + observation[1])
    return min(12, round((high - position) / 10)) if position <= low else 0


def days_of_cover(observation: np.ndarray, low: float = 2.75, high: float = 9.5) -> int:
    """The same, with both levels in days of the last week's demand."""
    daily = float(observation[2])
    return min_max(observation, low * daily, high * daily)


def mean_cost(env: gym.Env, rule: Callable[[np.ndarray], int], episodes: int = 200) -> float:
    total = 0.0
    for seed in range(episodes):
        (observation, _), is_over = env.reset(seed=seed), False
        while not is_over:
            observation, reward, _, is_over, _ = env.step(rule(observation))
            total -= reward
    return total / episodes


if __name__ == "__main__":
    from inventory import Inventory

    env = Inventory("train")
    grids = {
        min_max: product(range(23, 39, 2), range(85, 131, 5)),
        days_of_cover: product(np.arange(2, 3.6, 0.25), np.arange(8, 11.1, 0.5)),
    }
    for rule, grid in grids.items():
        cost, low, high = min((mean_cost(env, partial(rule, low=s, high=S)), s, S) for s, S in grid)
        print(f"{rule.__name__}: low={low:g}, high={high:g} costs {cost:.1f}")
