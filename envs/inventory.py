"""A shop that restocks one product, with a lead time, a cost per delivery and lost sales."""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

DAYS = 91
CASE, MOST_CASES = 10, 12
FIRST_STOCK = 50
HOLDING_COST, DELIVERY_COST, LOST_SALE_COST = 0.1, 20.0, 2.0
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
WEEKDAY_DEMAND = (7, 7, 8, 9, 13, 18, 8)
SHOPS = 200
WEEKS = {"train": range(156), "validation": range(156, 208), "test": range(208, 260)}


@cache
def demand_history() -> np.ndarray:
    """Units asked for, [shop, day], over five years. Each shop's level drifts from week to week."""
    rng = np.random.RandomState(0)  # Unlike default_rng's, its numbers are the same in every NumPy.
    log_level = np.empty((SHOPS, WEEKS["test"].stop))
    log_level[:, 0] = rng.normal(0, 0.3, SHOPS)
    for week in range(1, log_level.shape[1]):
        log_level[:, week] = 0.95 * log_level[:, week - 1] + rng.normal(0, 0.1, SHOPS)
    return rng.poisson(np.exp(log_level)[..., None] * WEEKDAY_DEMAND).reshape(SHOPS, -1)


class Inventory(gym.Env):
    """One shop for 13 weeks of the ``split``. Each morning, order 0 to 12 cases of 10 units.

    An order arrives two mornings later. The reward is minus the day's cost: 20 for ordering, 0.1
    for each unit left at night, and 2 for each unit asked for and not there. The observation is
    the stock, the units due tomorrow, the last week's mean demand, and the weekday, one-hot.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, split: str = "train", render_mode: str | None = None) -> None:
        if split not in WEEKS:
            raise ValueError(f"split must be one of {', '.join(WEEKS)}, not {split!r}")
        weeks = WEEKS[split]
        self.history = demand_history()[:, 7 * weeks.start : 7 * weeks.stop]
        self.render_mode = render_mode
        most_stock = FIRST_STOCK + DAYS * CASE * MOST_CASES
        high = np.array([most_stock, CASE * MOST_CASES, 200] + [1] * 7, np.float32)
        self.observation_space = gym.spaces.Box(0, high)
        self.action_space = gym.spaces.Discrete(MOST_CASES + 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        shop = self.np_random.integers(SHOPS)
        # The week before the first day is only looked back on, and lies in the split too.
        start = 7 * self.np_random.integers((self.history.shape[1] - DAYS) // 7)
        self.demand = self.history[shop, start : start + 7 + DAYS].tolist()
        self.day, self.stock, self.due = 0, FIRST_STOCK, 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        ordered, demand = CASE * int(action), self.demand[7 + self.day]
        lost, left = max(0, demand - self.stock), max(0, self.stock - demand)
        cost = DELIVERY_COST * (ordered > 0) + HOLDING_COST * left + LOST_SALE_COST * lost
        self.day, self.stock, self.due = self.day + 1, left + self.due, ordered
        info = {"lost_sales": lost, "deliveries": int(ordered > 0)}
        return self._observation(), -cost, False, self.day == DAYS, info

    def render(self) -> str:
        shelf = "#" * (self.stock // 5) + "." * (self.due // 5)
        return f"{WEEKDAYS[self.day % 7]}  stock {self.stock:3}  due {self.due:3}  {shelf}"

    def _observation(self) -> np.ndarray:
        observation = np.zeros(10, np.float32)
        observation[:3] = self.stock, self.due, sum(self.demand[self.day : self.day + 7]) / 7
        observation[3 + self.day % 7] = 1
        return observation


gym.register("Inventory-v0", entry_point=Inventory, max_episode_steps=DAYS)
