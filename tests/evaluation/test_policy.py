import zipfile

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from scipy.signal import correlate

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.errors import StorageError
from rlsweep.evaluation import policy as policy_module
from rlsweep.evaluation.policy import Conv, Dense, Policy

CAMERA = Dict(eye=Box(0, 255, (9, 12, 3), np.uint8), speed=Box(-1, 1, (2,)), seed=0)


def test_the_forward_pass_by_hand():
    weight = np.eye(2, dtype=np.float32)
    policy = Policy(
        ObservationCodec.from_space(Box(-99, 99, (2,))),
        ActionCodec.from_space(Box(0, 10, (1,))),
        (Dense(weight, np.array([0, 1])), Dense(np.array([[0.1, 7]]), np.array([-0.5]))),
        "relu",
        mean=np.array([1, 2]),
        scale=np.array([2, 1]),
    )
    weight[:] = 0  # Training goes on, and must not reach into the policy.
    # Normalised (98, -5), clipped (10, -5), hidden (10, 0), output 0.5, stretched over 0..10.
    assert policy(np.array([50, -3])).tolist() == [7.5]


def test_a_convolution_matches_scipy():
    rng = np.random.default_rng(0)
    conv, image = Conv(rng.normal(size=(2, 3, 4, 3)), np.array([1, 2]), 2, 1), rng.random((3, 9, 8))
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1)))
    for channel in range(2):
        expected = correlate(padded, conv.weight[channel], "valid")[0, ::2, ::2] + channel + 1
        np.testing.assert_allclose(conv(image)[channel], expected, atol=1e-5)


def test_a_saved_policy_gives_the_same_bits_and_holds_no_pickle(random_policy, tmp_path):
    policy = random_policy(CAMERA, Box(-2, 2, (3,)))
    loaded = Policy.from_bytes(policy.to_bytes())
    for raw in (CAMERA.sample() for _ in range(5)):
        assert np.array_equal(loaded(raw), policy(raw))
    assert loaded.to_bytes() == policy.to_bytes()
    (tmp_path / "policy").write_bytes(policy.to_bytes())
    names = zipfile.ZipFile(tmp_path / "policy").namelist()
    with np.load(tmp_path / "policy", allow_pickle=False) as arrays:
        assert {arrays[name].dtype.name for name in names[1:]} == {"float32"}


def test_damage_anywhere_is_explained(random_policy):
    policy = random_policy(Discrete(3), Discrete(2))
    data = policy.to_bytes()
    refused = 0
    for at in range(0, len(data), 7):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]):
            try:
                assert Policy.from_bytes(damaged).to_bytes() == data
            except StorageError as error:
                refused += "damaged" in error.cause
    assert refused > len(data) / 7


def test_a_newer_format_asks_for_an_upgrade(random_policy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(policy_module, "FORMAT_VERSION", 99)
        data = random_policy(Discrete(3), Discrete(2)).to_bytes()
    with pytest.raises(StorageError, match=r"(?s)format 99.*Upgrade"):
        Policy.from_bytes(data)


def test_passing_the_pair_from_reset_is_explained(random_policy):
    with pytest.raises(ValueError, match="observation alone"):
        random_policy(Box(0, 1, (2,)), Discrete(2))((np.zeros(2), {}))
