"""A road crossing: work the traffic lights so that people wait as little as they can."""

import time
from typing import Any

import gymnasium as gym
import numpy as np

EPISODE_STEPS, AMBER_STEPS = 40, 2
CAR, BUS = 1, 20  # the people in each
TRAFFIC = [CAR] * 42 + [BUS] * 6
APPROACH = 7  # cells before the stop line
CELLS = 2 * APPROACH + 2
ROAD = np.array([0, 1, 0, 1])  # of the lanes that go east, north, west and south

CELL_PIXELS = 16
GRASS, KERB, ASPHALT, PAINT = (150, 196, 132), (214, 214, 204), (66, 72, 84), (240, 240, 232)
GREEN, AMBER, RED, GLASS = (40, 220, 110), (255, 190, 40), (240, 60, 60), (30, 42, 60)
COLOURS = {CAR: (150, 200, 255), BUS: (255, 214, 40)}


class Crossing(gym.Env):
    """Cars and buses come from four sides, at new times in each episode, and move a cell a step.

    Observation: the people at the green road's stop lines and in the three cells behind them, the
    people near the red road's lines and further back, and the steps since the last switch. Without
    ``sensors`` the four counts are always 0.
    Actions: keep the lights, or switch them, which first stops both roads for two steps.
    Reward: -1 for each person who stands still. Whoever finds a lane full turns back.

    A step takes microseconds, and on such an env workers gain nothing. ``wait_ms`` adds a pause
    to each, which stands for the call to a real traffic simulator.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(
        self, sensors: bool = True, wait_ms: float = 0.0, render_mode: str | None = None
    ) -> None:
        if wait_ms < 0:
            raise ValueError(f"wait_ms cannot be negative, and is {wait_ms}")
        self.sensors, self.wait_s, self.render_mode = sensors, wait_ms / 1000, render_mode
        self.observation_space = gym.spaces.Box(0, sum(TRAFFIC), (5,))
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        arrivals = np.zeros(len(ROAD) * (EPISODE_STEPS + APPROACH), int)
        arrivals[: len(TRAFFIC)] = TRAFFIC
        self.arrivals = self.np_random.permutation(arrivals).reshape(len(ROAD), -1)
        self.people = np.zeros((len(ROAD), CELLS), int)
        self.people[:, :APPROACH] = self.arrivals[:, EPISODE_STEPS:]
        self.green, self.since_switch, self.steps = int(self.np_random.integers(2)), AMBER_STEPS, 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        if self.wait_s:
            time.sleep(self.wait_s)
        self.since_switch += 1
        if action == 1 and self.since_switch > AMBER_STEPS:
            self.green, self.since_switch = 1 - self.green, 0
        closed = (self.green != ROAD) | (self.since_switch < AMBER_STEPS)
        # A vehicle stands if every cell from it to a closed stop line is taken.
        queues = np.logical_and.accumulate(self.people[:, APPROACH - 1 :: -1], axis=1)
        standing = np.zeros_like(self.people)
        standing[:, APPROACH - 1 :: -1] = queues & closed[:, None]
        standing *= self.people
        moved = np.column_stack([self.arrivals[:, self.steps], (self.people - standing)[:, :-1]])
        self.people = np.where(standing, standing, moved)
        self.steps += 1
        return self._observation(), float(-standing.sum()), False, self.steps >= EPISODE_STEPS, {}

    def render(self) -> np.ndarray:
        size, line = CELLS * CELL_PIXELS, APPROACH * CELL_PIXELS
        frame, middle = np.full((size, size, 3), GRASS, np.uint8), size // 2
        # In each of these views of the frame, one lane runs left to right, just below the middle.
        views = [np.rot90(frame, -lane) for lane in range(len(ROAD))]
        for colour, margin in (KERB, 5), (ASPHALT, 1):
            for view in views:
                view[line - margin : size - line + margin] = colour
        for road, view in zip(ROAD, views, strict=True):
            mine, other = (GREEN, RED) if self.since_switch >= AMBER_STEPS else (RED, AMBER)
            light = mine if road == self.green else other
            for left in range(2, line - 8, CELL_PIXELS):
                view[middle - 1 : middle + 1, left : left + 8] = PAINT
            view[middle : size - line + 1, line - 1 : line + 1] = light
            view[middle + 24 : middle + 42, line - 26 : line - 8] = GLASS
            view[middle + 27 : middle + 39, line - 23 : line - 11] = light
        for lane, cell in np.argwhere(self.people):
            kind, left = self.people[lane, cell], cell * CELL_PIXELS
            inset = 0 if kind == BUS else 2
            body = views[lane][middle + 2 + inset : middle + 16 - inset, left + inset : left + 14]
            body[:] = COLOURS[kind]
            body[1:-1, -5:-2] = GLASS
        return frame

    def _observation(self) -> np.ndarray:
        # Each road's people, by their distance from its stop lines.
        lanes = self.people[:, APPROACH - 1 :: -1]
        roads = (lanes[:2] + lanes[2:]).tolist() if self.sensors else [[0], [0]]
        green, red = roads[self.green], roads[1 - self.green]
        counts = green[0], sum(green[1:4]), sum(red[:3]), sum(red[3:])
        return np.array([*counts, self.since_switch], np.float32)


gym.register("Crossing-v0", entry_point=Crossing)
