"""Models that Stable-Baselines3 saved play as they do under its own predict."""

import sys
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.loading.resolve import resolve
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError
from rlsweep.evaluation.baselines.sources import load_baseline
from rlsweep.networks.policy_file import open_policy

pytestmark = pytest.mark.slow


class Task(gym.Env):
    """Its return tells every action apart."""

    observation_space = gym.spaces.Box(3, 50, (3,))

    def __init__(self, actions="discrete"):
        self.action_space = (
            gym.spaces.Box(-2, 2, (1,)) if actions == "box" else gym.spaces.Discrete(4)
        )

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.np_random.uniform(3, 15, 3).astype(np.float32), {}

    def step(self, action):
        self.t += 1
        obs = self.np_random.uniform(3, 15, 3).astype(np.float32)
        return obs, float(np.sum(action)) * 4**self.t, self.t == 8, False, {}


class Masked(Task):
    def action_masks(self):
        return np.arange(4) % 2 == self.t % 2


@pytest.fixture(scope="module")
def envs():
    cases = {"discrete": (Task, {}), "box": (Task, {"actions": "box"}), "masked": (Masked, {})}
    return {k: resolve(EnvRequest(env, Path(), config=c)) for k, (env, c) in cases.items()}


def played(source, folder, resolved):
    with closing(SeededEnv(resolved, 0, Stream.FINAL, 0)) as env:
        rows = load_baseline("theirs", source, folder, "").score(env, range(2))
        return [row["episode_return"] for row in rows], [env.seed(n) for n in range(2)]


def by_hand(model, env, seed, normalize=lambda obs: obs):
    (obs, _), state, total, done = env.reset(seed=seed), None, 0.0, False
    while not done:
        masks = {"action_masks": env.action_masks()} if isinstance(env, Masked) else {}
        action, state = model.predict(normalize(obs), state, deterministic=True, **masks)
        obs, reward, done, *_ = env.step(action)
        total += reward
    return total


@pytest.mark.parametrize(
    ("algorithm", "kind", "options"),
    [
        (sb3.PPO, "box", {"use_sde": True}),
        (sb3.DQN, "discrete", {"buffer_size": 9}),
        (sb3.SAC, "box", {"buffer_size": 9}),
        (sb3.TD3, "box", {"buffer_size": 9}),
        (sb3_contrib.MaskablePPO, "masked", {}),
        (sb3_contrib.RecurrentPPO, "box", {}),
        (sb3_contrib.ARS, "box", {"zero_policy": False}),
    ],
)
def test_each_algorithm_is_found_by_itself(envs, tmp_path, algorithm, kind, options):
    env = Masked() if kind == "masked" else Task(kind)
    policy = "MlpLstmPolicy" if algorithm is sb3_contrib.RecurrentPPO else "MlpPolicy"
    model = algorithm(policy, env, seed=0, policy_kwargs={"net_arch": [8]}, **options)
    model.save(tmp_path / "model")
    returns, seeds = played("model.zip", tmp_path, envs[kind])
    assert returns == pytest.approx([by_hand(model, env, seed) for seed in seeds])


@pytest.mark.parametrize(("algorithm", "options"), [(sb3.A2C, {}), (sb3.SAC, {"buffer_size": 99})])
def test_normalizer_statistics_are_asked_for_and_used(envs, tmp_path, algorithm, options):
    normalized = VecNormalize(DummyVecEnv([lambda: Task("box")]))
    model = algorithm("MlpPolicy", normalized, seed=0, policy_kwargs={"net_arch": [8]}, **options)
    model.learn(10).save(tmp_path / "model")
    normalized.save(tmp_path / "stats.pkl")
    with pytest.raises(InputError, match=r"under VecNormalize.*\n.*vec_normalize: FILE"):
        played("model.zip", tmp_path, envs["box"])
    returns, seeds = played({"model": "model", "vec_normalize": "stats.pkl"}, tmp_path, envs["box"])
    expected = [by_hand(model, Task("box"), seed, normalized.normalize_obs) for seed in seeds]
    assert returns == pytest.approx(expected)
    assert played(model, tmp_path, envs["box"])[0] == returns
    assert played({"model": "model", "vec_normalize": False}, tmp_path, envs["box"])[0] != returns
    (tmp_path / "stats.pkl").unlink()
    with pytest.raises(InputError, match="under VecNormalize"):
        played("model.zip", tmp_path, envs["box"])


def test_what_cannot_be_played_says_why(envs, tmp_path, monkeypatch):
    sb3.PPO("MlpPolicy", Task()).save(tmp_path / "model")
    with pytest.raises(InputError, match=r"action_space is Discrete\(4\) there, but Box"):
        played("model.zip", tmp_path, envs["box"])
    with pytest.raises(InputError, match="a Stable-Baselines3 model, not a policy of ours"):
        open_policy(tmp_path / "model.zip")
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    with pytest.raises(InputError, match="pip install stable-baselines3"):
        played("model.zip", tmp_path, envs["discrete"])


def test_a_live_models_identity_is_that_of_its_weights_and_statistics(tmp_path):
    def identity():
        return load_baseline("theirs", model, tmp_path, "").identity

    model = sb3.PPO("MlpPolicy", env := VecNormalize(DummyVecEnv([Task])), device="cpu")
    first, model.start_time = identity(), 7
    assert identity() == first
    env.obs_rms.mean += 1
    second = identity()
    next(model.policy.parameters()).data += 1
    assert len({first, second, identity()}) == 3
