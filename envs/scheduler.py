"""One machine and a queue of jobs. A job that is done cannot be run again: an action mask."""

from typing import Any

import gymnasium as gym
import numpy as np

BAR_PIXELS = 16


class Scheduler(gym.Env):
    """Run each job once. A step pays 1, less the time for which it keeps the others waiting.

    Shortest first is best. The observation is each job's length, or 0 once it is done. Choosing a
    finished job ends the episode, with the ``outcome`` ``illegal``.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012

    def __init__(self, jobs: int = 12, render_mode: str | None = None) -> None:
        self.jobs, self.render_mode = jobs, render_mode
        self.observation_space = gym.spaces.Box(0, 1, (jobs,), np.float32)
        self.action_space = gym.spaces.Discrete(jobs)

    def action_masks(self) -> np.ndarray:
        return self.lengths > 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.lengths = self.np_random.uniform(0.05, 1, self.jobs).astype(np.float32)
        return self.lengths.copy(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        length, self.lengths[action] = float(self.lengths[action]), 0
        if length == 0:
            return (
                self.lengths.copy(),
                0.0,
                True,
                False,
                {"outcome": "illegal", "is_success": False},
            )
        waiting = np.count_nonzero(self.lengths)
        info = {} if waiting else {"outcome": "done", "is_success": True}
        return self.lengths.copy(), 1 - length * waiting / self.jobs, not waiting, False, info

    def render(self) -> np.ndarray:
        bars = np.linspace(0, 1, 8 * BAR_PIXELS) < self.lengths[:, None]
        picture = np.where(bars[..., None], (40, 90, 180), (235, 235, 235)).astype(np.uint8)
        return picture.repeat(BAR_PIXELS, axis=0)


gym.register("Scheduler-v0", entry_point=Scheduler)
