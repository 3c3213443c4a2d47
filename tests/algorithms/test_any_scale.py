"""With default losses and normalisers, values are means, and units do not matter."""

import gymnasium as gym
import numpy as np
import pytest
from jobs import make_job

from rlsweep.envs.seeds import Stream

CHOICE, PUSH = gym.spaces.Discrete(2), gym.spaces.Box(-1, 1, (1,))


class Bet(gym.Env):
    """Declining pays 0.5. The bet pays 20 one time in ten, and so is worth 2."""

    observation_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, discrete=True):
        self.action_space = CHOICE if discrete else PUSH

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([1]), {}

    def step(self, action):
        reward = 20.0 * (self.np_random.random() < 0.1) if np.sum(action) > 0 else 0.5
        return np.float32([1]), reward, True, False, {}


class Homing(gym.Env):
    """Going straight home from 1 or -1 returns -1.5 units of pay, and standing still -6."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, discrete=True, unit=1.0, origin=0.0, pay=1.0):
        self.action_space = gym.spaces.Discrete(3) if discrete else PUSH
        self.discrete, self.unit, self.origin, self.pay = discrete, unit, origin, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = self.np_random.choice([-1.0, 1.0]), 0
        return self.observe(), {}

    def step(self, action):
        reward = -abs(self.x) * self.pay
        self.x += 0.5 * (action - 1 if self.discrete else float(action[0]))
        self.t += 1
        return self.observe(), reward, False, self.t == 6, {}

    def observe(self):
        return np.float32([self.x * self.unit + self.origin, self.origin])


def trained(trainer, folder, algorithm, env, config, steps, **params):
    """Only the size of the work is set, to keep it short."""
    small = {"steps_per_round": 256}
    if algorithm != "ppo":
        small = {"learning_starts": 256, "updates_per_step": 0.3, "minibatch_size": 64}
    settings = {"env": env, "env_config": {"discrete": algorithm in ("ppo", "dqn"), **config}}
    settings |= {"algorithm": algorithm, "steps": steps, "params": small | params}
    engine = trainer.build(make_job(folder, settings))
    engine.start(None)
    while engine.env_steps < steps:
        engine.run_round()
    return engine


def takes_the_bet(engine):
    return engine.policy().act(np.float32([[1]])).actions.sum() > 0


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "sac", "td3", "ddpg"])
def test_a_rare_prize_counts_at_its_mean(trainer, tmp_path, algorithm):
    assert takes_the_bet(trained(trainer, tmp_path, algorithm, Bet, {}, 2000))


@pytest.mark.parametrize("algorithm", ["dqn", "sac"])
def test_the_huber_loss_declines_it(trainer, tmp_path, algorithm):
    params = {"td_loss": "huber", "normalize_rewards": False}
    assert not takes_the_bet(trained(trainer, tmp_path, algorithm, Bet, {}, 2000, **params))


@pytest.mark.parametrize("prioritized", [False, True])
def test_q_is_the_mean_in_the_envs_own_units(trainer, tmp_path, prioritized):
    params = {"prioritized": prioritized, "epsilon": 1, "lr": 3e-4, "minibatch_size": 512}
    engine = trained(trainer, tmp_path, "dqn", Bet, {}, 3000, **params)
    paid = np.mean([episode["episode_return"] for episode in engine.episodes])
    agent, outputs = engine.agent, engine.policy().act(np.float32([[1]])).outputs
    # A dueling net's last output is the mean Q value over the actions.
    assert outputs[0, -1] * agent.reward_divisor == pytest.approx(paid, rel=0.12)
    if not prioritized:
        assert agent.losses()["q_mean"] == pytest.approx(paid, rel=0.2)


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "sac", "td3", "ddpg"])
@pytest.mark.parametrize(
    "config",
    [{"unit": 1e-8, "pay": 1e4}, {"unit": 1e3, "origin": 1e6, "pay": 1e-8}],
    ids=["tiny inputs, huge rewards", "huge inputs, tiny rewards"],
)
def test_units_do_not_matter(trainer, tmp_path, algorithm, config):
    engine = trained(
        trainer, tmp_path, algorithm, Homing, config, 6000 if algorithm == "ppo" else 2500
    )
    scores = engine.score(engine.policy(), Stream.FINAL, range(10))
    assert np.mean([score["episode_return"] for score in scores]) / config["pay"] > -2.2
