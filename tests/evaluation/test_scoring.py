import random
from pathlib import Path

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError, TrialError
from rlsweep.evaluation.scoring import score
from rlsweep.evaluation.video import film
from rlsweep.networks.description import Dense, Network
from rlsweep.networks.policy import Head, NumpyPolicy


def seeded(env, render_mode=None, **settings):
    resolved = resolve(EnvRequest(env, Path(__file__).parents[2], **settings))
    return SeededEnv(resolved, 0, Stream.FINAL, 0, render_mode=render_mode)


def linear(slot, weight=None):
    observations, actions = slot.resolved.observations, slot.resolved.actions
    weight = np.zeros((actions.outputs, observations.size)) if weight is None else weight
    layer = Dense(weight, np.zeros(actions.outputs))
    return NumpyPolicy(Network(observations, (layer,), "tanh"), Head(actions))


def toy(step):
    """A factory for an env that lasts as long as ``step`` says."""

    class Toy(gym.Env):
        metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
        observation_space, action_space = gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2)

        def reset(self, seed=None, options=None):
            self.t = 0
            return np.zeros(2), {}

        def step(self, action):
            self.t += 1
            return *step(self.t), False, {}

        def render(self):
            return np.full((15, 21, 3), 50 * self.t, np.uint8)

    return Toy


def test_a_policy_that_always_lasts_scores_500_on_every_episode():
    slot = seeded("CartPole-v1")
    balance = linear(slot, np.array([[0, 0, 0, 0], [0.1, 0.5, 10, 2]]))
    rows = score(balance, slot, [0, 1, 2, 3, 0])
    trajectories = [row.pop("trajectory") for row in rows]
    assert rows == [{"episode_return": 500, "episode_length": 500}] * 5
    assert len(set(trajectories)) == 4 and trajectories[0] == trajectories[-1]


@pytest.mark.slow
def test_splitting_the_episodes_changes_nothing_even_with_global_randomness():
    env = toy(lambda t: (np.zeros(2), random.random() + np.random.rand(), t == 3))
    policy = linear(seeded(env))
    whole = score(policy, seeded(env), range(4))
    assert whole[1::2] == score(policy, seeded(env), [1, 3])
    assert len({row["episode_return"] for row in whole}) == 4


def test_scoring_leaves_the_global_generators_alone():
    def draws(evaluate):
        random.seed(1), np.random.seed(1)
        if evaluate:
            slot = seeded(toy(lambda t: (np.random.rand(2), random.random(), True)))
            score(linear(slot), slot, range(2))
        return random.random(), np.random.rand()

    assert draws(evaluate=True) == draws(evaluate=False)


@pytest.mark.slow
def test_nan_in_an_observation_is_named():
    slot = seeded(toy(lambda t: (np.array([0, np.nan if t == 2 else 0]), 1, False)))
    with pytest.raises(TrialError, match=r"observation\[1\] is nan .*episode 4, step 2"):
        score(linear(slot), slot, [4])


@pytest.mark.parametrize("name", ["play.gif", "play.mp4"])
@pytest.mark.slow
def test_a_video_holds_every_frame_in_order(tmp_path, name):
    slot = seeded(toy(lambda t: (np.zeros(2), 1, t == 3)), render_mode="rgb_array")
    film(linear(slot), slot, range(2), tmp_path / "new" / name)
    shades = [frame[4, 4, 0] for frame in imageio.mimread(tmp_path / "new" / name)]
    np.testing.assert_allclose(shades, [0, 50, 100, 150] * 2, atol=4)


def test_an_env_that_cannot_render_is_told_how(tmp_path):
    env = toy(lambda t: (np.zeros(2), 1, True))
    env.metadata = {}
    slot = seeded(env, render_mode="rgb_array")
    with pytest.raises(InputError, match="rgb_array"):
        film(linear(slot), slot, [0], tmp_path / "play.gif")
    assert not (tmp_path / "play.gif").exists()
