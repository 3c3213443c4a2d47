"""The settings that steer exploration and the size of updates, and what each algorithm refuses."""

import gymnasium as gym
import numpy as np
import pytest
from jobs import make_job, toy
from trial_cases import MASKED, actor_critic, ppo

from rlsweep.errors import InputError
from rlsweep.results.store import Store


def test_init_std_is_the_first_spread(trainer, tmp_path):
    engine = trainer.build(make_job(tmp_path, ppo(toy(actions="box"), init_std=0.25)))
    engine.start(None)
    policy = engine.policy()
    rollout = engine.pool.worker.sample(policy, engine.agent.noise(policy))
    assert rollout.actions.std() == pytest.approx(0.25, rel=0.2)


def test_target_kl_ends_a_rounds_epochs_early(trainer, tmp_path):
    steps = {}
    for target in (None, 10, 1e-4):
        job = make_job(tmp_path, ppo(target_kl=target, lr=0.01, num_epochs=5), trial=str(target))
        steps[target] = trainer.train(job).summary.gradient_steps
    assert steps[None] == steps[10] == 10 * 14
    assert 10 <= steps[1e-4] < 40


@pytest.mark.parametrize("memory", [None, 4])
def test_target_kl_under_overlap_limits_only_the_rounds_own_move(trainer, tmp_path, memory):
    params = {"steps_per_round": 256, "lr": 1e-3, "target_kl": 0.002, "lstm_size": memory}
    engine = trainer.build(
        make_job(tmp_path, {"algorithm": "ppo", "overlap": True, "params": params})
    )
    engine.start(None)
    totals = [0]
    for _ in range(8):
        engine.run_round()
        totals.append(engine.agent.gradient_steps)
    assert 1 < np.diff(totals).min() < 20


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_exploration_noise_has_its_spread_and_its_correlation(trainer, tmp_path, correlation):
    settings = actor_critic(
        "td3", noise_correlation=correlation, exploration_noise=0.1, learning_starts=0
    )
    policy = trainer.build(make_job(tmp_path, settings)).agent.policy(0)
    rows, state, rng = (
        policy.observations.empty(2000),
        policy.initial_state(2000),
        np.random.default_rng(0),
    )
    noises = []
    for _ in range(20):
        actions, _, state = policy.act(rows, policy.noise(rng, 2000), state)
        noises.append((actions - policy.act(rows).actions).ravel())
    assert noises[-1].std() == pytest.approx(0.1, rel=0.05)
    assert np.corrcoef(noises[-2:])[0, 1] == pytest.approx(correlation, abs=0.04)


def test_masked_choices_count_in_no_entropy(trainer, tmp_path):
    job = make_job(tmp_path, ppo(toy("Fenced"), lr=1e-9) | MASKED | {"steps": 140})
    trainer.train(job)
    [entropy] = Store(tmp_path).rows(job.trial, "iterations")["entropy"]
    assert entropy == pytest.approx(np.log(2), abs=0.01)


@pytest.mark.parametrize(
    ("written", "points"),
    [
        ([[0, 1e-3], ["100%", 0]], ((0, 1e-3), (1400, 0))),
        ([["10%", 2], [700, 1]], ((140, 2), (700, 1))),
    ],
)
def test_a_schedule_takes_shares_of_steps(tmp_path, written, points):
    params = make_job(tmp_path, ppo(lr=written, clip_param=written)).settings.params
    assert params.lr == params.clip_param == points


def unbounded():
    env = gym.make("Pendulum-v1")
    env.action_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    return env


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (ppo(lr=[[0.0, 1e-3], [1.0, 0]]), r"write \[\[0%, 0.001\], \[100%, 0\]\]"),
        (ppo(lr=[[0, 1e-3], [0.5, 0]]), r"\[50%, 0\]"),
        (ppo(lr="lin_3e-4"), r"Write \[\[0, 3e-4\], \[100%, 0\]\]"),
        (actor_critic("sac", toy()), r"(?s)SAC needs Box actions.*`algorithm: ppo` or `dqn`"),
        (actor_critic("td3", {"env": unbounded}), "TD3 needs actions with bounds"),
        (actor_critic("ddpg", policy_delay=2), "is a setting of TD3"),
        (actor_critic("sac") | {"engine": "stock"}, "no algorithm: sac"),
        (
            ppo(lstm_size=8) | {"rllib": {"use_critic": False}},
            r"(?s)no params.lstm_size.*Remove rllib",
        ),
    ],
)
def test_what_cannot_work_is_refused_with_a_remedy(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        make_job(tmp_path, settings)
