"""A pixel task that needs both its camera and its vector: walk to the beacon that is called."""

from typing import Any

import gymnasium as gym
import numpy as np

CELLS = 5
CELL_PIXELS = 4
MAX_MOVES = 8
BEACON_COLOURS = ((255, 0, 0), (0, 255, 0))
PLAYER_COLOUR = (0, 0, 255)
RENDER_ZOOM = 8


class Beacons(gym.Env):
    """The player starts in the middle of a corridor with a red end and a green end.

    Only ``camera`` shows which end has which colour, and only ``call`` says which colour is
    wanted. Both are drawn afresh for each episode, as is the corridor's row in the picture, so a
    policy that ignores either one succeeds half the time. The called beacon earns +1 and the other
    -1. Actions are left and right, or with ``continuous=True`` a speed from -1 to 1.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 3}  # noqa: RUF012

    def __init__(self, continuous: bool = False, render_mode: str | None = None) -> None:
        self.continuous, self.render_mode = continuous, render_mode
        side = CELLS * CELL_PIXELS
        self.observation_space = gym.spaces.Dict(
            camera=gym.spaces.Box(0, 255, (side, side, 3), np.uint8),
            call=gym.spaces.Box(0.0, 1.0, (len(BEACON_COLOURS),), np.float32),
        )
        self.action_space = (
            gym.spaces.Box(-1.0, 1.0, (1,), np.float32) if continuous else gym.spaces.Discrete(2)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.left_colour, self.called = self.np_random.integers(2, size=2).tolist()
        self.row = int(self.np_random.integers(CELLS))
        self.position = float(CELLS // 2)
        self.moves = 0
        return self._observation(), {}

    def step(self, action: Any) -> tuple[dict, float, bool, bool, dict]:
        self.position += float(np.clip(action[0], -1, 1)) if self.continuous else 2 * action - 1
        self.moves += 1
        reached = {0: self.left_colour, CELLS - 1: 1 - self.left_colour}.get(round(self.position))
        arrived, success = reached is not None, reached == self.called
        reward = 1.0 if success else -1.0 if arrived else 0.0
        out_of_time = not arrived and self.moves >= MAX_MOVES
        return self._observation(), reward, arrived, out_of_time, {"is_success": success}

    def render(self) -> np.ndarray:
        """The camera's view, enlarged, over a strip in the called colour."""
        camera = self._camera()
        strip = np.full((2, camera.shape[1], 3), BEACON_COLOURS[self.called], np.uint8)
        return np.vstack([camera, strip]).repeat(RENDER_ZOOM, axis=0).repeat(RENDER_ZOOM, axis=1)

    def _camera(self) -> np.ndarray:
        cells = np.zeros((CELLS, CELLS, 3), np.uint8)
        cells[self.row, 0] = BEACON_COLOURS[self.left_colour]
        cells[self.row, -1] = BEACON_COLOURS[1 - self.left_colour]
        cells[self.row, round(self.position)] = PLAYER_COLOUR
        return cells.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)

    def _observation(self) -> dict[str, np.ndarray]:
        call = np.eye(len(BEACON_COLOURS), dtype=np.float32)[self.called]
        return {"camera": self._camera(), "call": call}


gym.register("Beacons-v0", entry_point=Beacons)
