"""A small dungeon: cross the floor to the far corner without falling in a pit or starving."""

from typing import Any

import gymnasium as gym
import numpy as np

PIT, FLOOR, GOAL, PLAYER = -1.0, 0.0, 0.5, 1.0
MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # up, right, down, left
GOAL_REWARD = 50.0
COLOURS = {PIT: (30, 30, 40), FLOOR: (205, 195, 175), GOAL: (240, 190, 30), PLAYER: (40, 90, 180)}
CELL_PIXELS = 32


class Dungeon(gym.Env):
    """An n by n floor ringed by pits. The observation is the whole (n+2) by (n+2) board.

    ``outcome`` tells how an episode ended: ``goal`` (reward 50), ``miss`` (a pit) or
    ``starvation`` (``max_moves`` are used up, which is a truncation).
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012

    def __init__(self, n: int = 3, max_moves: int = 10, render_mode: str | None = None) -> None:
        if n < 2:
            raise ValueError(f"n must be at least 2, not {n}")
        if max_moves < 2 * (n - 1):
            raise ValueError(f"max_moves is {max_moves}, but the goal is {2 * (n - 1)} moves away")
        self.max_moves, self.render_mode = max_moves, render_mode
        self.board = np.full((n + 2, n + 2), PIT, np.float32)
        self.board[1:-1, 1:-1] = FLOOR
        self.board[n, n] = GOAL
        self.observation_space = gym.spaces.Box(PIT, PLAYER, self.board.shape, np.float32)
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position = (1, 1)
        self.moves = 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        down, right = MOVES[action]
        self.position = (self.position[0] + down, self.position[1] + right)
        self.moves += 1
        outcome = {GOAL: "goal", PIT: "miss"}.get(float(self.board[self.position]))
        terminated = outcome is not None
        starved = not terminated and self.moves >= self.max_moves
        if starved:
            outcome = "starvation"
        info = {"outcome": outcome, "is_success": outcome == "goal"} if outcome else {}
        reward = GOAL_REWARD if outcome == "goal" else 0.0
        return self._observation(), reward, terminated, starved, info

    def render(self) -> np.ndarray:
        cells = [[COLOURS[cell] for cell in row] for row in self._observation().tolist()]
        return np.array(cells, np.uint8).repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)

    def _observation(self) -> np.ndarray:
        board = self.board.copy()
        board[self.position] = PLAYER
        return board


gym.register("Dungeon-v0", entry_point=Dungeon)
