"""What a person reads and types in a game."""

import numpy as np
import pytest
from gymnasium import spaces

from rlsweep.envs.spaces import ActionCodec
from rlsweep.text.moves import legal_moves, move_text, observation_text, typed_move


def test_a_board_is_shown_as_one_grid_without_its_mask():
    board = np.zeros((2, 3, 2), np.int8)
    board[0, 0, 0] = board[1, 2, 1] = 1
    seen = {"board": board, "hand": (3, np.float32([0.5, 2])), "action_mask": np.ones(6)}
    lines = ["board:", "1 . .", ". . 2", "hand.0: 3", "hand.1: 0.5 2"]
    assert observation_text(seen).splitlines() == lines
    board[0, 0, 1] = 1  # One grid would lose this.
    assert observation_text(board).splitlines()[1:] == ["1 0 0   |   1 0 0", "0 0 0   |   0 0 1"]


def test_a_grid_keeps_its_figures_in_columns():
    lines = observation_text(np.array([[2, 2048], [-0.25, 16]])).splitlines()
    assert lines[1:] == ["    2  2048", "-0.25    16"]


def test_a_picture_does_not_fill_the_screen():
    assert len(observation_text(np.zeros((84, 84, 3), np.uint8)).splitlines()) < 60


@pytest.mark.parametrize(
    ("space", "mask", "shown", "legal", "illegal"),
    [
        (spaces.Discrete(3, start=-1), [1, 0, 1], "-1, 1", "-1", "0"),
        (spaces.Discrete(40), [1, 0] + [1] * 38, "0, 2 to 39", "39", "40"),
        (spaces.MultiDiscrete([2, 3]), [1, 1, 0, 1, 1], "2 numbers: 0, 1; 1, 2", "1 2", "1 0"),
        (spaces.Box(-2, 6, (2,)), [], "2 numbers: each -2 to 6", "-2 0.5", "1"),
        (spaces.Box(0, 10, (1,), np.int64), [], "0 to 10", "10", "2.5"),
        (spaces.Box(0, np.inf, (1,)), [], "0 to inf", "7", "inf"),
    ],
)
def test_a_typed_move_reaches_the_env_as_it_was_typed(space, mask, shown, legal, illegal):
    codec, mask = ActionCodec.from_space(space), np.array(mask)
    assert legal_moves(codec, mask) == shown
    assert move_text(typed_move(legal, codec, mask), codec) == legal
    assert typed_move(illegal, codec, mask) is None and typed_move("", codec, mask) is None
