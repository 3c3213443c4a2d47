"""A boat's radar shows a set of contacts, of any size and in any order. One is a life raft."""

from typing import Any

import gymnasium as gym
import numpy as np

MOVES = np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])
SIDE, TIME_LIMIT, CELL_PIXELS = 9, 20, 24


class Rescue(gym.Env):
    """Steer to the raft. A step towards it pays 0.1, one away costs as much, and arriving pays 1.

    ``contacts`` has a row for each: its offset from the boat, and 1 if it is the raft. Rows of
    zeros pad it to ``most_contacts``, and ``real`` says which rows are not padding.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, most_contacts: int = 16, render_mode: str | None = None) -> None:
        if not 1 <= most_contacts < SIDE**2:
            raise ValueError(f"most_contacts must be from 1 to {SIDE**2 - 1}, not {most_contacts}")
        self.most_contacts, self.render_mode = most_contacts, render_mode
        self.observation_space = gym.spaces.Dict(
            contacts=gym.spaces.Box(-2, 2, (most_contacts, 3)),
            real=gym.spaces.MultiBinary(most_contacts),
        )
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        count = self.np_random.integers(1, self.most_contacts + 1)
        cells = self.np_random.choice(SIDE**2, count + 1, replace=False)
        places = np.stack(np.divmod(cells, SIDE), axis=1)
        self.boat, self.contacts = places[0], places[1:]
        self.raft, self.steps = int(self.np_random.integers(count)), 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        before = self._distance()
        self.boat = (self.boat + MOVES[action]).clip(0, SIDE - 1)
        self.steps += 1
        left = self._distance()
        arrived = left == 0
        reward, is_late = 0.1 * (before - left) + arrived, self.steps >= TIME_LIMIT and not arrived
        return self._observation(), reward, arrived, is_late, {"is_success": arrived}

    def render(self) -> np.ndarray:
        sea = np.full((SIDE, SIDE, 3), (20, 60, 110), np.uint8)
        sea[*self.contacts.T[::-1]] = 130
        sea[*self.contacts[self.raft][::-1]], sea[*self.boat[::-1]] = (255, 140, 0), 255
        return sea.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)

    def _distance(self) -> int:
        return int(np.abs(self.contacts[self.raft] - self.boat).sum())

    def _observation(self) -> dict[str, np.ndarray]:
        contacts, count = np.zeros((self.most_contacts, 3), np.float32), len(self.contacts)
        contacts[:count, :2] = (self.contacts - self.boat) / (SIDE // 2)
        contacts[self.raft, 2] = 1
        real = (np.arange(self.most_contacts) < count).astype(np.int8)
        return {"contacts": contacts, "real": real}


gym.register("Rescue-v0", entry_point=Rescue)
