"""A simple steering task with a set cost for each step, for studying what workers buy."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

EPISODE_STEPS = 50
STRIDE = 0.1
DRIFT = 0.02
FRAME_SHAPE = (48, 256, 3)


class SlowSim(gym.Env):
    """Steer a drifting point to a target on a line, and keep it there.

    Observation: the point's position, the target's, and the gap. Actions: left, stay, right.
    A step earns 1 at the target, falling to 0 at a distance of 0.5, for 50 steps.

    Each step costs ``cost_ms``. With ``mode="burn"`` that is CPU time, like a physics engine, so
    copies that share a core slow each other down. With ``mode="wait"`` it is idle time, like a
    simulator on another machine.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self, cost_ms: float = 1.0, mode: str = "burn", render_mode: str | None = None
    ) -> None:
        if mode not in ("burn", "wait"):
            raise ValueError(f"mode must be burn or wait, not {mode!r}")
        if cost_ms < 0:
            raise ValueError(f"cost_ms cannot be negative, and is {cost_ms}")
        self.cost_s, self.mode, self.render_mode = cost_ms / 1000, mode, render_mode
        high = np.array([1.0, 1.0, 2.0], np.float32)
        self.observation_space = gym.spaces.Box(-high, high)
        self.action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position, self.target = self.np_random.uniform(-0.8, 0.8, 2).tolist()
        self.steps = 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._pay_cost()
        move = STRIDE * (int(action) - 1) + self.np_random.normal(0.0, DRIFT)
        self.position = min(max(self.position + move, -1.0), 1.0)
        self.steps += 1
        distance = abs(self.target - self.position)
        reward = max(0.0, 1.0 - 2.0 * distance)
        info = {"is_success": distance < 1.5 * STRIDE}
        return self._observation(), reward, False, self.steps >= EPISODE_STEPS, info

    def render(self) -> np.ndarray:
        frame = np.full(FRAME_SHAPE, 250, np.uint8)
        marks = ((self.target, 8, (150, 215, 160)), (self.position, 4, (40, 90, 180)))
        for place, half, colour in marks:
            row, column = FRAME_SHAPE[0] // 2, int(8 + (place + 1) / 2 * (FRAME_SHAPE[1] - 16))
            frame[row - 2 * half : row + 2 * half, column - half : column + half] = colour
        return frame

    def _pay_cost(self) -> None:
        if self.mode == "wait":
            time.sleep(self.cost_s)
            return
        end = time.thread_time() + self.cost_s
        while time.thread_time() < end:
            sum(range(100))

    def _observation(self) -> np.ndarray:
        return np.array([self.position, self.target, self.target - self.position], np.float32)


gym.register("SlowSim-v0", entry_point=SlowSim, reward_threshold=40.0)
