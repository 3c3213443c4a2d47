"""Exploration noise, normalisers, minibatches and the row-by-row forward pass."""

import numpy as np
import pytest

from rlsweep.fastpath.distributions import Categorical, Gaussian, epsilon_greedy_noise
from rlsweep.fastpath.mlp import Mlp
from rlsweep.fastpath.normalisers import ObservationNormaliser, RewardScaler, normalised
from rlsweep.fastpath.ppo import Experience, minibatches


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def shares(scores):
    return np.bincount(scores.argmax(-1).ravel(), minlength=3) / scores[..., 0].size


@pytest.mark.parametrize("epsilon", [0, 0.3, 1])
def test_epsilon_greedy(rng, epsilon):
    scores = np.array([0, 0, 5]) + epsilon_greedy_noise(rng, (200, 100), np.arange(3.0), epsilon)
    expected = np.array([0, 0, 1 - epsilon]) + epsilon / 3
    np.testing.assert_allclose(shares(scores), expected, atol=0.01)


def test_noisy_logits_follow_their_softmax(rng):
    scores = np.log([0.1, 0.3, 0.6]) + Categorical((3,)).noise(rng, (200, 100))
    np.testing.assert_allclose(shares(scores), [0.1, 0.3, 0.6], atol=0.01)


def test_gaussian_noise_has_the_learned_spread(rng):
    noise = Gaussian(np.log([0.5, 2.0]), np.zeros(2)).noise(rng, (200, 100))
    np.testing.assert_allclose(noise.std(axis=(0, 1)), [0.5, 2.0], rtol=0.02)


@pytest.mark.parametrize("sizes", [(4, 64, 64, 2), (13, 256, 33, 7), (1, 1), (301, 5, 1)])
@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_row_gives_the_same_bits_in_any_company(rng, sizes, activation):
    network = Mlp(sizes, activation)
    network.weights[:] = rng.normal(0, 0.3, len(network.weights))
    rows = rng.normal(size=(37, sizes[0])).astype(np.float32)
    together = network.row_by_row(rows)
    for parts in (2, 3, 5, 12, 37):
        apart = [network.row_by_row(part.copy()) for part in np.array_split(rows, parts)]
        np.testing.assert_array_equal(np.concatenate(apart), together)


def test_statistics_in_batches_equal_those_of_the_whole(rng):
    rows = rng.normal([1e4, -3, 0], [1, 50, 0], (500, 3)).astype(np.float32)
    normaliser = ObservationNormaliser(3)
    for part in np.split(rows, [1, 7, 300]):
        normaliser.add(part)
    seen = normalised(rows, normaliser.mean, normaliser.scale)
    np.testing.assert_allclose(seen.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(seen.std(axis=0), [1, 1, 0], atol=1e-3)
    assert normalised(rows[:1] + 1e3, normaliser.mean, normaliser.scale).max() == 10


def test_rewards_are_scaled_by_the_spread_of_the_running_return():
    scaler = RewardScaler(2, gamma=0.5)
    assert scaler.running_returns(0, [4, 4, 4], [False, True, False]) == [4, 6, 4]
    assert scaler.running_returns(1, [8], [False]) == [8]
    assert scaler.running_returns(0, [0], [False]) == [2]
    scaler.add(np.array([2.0, 6.0]))
    np.testing.assert_allclose(scaler.scaled(np.array([1.0, 100.0])), [0.5, 10])


def test_minibatches_are_full_and_use_rows_equally(rng):
    experience = Experience(*[np.arange(10)] * 5)
    parts = [part.logp for part in minibatches(experience, 4, 5, rng)]
    assert [len(part) for part in parts] == [4] * 5
    assert np.bincount(np.concatenate(parts)).tolist() == [2] * 10
    assert np.concatenate(parts)[:10].tolist() != list(range(10))
