"""A combination lock. It pays only when it opens, which random play all but never sees."""

from typing import Any

import gymnasium as gym
import numpy as np

KEYS = 5
COMBINATION = (3, 0, 4, 4, 1, 2, 0, 3, 1, 2)
CELL_PIXELS = 32


class Lock(gym.Env):
    """It opens once the first ``digits`` of the combination are keyed in. A wrong key jams it.

    The observation marks how many digits are in.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012

    def __init__(self, digits: int = len(COMBINATION), render_mode: str | None = None) -> None:
        self.digits, self.render_mode = digits, render_mode
        self.observation_space = gym.spaces.Discrete(len(COMBINATION) + 1)
        self.action_space = gym.spaces.Discrete(KEYS)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        if not 1 <= self.digits <= len(COMBINATION):
            raise ValueError(f"digits must be from 1 to {len(COMBINATION)}, not {self.digits}")
        self.entered = 0
        return self.entered, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        is_right = bool(action == COMBINATION[self.entered])
        self.entered += is_right
        is_open = self.entered == self.digits
        return self.entered, float(is_open), is_open or not is_right, False, {"is_success": is_open}

    def render(self) -> np.ndarray:
        cells = np.full((1, len(COMBINATION), 3), 30, np.uint8)
        cells[0, : self.digits], cells[0, : self.entered] = 200, (40, 90, 180)
        return cells.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)


def expert(observation: int) -> int:
    """One who knows the combination."""
    return COMBINATION[observation]


gym.register("Lock-v0", entry_point=Lock)
