import numpy as np

from rlsweep.networks.description import normalize_obs
from rlsweep.sampling.normalizers import ObservationNormalizer, RewardScaler


def test_statistics_in_batches_equal_those_of_the_whole():
    rows = np.random.default_rng(0).normal([1e4, -3, 0], [1, 50, 0], (500, 3)).astype(np.float32)
    normalizer = ObservationNormalizer(3)
    for part in np.split(rows, [1, 7, 300]):
        normalizer.add(part)
    seen = normalize_obs(rows, normalizer.shift, normalizer.scale)
    np.testing.assert_allclose(seen.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(seen.std(axis=0), [1, 1, 0], atol=1e-3)
    assert normalize_obs(rows[:1] + 1e3, normalizer.shift, normalizer.scale).max() == 10


def test_rewards_are_scaled_by_the_spread_of_the_running_return():
    scaler = RewardScaler(2, gamma=0.5)
    scaler.observe([[4, 4, 4], [8]], [[False, True, False], [False]])
    scaler.observe([[0], []], [[False], []])
    spread = np.std([4, 6, 4, 8, 2])
    np.testing.assert_allclose(scaler.scaled(np.array([1.0, 100.0])), [1 / spread, 10], rtol=1e-6)
