"""Exploration that lasts: what it finds, and that it bends no value."""

import gymnasium as gym
import numpy as np
import pytest
from jobs import make_job

from rlsweep.envs.seeds import Stream
from rlsweep.envs.spaces import ActionCodec
from rlsweep.networks.policy import ILLEGAL, EpsilonGreedy


class Corridor(gym.Env):
    """Pays 1 for 20 pushes to the right in a row. Any other action costs less, and starts anew."""

    observation_space = gym.spaces.Box(0, 20, (1,))

    def __init__(self, continuous):
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        push = action[0] > 0 if np.ndim(action) else action == 2
        self.x, self.t = (self.x + 1) * int(push), self.t + 1
        won = self.x == 20
        return np.float32([self.x]), won - 0.01 * push, won, self.t == 50, {}


def trained(trainer, folder, settings):
    engine = trainer.build(make_job(folder, settings, derive=True))
    engine.start(None)
    while engine.env_steps < engine.job.settings.steps:
        engine.run_round()
    return engine


@pytest.mark.parametrize(
    ("algorithm", "steps", "without"),
    [("dqn", 5000, {"max_hold": None}), ("sac", 3000, {"noise_correlation": 0})],
)
def test_a_reward_behind_a_long_run_of_like_actions_is_found_by_default(
    trainer, tmp_path, algorithm, steps, without
):
    settings = {"env": Corridor, "env_config": {"continuous": algorithm == "sac"}}
    settings |= {"algorithm": algorithm, "steps": steps}
    scores = []
    for params in ({}, without):
        engine = trained(trainer, tmp_path, settings | {"params": params})
        [episode] = engine.score(engine.policy(), Stream.FINAL, range(1))
        scores.append(episode["episode_return"])
    assert scores[0] == pytest.approx(0.8)
    assert scores[1] <= 0


class Ledge(gym.Env):
    """Stop at once for 0.6, or take action 0 three times for 1. A slip on the way pays nothing."""

    observation_space, action_space = gym.spaces.Discrete(3), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0
        return 0, {}

    def step(self, action):
        if action == 1:
            return self.x, 0.6 * (self.x == 0), True, False, {}
        self.x += 1
        return self.x % 3, float(self.x == 3), self.x == 3, False, {}


@pytest.mark.parametrize(("params", "expected"), [({}, 1.0), ({"cut_n_step": False}, 0.6)])
def test_dqn_learns_the_best_policy_however_much_it_explores(trainer, tmp_path, params, expected):
    settings = {"env": Ledge, "algorithm": "dqn", "steps": 3000, "params": params | {"epsilon": 1}}
    engine = trained(trainer, tmp_path, settings)
    [episode] = engine.score(engine.policy(), Stream.FINAL, range(1))
    assert episode["episode_return"] == expected


def explore(head, outputs, rows=1000):
    """The actions, ``[time, row]``, for each step's outputs."""
    rng, state, taken = np.random.default_rng(0), np.zeros((rows, 2), np.float32), []
    for own in outputs:
        actions, state = head.explore(np.tile(own, (rows, 1)), head.noise(rng, rows), state)
        taken.append(actions)
    return np.array(taken)


def choices(count):
    return ActionCodec.from_space(gym.spaces.Discrete(count))


@pytest.mark.parametrize("epsilon", [0.05, 0.5, 1])
def test_epsilon_is_the_share_of_random_actions_however_long_they_are_held(epsilon):
    taken = explore(EpsilonGreedy(choices(4), epsilon, 20), np.float32([[1, 0, 0, 0]] * 200))
    assert (taken[50:] != 0).mean() == pytest.approx(0.75 * epsilon, rel=0.07)


def test_one_hold_in_k_lasts_k_steps():
    taken = explore(EpsilonGreedy(choices(200), 1, 8), np.zeros((9, 200), np.float32), 4000)
    lasting = np.logical_and.accumulate(taken == taken[0]).mean(axis=1)
    np.testing.assert_allclose(lasting, [*(1 / np.arange(1, 9)), 0], atol=0.025)


def test_a_hold_ends_where_its_action_is_illegal():
    outputs = np.float32([[0, 0, 0], [0, ILLEGAL, 0], [ILLEGAL, 0, 0]])
    taken = explore(EpsilonGreedy(choices(3), 1, 100), outputs)
    assert [set(actions) for actions in taken.tolist()] == [{0, 1, 2}, {0, 2}, {1, 2}]


def derived(folder, env, algorithm, steps):
    settings = {"env": env, "algorithm": algorithm, "steps": steps}
    return make_job(folder, settings, derive=True).settings.params


@pytest.mark.parametrize(
    ("env", "steps", "warmup"),
    [
        ("Pendulum-v1", "1k", 1000),
        ("Pendulum-v1", "1M", 16 * 200),
        ("MountainCarContinuous-v0", "20k", 4000),
        ("MountainCarContinuous-v0", "1M", 10_000),
    ],
)
def test_the_warmup_is_an_episode_in_each_env_if_the_budget_allows(tmp_path, env, steps, warmup):
    assert derived(tmp_path, env, "td3", steps).learning_starts == warmup


@pytest.mark.parametrize(
    ("steps", "end", "updates"), [(100, 10_000, 0.5), (40_000, 40_000, 0.2), (10**6, 10**6, 0.125)]
)
def test_dqns_schedules_and_updates_follow_the_budget(tmp_path, steps, end, updates):
    params = derived(tmp_path, "CartPole-v1", "dqn", steps)
    assert (params.epsilon[-1], params.lr[-1]) == ((end // 5, 0.05), (end, 1e-4))
    assert params.updates_per_step == updates


def test_one_hot_inputs_are_not_normalised(tmp_path):
    assert not derived(tmp_path, "CliffWalking-v1", "dqn", "1k").normalize_observations
    assert derived(tmp_path, "CartPole-v1", "dqn", "1k").normalize_observations


def test_short_episodes_lower_gamma_and_long_ones_do_not_raise_it(tmp_path):
    assert derived(tmp_path, "Pendulum-v1", "sac", "1k").gamma == 0.975
    assert derived(tmp_path, "MountainCarContinuous-v0", "sac", "1k").gamma == 0.99
