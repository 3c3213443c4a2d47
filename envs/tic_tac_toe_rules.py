"""Two opponents for tic_tac_toe.py.

They are apart from the game because an edit to an env's file trains its agents again.
"""

import random
from functools import cache

import numpy as np
from tic_tac_toe import LINES

Cells = frozenset[int]


def win_or_block(observation: dict[str, np.ndarray]) -> int:
    """Completes a line if it can, or else stops the other's, or else plays anywhere."""
    mine, theirs, free = _cells(observation)
    wins = [cell for cell in free if _has_line(mine | {cell})]
    blocks = [cell for cell in free if _has_line(theirs | {cell})]
    return random.choice(wins or blocks or free)


def perfect(observation: dict[str, np.ndarray]) -> int:
    """Any of the moves that minimax finds best. It never loses."""
    mine, theirs, free = _cells(observation)
    best = _value(mine, theirs)
    return random.choice([cell for cell in free if -_value(theirs, mine | {cell}) == best])


@cache
def _value(mine: Cells, theirs: Cells) -> int:
    """1, 0 or -1 for the player to move, if both play perfectly from here."""
    if _has_line(theirs):
        return -1
    free = set(range(9)) - mine - theirs
    return max((-_value(theirs, mine | {cell}) for cell in free), default=0)


def _has_line(cells: Cells) -> bool:
    return any(cells.issuperset(line) for line in LINES)


def _cells(observation: dict[str, np.ndarray]) -> tuple[Cells, Cells, list[int]]:
    mine, theirs = (frozenset(np.flatnonzero(row).tolist()) for row in observation["observation"])
    return mine, theirs, np.flatnonzero(observation["action_mask"]).tolist()
