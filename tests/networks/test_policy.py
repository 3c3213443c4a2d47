import zipfile

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from scipy.signal import correlate

from rlsweep.envs.spaces import ActionCodec, ObservationCodec
from rlsweep.errors import StorageError
from rlsweep.networks import policy_file
from rlsweep.networks.description import Conv, Dense, Network
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.policy import EpsilonGreedy, Head, NumpyPolicy, Stochastic
from rlsweep.networks.policy_file import read_policy, write_policy

CAMERA = Dict(eye=Box(0, 255, (9, 12, 3), np.uint8), speed=Box(-1, 1, (2,)), seed=0)


def test_the_forward_pass_by_hand():
    layers = Dense(np.eye(2), np.array([0, 1])), Dense(np.array([[0.1, 7]]), np.array([-0.5]))
    statistics = {"mean": np.float32([1, 2]), "scale": np.float32([2, 1])}
    network = Network(ObservationCodec.from_space(Box(-99, 99, (2,))), layers, "relu", **statistics)
    policy = NumpyPolicy(network, Head(ActionCodec.from_space(Box(0, 10, (1,)))))
    # Normalised (98, -5), clipped (10, -5), hidden (10, 0), output 0.5, stretched over 0..10.
    assert LoadedPolicy(policy)(np.array([50, -3])).tolist() == [7.5]


def test_a_convolution_matches_scipy():
    rng = np.random.default_rng(0)
    conv, image = Conv(rng.normal(size=(2, 3, 4, 3)), np.array([1, 2]), 2, 1), rng.random((3, 9, 8))
    padded = np.pad(image, ((0, 0), (1, 1), (1, 1)))
    for channel in range(2):
        expected = correlate(padded, conv.weight[channel], "valid")[0, ::2, ::2] + channel + 1
        np.testing.assert_allclose(
            conv(image.transpose(1, 2, 0)[None])[0, :, :, channel], expected, atol=1e-5
        )


def test_a_saved_policy_gives_the_same_bits_and_holds_no_pickle(random_policy, tmp_path):
    policy = random_policy(CAMERA, Box(-2, 2, (3,)))
    loaded = read_policy(write_policy(policy))
    for raw in (CAMERA.sample() for _ in range(5)):
        assert np.array_equal(LoadedPolicy(loaded)(raw), LoadedPolicy(policy)(raw))
    assert write_policy(loaded) == write_policy(policy)
    (tmp_path / "policy").write_bytes(write_policy(policy))
    names = zipfile.ZipFile(tmp_path / "policy").namelist()
    with np.load(tmp_path / "policy", allow_pickle=False) as arrays:
        assert {arrays[name].dtype.name for name in names[1:]} == {"float32"}


@pytest.mark.slow
def test_damage_anywhere_is_explained(random_policy):
    policy = random_policy(Discrete(3), Discrete(2))
    data = write_policy(policy)
    refused = 0
    for at in range(0, len(data), 7):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0xFF]) + data[at + 1 :]):
            try:
                assert write_policy(read_policy(damaged)) == data
            except StorageError as error:
                refused += "damaged" in error.cause
    assert refused > len(data) / 7


def test_a_newer_format_asks_for_an_upgrade(random_policy, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(policy_file, "_PLAIN_VERSION", 99)
        data = write_policy(random_policy(Discrete(3), Discrete(2)))
    with pytest.raises(StorageError, match=r"(?s)format 99.*Upgrade"):
        read_policy(data)


def test_passing_the_pair_from_reset_is_explained(random_policy):
    with pytest.raises(ValueError, match="observation alone"):
        LoadedPolicy(random_policy(Box(0, 1, (2,)), Discrete(2)))((np.zeros(2), {}))


@pytest.mark.parametrize(
    ("space", "hiddens"),
    [
        (Box(-9, 9, (4,)), (64, 64)),
        (Box(-9, 9, (13,)), (256, 33)),
        (Box(0, 1, (1,)), ()),
        (CAMERA, (5,)),
    ],
)
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_rows_result_does_not_depend_on_the_batch_size(random_policy, space, hiddens, activation):
    policy = random_policy(space, Discrete(7), activation, hiddens)
    space.seed(0)
    rows = np.array([policy.observations.encode(space.sample()) for _ in range(37)])
    together = policy.act(rows).outputs
    for parts in (2, 3, 5, 12, 37):
        apart = [policy.act(part.copy()).outputs for part in np.array_split(rows, parts)]
        np.testing.assert_array_equal(np.concatenate(apart), together)


def drawn(head, outputs, count=20_000):
    rows = np.tile(np.float32(outputs), (count, 1))
    return head.act(rows, head.noise(np.random.default_rng(0), count))


def shares(actions):
    return np.bincount(actions, minlength=3) / len(actions)


THREE = ActionCodec.from_space(Discrete(3))


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_epsilon_greedy(epsilon):
    expected = np.array([0, 0, 1 - epsilon]) + epsilon / 3
    found = shares(drawn(EpsilonGreedy(THREE, epsilon), [0, 0, 5]))
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_noisy_logits_follow_their_softmax():
    found = shares(drawn(Stochastic(THREE), np.log([0.1, 0.3, 0.6])))
    np.testing.assert_allclose(found, [0.1, 0.3, 0.6], atol=0.01)


def test_gaussian_noise_has_the_learned_spread():
    head = Stochastic(ActionCodec.from_space(Box(-1, 1, (2,))), np.log([0.5, 2.0]))
    np.testing.assert_allclose(drawn(head, [0, 1]).std(axis=0), [0.5, 2.0], rtol=0.02)
