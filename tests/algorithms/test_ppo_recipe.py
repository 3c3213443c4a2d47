"""PPO's defaults that follow from the task, and the noise with which it explores."""

from types import SimpleNamespace

import numpy as np
import pytest
from jobs import make_job, toy
from trial_cases import ppo

from rlsweep.algorithms.base import TaskFacts
from rlsweep.algorithms.ppo.recipe import derive
from rlsweep.envs.request import RandomPlay
from rlsweep.envs.seeds import Stream
from rlsweep.values import value_at


def derived(key, steps=100_000, time_limit=None, continuous=0, **play):
    play = RandomPlay(**{"steps": 1000, "reward_density": 1.0} | play)
    actions = SimpleNamespace(continuous=continuous)
    found = derive(TaskFacts(steps, None, actions, "single", time_limit, lambda: play))
    return found[key].value if key in found else None


@pytest.mark.parametrize(
    ("facts", "gamma"),
    [
        ({"time_limit": 10}, 0.95),
        ({"time_limit": 200}, 0.975),
        ({"time_limit": 200, "reward_density": 0.0}, 0.99),
        ({"time_limit": 5000, "terminated": 9, "episode_length": 20}, 0.995),
        ({"time_limit": 1000, "terminated": 9, "reward_density": 0.0}, 0.995),
        ({"time_limit": 1000}, 0.999),
        ({"episode_length": 200}, 0.975),
        ({"episode_length": 20, "terminated": 9}, None),
        ({}, None),
    ],
)
def test_gamma_follows_the_episodes(facts, gamma):
    assert derived("params.gamma", **facts) == gamma


@pytest.mark.parametrize(
    ("steps", "size"), [(100, 512), (40_000, 512), (50_000, 1024), (10**8, 2048)]
)
def test_a_small_budget_has_smaller_rounds(steps, size):
    assert derived("params.steps_per_round", steps) == size


def test_a_smaller_round_still_holds_the_users_minibatch(tmp_path):
    job = make_job(tmp_path, {"algorithm": "ppo", "params": {"minibatch_size": 1024}}, derive=True)
    assert job.batch.steps_per_round == 1024


def test_lr_falls_over_the_budget_and_leaves_enough_for_a_higher_one():
    lr = tuple(map(tuple, derived("params.lr", 200_000)))
    rates = [value_at(lr, step) for step in (0, 100_000, 150_000, 200_000, 900_000)]
    assert rates == pytest.approx([1e-3, 1e-3, 5.5e-4, 1e-4, 1e-4])
    assert derived("params.lr", 1000)[1][0] > 5000


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_noise_lasts_and_keeps_its_distribution(trainer, tmp_path, correlation):
    settings = ppo(toy("Geared"), noise_correlation=correlation, steps_per_round=70_000)
    engine = trainer.build(make_job(tmp_path, settings))
    noise = engine.agent.noise(engine.policy())
    for column, spread in (noise[..., 0], np.pi / np.sqrt(6)), (noise[..., -1], 1):
        assert column.std() == pytest.approx(spread, rel=0.04)
        in_time = np.corrcoef(column[1:].ravel(), column[:-1].ravel())[0, 1]
        assert in_time == pytest.approx(correlation, abs=0.02)
        assert np.corrcoef(column[:, 0], column[:, 1])[0, 1] == pytest.approx(0, abs=0.08)


def test_the_defaults_find_a_reward_that_takes_a_long_push(trainer, tmp_path):
    settings = {"env": "MountainCarContinuous-v0", "algorithm": "ppo", "steps": 20_000}
    engine = trainer.build(make_job(tmp_path, settings, derive=True))
    engine.start(None)
    while engine.env_steps < 20_000:
        engine.run_round()
    rows = engine.score(engine.policy(), Stream.FINAL, range(3))
    assert min(row["episode_return"] for row in rows) > 80


def test_lambda_follows_the_horizon():
    assert derived("params.gae_lambda", time_limit=200) == 0.9
    assert derived("params.gae_lambda", time_limit=200, reward_density=0.0) is None
    assert derived("params.gae_lambda", time_limit=1000, terminated=9) is None
    assert derived("params.gae_lambda", time_limit=1000) == 0.98


def test_choices_repeat_less_where_most_steps_pay_nothing():
    key, rare = "params.noise_correlation", {"reward_density": 0.01, "reward_std": 0.1}
    assert derived(key, **rare, reward_mean=0.01) == derived(key, reward_density=0.0) == 0.3
    assert derived(key, **rare, reward_mean=-1.0) is None
    assert derived(key, **rare, continuous=1) is None
    assert derived(key) is None
