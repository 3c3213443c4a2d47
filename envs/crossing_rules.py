"""The usual rule for the lights in crossing.py.

It is apart from the env because an edit to an env's file trains its agents again.
"""

import numpy as np


def when_clear(observation: np.ndarray) -> int:
    """Switch once the green road's queue has cleared, if anyone is near the red lights."""
    at_green_line, _, near_red_line, _, _ = observation
    return int(at_green_line == 0 and near_red_line > 0)
