from functools import reduce
from operator import getitem

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.onnx_graph import input_name, to_onnx

CAMERAS = Dict(
    front=Box(0, 255, (12, 10, 3), np.uint8),
    depth=Box(-1, 4, (32, 33), np.float32),
    stack=Box(0, 255, (2, 9, 9, 3), np.uint8),
    state=Dict(gear=Discrete(3, start=1), speed=Box(-3, 3, (2,))),
)
HALF_OPEN = Box(np.float32([0, -np.inf, -np.inf]), np.float32([np.inf, 2, np.inf]))


@pytest.mark.parametrize(
    ("observations", "actions", "activation"),
    [
        (Box(-5, 5, (4,)), Discrete(3, start=-1), "tanh"),
        (Box(-5, 5, (2, 3), np.float64), Box(0.5, 3, (2, 2)), "relu"),
        (Box(-5, 5, (), np.float32), Box(-9, 9, (), np.float64), "tanh"),
        (Discrete(9, start=2), MultiBinary((2, 2)), "tanh"),
        (Box(-9, 9, (3,), np.int16), Box(0, 9, (2,), np.int32), "tanh"),
        (Tuple((MultiDiscrete([3, 4], start=[1, -1]), MultiBinary(3))), HALF_OPEN, "relu"),
        (Box(0, 1, (3, 9, 11), np.float32), Box(-9, 9, (2,)), "tanh"),
        (CAMERAS, MultiDiscrete([3, 2], start=[5, 0]), "relu"),
        (Dict(action=Box(-1, 1, (2,)), angle=Discrete(3)), Discrete(4), "tanh"),
        (Box(0, 255, (4, 50, 63), np.uint8), Box(-9, 9, (2,)), "elu"),
        (CAMERAS, Box(-1, 1, (4,)), "tanh"),
    ],
)
def test_onnxruntime_gives_the_policys_actions(random_policy, observations, actions, activation):
    policy = random_policy(observations, actions, activation)
    observations.seed(0)
    batch = [observations.sample() for _ in range(40)]
    inputs = {
        input_name(part): np.array([reduce(getitem, part.path, raw) for raw in batch], part.dtype)
        for part in policy.observations.parts
    }
    [found] = onnxruntime.InferenceSession(to_onnx(policy)).run(["action"], inputs)
    expected = np.array([LoadedPolicy(policy)(raw) for raw in batch], actions.dtype)
    assert len(np.unique(expected, axis=0)) > 1
    np.testing.assert_allclose(found, expected, atol=1e-4, strict=True)


def test_float64_bounds_hold_and_unity_can_read_the_operators(random_policy):
    actions = Box(-0.1, 0.1, (3,), np.float64)
    model = to_onnx(random_policy(Box(-5, 5, (4,)), actions, "relu"))
    inputs = {"observation": np.random.default_rng(0).normal(0, 5, (50, 4)).astype(np.float32)}
    [found] = onnxruntime.InferenceSession(model).run(["action"], inputs)
    assert all(map(actions.contains, found))
    assert [found.min(), found.max()] == pytest.approx([-0.1, 0.1])
    assert onnx.load_from_string(model).opset_import[0].version <= 15
