"""A six-axis arm that has to bring every joint to a target angle."""

from typing import Any

import gymnasium as gym
import numpy as np

JOINTS = 6
MAX_MOVE = 0.05
START_SPREAD = 0.1
FIXED_TARGET = np.array([0.45, -0.40, 0.50, -0.45, 0.40, -0.50])
HIT_REWARD = 200.0
FRAME_SIZE = 256


class SixAxisArm(gym.Env):
    """Observation: six joint angles and six target angles in [-1, 1], then the scaled score.

    The score is 100 at the target and falls by 50 for each unit of mean absolute joint error.
    A step that raises it earns +1 and any other step -2. Reaching ``accuracy`` adds 200 and ends
    the episode. An action moves each joint by up to 0.05.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(
        self,
        target: str = "fixed",
        accuracy: float = 97.0,
        time_limit: int = 100,
        render_mode: str | None = None,
    ) -> None:
        if target not in ("fixed", "random"):
            raise ValueError(f"target must be fixed or random, not {target!r}")
        if not 0 < accuracy <= 100:
            raise ValueError(f"accuracy is a score above 0 and up to 100, not {accuracy}")
        if time_limit < 1:
            raise ValueError(f"time_limit must be at least 1, not {time_limit}")
        self.random_target = target == "random"
        self.accuracy, self.time_limit, self.render_mode = accuracy, time_limit, render_mode
        self.observation_space = gym.spaces.Box(-1.0, 1.0, (2 * JOINTS + 1,), np.float32)
        self.action_space = gym.spaces.Box(-1.0, 1.0, (JOINTS,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.angles = self.np_random.uniform(-START_SPREAD, START_SPREAD, JOINTS)
        self.target = FIXED_TARGET
        if self.random_target:
            sides = self.np_random.choice([-1.0, 1.0], JOINTS)
            self.target = sides * self.np_random.uniform(0.3, 0.6, JOINTS)
        self.steps = 0
        self.score = self._score()
        return self._observation(), {"is_success": False, "score": self.score}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        move = MAX_MOVE * np.minimum(np.maximum(action, -1.0), 1.0)
        self.angles = np.minimum(np.maximum(self.angles + move, -1.0), 1.0)
        self.steps += 1
        previous, self.score = self.score, self._score()
        hit = self.score >= self.accuracy
        reward = (1.0 if self.score > previous else -2.0) + HIT_REWARD * hit
        out_of_time = not hit and self.steps >= self.time_limit
        info = {"is_success": hit, "score": self.score}
        return self._observation(), reward, hit, out_of_time, info

    def render(self) -> np.ndarray:
        """The arm as a flat chain in blue, over its target in green, and the score as a bar."""
        frame = np.full((FRAME_SIZE, FRAME_SIZE, 3), 250, np.uint8)
        _draw_chain(frame, self.target, (150, 215, 160))
        _draw_chain(frame, self.angles, (40, 90, 180))
        frame[-6:, : int(FRAME_SIZE * self.score / 100)] = (235, 150, 40)
        return frame

    def _score(self) -> float:
        return 100.0 - 50.0 * float(np.abs(self.angles - self.target).sum()) / JOINTS

    def _observation(self) -> np.ndarray:
        scaled_score = [self.score / 50.0 - 1.0]
        return np.concatenate([self.angles, self.target, scaled_score], dtype=np.float32)


def _draw_chain(frame: np.ndarray, angles: np.ndarray, colour: tuple[int, int, int]) -> None:
    headings = np.cumsum(angles * np.pi / 2)
    links = FRAME_SIZE / 10 * np.stack([-np.cos(headings), np.sin(headings)], axis=1)
    base = np.array([0.68, 0.5]) * FRAME_SIZE
    for joint, link in zip(base + np.cumsum(links, axis=0) - links, links, strict=True):
        for fraction in np.linspace(0.0, 1.0, 16):
            row, column = (joint + fraction * link).astype(int).clip(5, FRAME_SIZE - 5)
            half = 4 if fraction == 0 else 2
            frame[row - half : row + half, column - half : column + half] = colour


gym.register("SixAxisArm-v0", entry_point=SixAxisArm)
