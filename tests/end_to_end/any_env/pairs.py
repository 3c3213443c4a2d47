"""The observation and action space of each case."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

NESTED = Dict(arm=Tuple((Discrete(50), Box(-1, 1, (2,)))), rest=Dict(flags=MultiBinary(3)))
CAMERAS = Dict(
    colour=Box(0, 255, (9, 14, 3), np.uint8),
    depth=Box(0, 5, (1, 8, 8), np.float32),
    speed=Box(-1, 1, (1,)),
)
PAIRS = {
    "class": (Box(-1, 1, (2, 3), np.float64), Discrete(3, start=-1)),
    "factory": (Discrete(50, start=5), MultiDiscrete([2, 3], start=[1, -1])),
    "id": (MultiDiscrete([20, 30]), MultiBinary(2)),
    "config-dict": (MultiBinary((2, 6)), Box(2, 7, (2, 2))),
    "installed": (Box(0, 255, (3,), np.uint8), Box(0, 4, (2,), np.int32)),
    "tune": (NESTED, Box(-3, 1, (), np.float64)),
    "script": (Box(-9, 9, ()), Discrete(2)),
    "wrappers": (Box(-1, 1, (3,)), Discrete(2)),
    "camera": (Box(0, 255, (11, 17), np.uint8), Discrete(2, start=1)),
    "cameras": (CAMERAS, Box(-2, 2, (1,))),
    "half-trained": (CAMERAS, Box(2, 7, (2,))),
    "dqn": (NESTED, Discrete(3, start=4)),
}
