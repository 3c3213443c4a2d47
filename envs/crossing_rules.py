"""Two rules for the lights in crossing.py.

They are apart from the env because an edit to an env's file trains its agents again.
"""

import numpy as np


def when_clear(observation: np.ndarray) -> int:
    """The usual rule: switch once the green lines are clear, if anyone is near the red ones."""
    at_green_line, _, near_red_line, _, _ = observation
    return int(at_green_line == 0 and near_red_line > 0)


def by_people(observation: np.ndarray) -> int:
    """A stronger one: switch if the people near the red lines outweigh those who would stop."""
    at_green_line, behind_green_line, near_red_line, _, _ = observation
    return int(near_red_line > 3 * at_green_line + behind_green_line)
