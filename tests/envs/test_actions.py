import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from rlsweep.envs.spaces import ActionCodec
from rlsweep.networks.policy import Head

SPACES = [
    Discrete(3, start=-1),
    MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 5]]),
    MultiBinary((2, 2)),
    Box(0.1, 0.7, (2, 3), np.float32),
    Box(-3, 8, (), np.float64),
    Box(0, 255, (2,), np.uint8),
    Box(np.float32([0, -np.inf, -np.inf]), np.float32([np.inf, 2, np.inf])),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_every_output_becomes_an_action_of_the_space(space):
    text = json.dumps(ActionCodec.from_space(space).to_json(), allow_nan=False)
    codec = ActionCodec.from_json(json.loads(text))
    for outputs in np.random.default_rng(0).normal(0, 3, (30, codec.outputs)):
        assert space.contains(codec.decode(Head(codec).act(outputs[None], None)[0]))


def test_each_component_takes_its_own_best_choice_from_its_own_start():
    codec = ActionCodec.from_space(MultiDiscrete([2, 3], start=[10, -1]))
    assert codec.decode(Head(codec).act(np.array([[9, 1, 0, 2, 3]]), None)[0]).tolist() == [10, 1]


def test_boxes_are_stretched_over_two_bounds_and_open_where_there_is_none():
    low, high = np.float32([0, 5, -np.inf, -3e38]), np.float32([10, np.inf, 5, 3e38])
    decode = ActionCodec.from_space(Box(low, high)).decode
    assert decode(np.float32([0.5, 0, 0, 0])).tolist() == [7.5, 6, 4, 0]
    assert decode(np.float32([7, 7, 7, 7])).tolist() == [10, 13, 5, 7]
    assert decode(np.float32([-7, -7, -7, -7])).tolist() == [0, 5, -3, -7]


def test_an_integer_box_gives_each_value_an_equal_share():
    decode = ActionCodec.from_space(Box(1, 3, (1,), np.int32)).decode
    values = [decode(np.float32([x]))[0] for x in np.linspace(-0.99, 0.99, 30)]
    assert np.bincount(values).tolist() == [0, 10, 10, 10]
