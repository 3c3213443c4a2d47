"""A corridor with a turn at its end. Only the first step shows the way, so it takes memory."""

from typing import Any

import gymnasium as gym
import numpy as np

CELL_PIXELS = 32


class TMaze(gym.Env):
    """The observation is the sign (-1 or 1, and then 0) and how far along the corridor it is.

    It walks forward by itself. The last action is the turn, which pays 1 if it follows the sign.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012

    def __init__(self, length: int = 7, render_mode: str | None = None) -> None:
        self.length, self.render_mode = length, render_mode
        self.observation_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.turn, self.position = int(self.np_random.integers(2)), 0
        return np.array([2 * self.turn - 1, 0], np.float32), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.position += 1
        observation = np.array([0, self.position / self.length], np.float32)
        if self.position < self.length:
            return observation, 0.0, False, False, {}
        is_right = bool(action == self.turn)
        return observation, float(is_right), True, False, {"is_success": is_right}

    def render(self) -> np.ndarray:
        cells = np.full((3, self.length + 1, 3), 30, np.uint8)
        cells[1], cells[:, -1] = 200, 200
        cells[2 * self.turn, -1], cells[1, self.position] = (240, 190, 30), (40, 90, 180)
        return cells.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)


gym.register("TMaze-v0", entry_point=TMaze)
