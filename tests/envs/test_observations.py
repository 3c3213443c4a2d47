import json
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.spaces.observations import UnsupportedSpaceError

NESTED = Dict(
    a_camera=Box(0, 255, (8, 9, 3), np.uint8),
    b=Tuple((Discrete(3, start=-1), MultiDiscrete([2, 3], start=[1, 0]), MultiBinary(2))),
    c=Dict(board=Box(0, 9, (2, 2), np.int8), speed=Box(0, 9, (), np.float64)),
)


def test_nested_spaces_give_the_vector_part_and_then_the_image():
    camera = np.zeros((8, 9, 3), np.uint8)
    camera[1, 2, 2] = 51
    raw = {
        "a_camera": camera,
        "b": (1, np.array([1, 2]), np.array([1, 0])),
        "c": {"board": [[1, 2], [3, 4]], "speed": 7.5},
    }
    codec = ObservationCodec.from_space(NESTED)
    rows = codec.encode(raw)[None]

    assert (codec.vector_size, codec.images) == (15, ((3, 8, 9),))
    assert codec.vector(rows)[0].tolist() == [0, 0, 1, 1, 0, 0, 0, 1, 1, 0, 1, 2, 3, 4, 7.5]
    [[image]] = codec.pixels(rows)
    assert image[2, 1, 2] == image.sum() == 51
    assert codec.row_bytes == 4 * (1 + 2 + 2 + 4 + 1) + 8 * 9 * 3
    assert codec.not_finite(rows[0]) is None
    raw["c"]["board"] = [[1, 2], [np.inf, 4]]
    assert codec.not_finite(codec.encode(raw)) == "observation['c']['board'][1, 0] is inf"


def test_a_discrete_observation_is_stored_as_its_index():
    codec = ObservationCodec.from_space(Discrete(100_000, start=5))
    assert codec.encode(77_777).tolist() == [77_772]
    assert codec.vector(codec.encode(77_777)[None]).argmax() == 77_772


@pytest.mark.parametrize(
    ("cameras", "images"),
    [
        (None, ((3, 8, 9),)),
        (False, ()),
        (True, ((3, 8, 9), (1, 2, 2))),
        (("c.board",), ((1, 2, 2),)),
    ],
)
def test_the_user_can_say_which_box_is_a_camera(cameras, images):
    assert ObservationCodec.from_space(NESTED, cameras).images == images


@pytest.mark.parametrize(
    ("space", "image"),
    [
        (Box(0, 255, (210, 160, 3), np.uint8), (3, 210, 160)),
        (Box(0, 1, (3, 30, 17), np.float32), (3, 30, 17)),
        (Box(0, 255, (12, 12), np.uint8), (1, 12, 12)),
        (Box(0, 1, (48, 64), np.float32), (1, 48, 64)),
        (Box(0, 255, (4, 84, 84), np.uint8), (4, 84, 84)),
        (Box(0, 255, (4, 20, 30, 3), np.uint8), (12, 20, 30)),
        (Box(0, 255, (2, 3, 20, 30), np.uint8), (6, 20, 30)),
        (Box(0, 1, (8, 8, 12), np.int8), (12, 8, 8)),
        (Box(0, 1, (12, 8, 8), np.int8), (12, 8, 8)),
        (Box(0, 1, (17, 9, 9), np.float32), (17, 9, 9)),
        (Box(0, 1, (2, 8, 8, 12), bool), (24, 8, 8)),
        (Box(-np.inf, np.inf, (32, 32), np.float32), None),
        (Box(-1, 1, (5, 5), np.float32), None),
        (Box(0, 3, (12, 12), np.uint8), None),
        (Box(0, 255, (7, 7, 3), np.uint8), None),
        (Box(-1, 1, (4, 100), np.float32), None),
    ],
)
def test_what_counts_as_a_camera(space, image):
    assert ObservationCodec.from_space(space).images == ((image,) if image else ())


RAMP = np.add.outer(np.arange(32), np.arange(32)) / 62
NOISE = np.random.default_rng(0).random((32, 32))
DOT = np.eye(1, 32 * 32, 40).reshape(32, 32)
SEEN = {
    "prices": (Box(-np.inf, np.inf, (32, 32)), 100 + DOT, False),
    "bounded prices": (Box(0, 255, (32, 32)), 100 + DOT, False),
    "prices in planes": (Box(-np.inf, np.inf, (32, 32, 1)), 100 + 9 * RAMP, False),
    "scaled features": (Box(0, 1, (32, 32)), NOISE, False),
    "standardised features": (Box(-np.inf, np.inf, (32, 32)), NOISE, False),
    "small labels as bytes": (Box(0, 255, (16, 16, 4), np.uint8), 3 * DOT, False),
    "grey picture": (Box(0, 1, (32, 32)), RAMP, True),
    "dot on black": (Box(0, 1, (32, 32)), DOT, True),
    "black frame": (Box(0, 1, (32, 32, 1)), 0 * DOT, True),
    "fade from black": (Box(0, 255, (32, 32, 1), np.uint8), 2 * DOT, True),
    "depth": (Box(0, np.inf, (32, 32, 1)), 5 * RAMP, True),
}


@pytest.mark.parametrize(("space", "seen", "is_camera"), SEEN.values(), ids=SEEN)
def test_observations_tell_a_table_from_a_picture(space, seen, is_camera):
    codec = ObservationCodec.from_space(Dict(x=space), None, [{"x": seen.reshape(space.shape)}])
    assert bool(codec.images) == is_camera


@pytest.mark.parametrize(
    ("low", "high", "pixel", "expected"), [(-1, 1, 0, 0.5), (0, 255, 51, 0.2), (0, np.inf, 3, 3)]
)
def test_float_images_are_scaled_by_their_bounds(low, high, pixel, expected):
    codec = ObservationCodec.from_space(Box(low, high, (8, 8, 1), np.float32), True)
    [part], [pixels] = codec.cameras, codec.pixels(codec.encode(np.full((8, 8, 1), pixel))[None])
    assert (pixels - part.low) * part.scale == pytest.approx(expected)


def test_a_flat_observation_is_copied_and_never_broadcast():
    codec, raw = ObservationCodec.from_space(Box(0, 1, (3,))), np.zeros(3, np.float32)
    assert not np.shares_memory(codec.encode(raw), raw)
    with pytest.raises(ValueError, match=r"shape \(1,\), not \(3,\)"):
        codec.encode(raw[:1])


def test_a_discrete_value_outside_its_space_does_not_wrap_round():
    with pytest.raises(ValueError, match=r"observation is 0, outside 1\.\.3"):
        ObservationCodec.from_space(Discrete(3, start=1)).encode(0)


def test_an_unreadable_space_is_named():
    with pytest.raises(UnsupportedSpaceError, match=r"observation\['mission'\] is a Text"):
        ObservationCodec.from_space(Dict(mission=Text(5)))


def test_it_survives_json_and_pickle():
    codec = ObservationCodec.from_space(NESTED)
    assert ObservationCodec.from_json(json.loads(json.dumps(codec.to_json()))) == codec
    assert pickle.loads(pickle.dumps(codec)) == codec
