import numpy as np
import pytest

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
    far = normalize_obs(rows[:1] + 1e3, normalizer.shift, normalizer.scale)
    assert far.tolist() == [[10, 10, 0]], "the input that never varied is ignored"


def test_rewards_are_scaled_by_the_spread_of_the_running_return():
    scaler = RewardScaler(2, gamma=0.5, clip=True)
    scaler.observe([[4, 4, 4], [8]], [[False, True, False], [False]])
    scaler.observe([[0], []], [[False], []])
    spread = np.std([4, 6, 4, 8, 2])
    np.testing.assert_allclose(scaler.scaled(np.array([1.0, 100.0])), [1 / spread, 10], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_rare_prize_keeps_its_worth_and_stays_within_the_limit(unit):
    scaler, rewards = RewardScaler(1, gamma=0.99), unit * np.array([0.5] * 999 + [1000])
    scaler.observe([rewards.tolist()], [[True] * 1000])
    np.testing.assert_allclose(scaler.scaled(rewards[-2:]), [0.005, 10], rtol=1e-6)


@pytest.mark.parametrize(("reward", "scaled"), [(0.0, 0), (-3.0, -10)])
def test_constant_rewards_have_a_finite_scale(reward, scaled):
    scaler = RewardScaler(1, gamma=0.99)
    scaler.observe([[reward] * 5], [[True] * 5])
    assert scaler.scaled(np.array([reward])) == pytest.approx([scaled])


def test_a_first_reward_sets_the_scale_before_its_batch_is_merged():
    scaler, copy = (RewardScaler(1, gamma=0.5, batch=4) for _ in range(2))
    for reward in 0.0, 0.0, 1e6:
        scaler.observe([[reward]], [[False]])
    assert scaler.divisor == 1e5
    copy.set_state(scaler.get_state())
    copy.observe([[0.0, 0.0]], [[False, False]])
    assert copy.divisor == pytest.approx(np.std([0, 0, 1e6, 5e5, 2.5e5]))
