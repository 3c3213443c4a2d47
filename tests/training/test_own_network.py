"""A user's torch Module inside each algorithm."""

import pickle
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from jobs import TOYS, assert_same_trial, make_job, toy
from trial_cases import MASKED, actor_critic, dqn, ppo

from rlsweep.envs.spaces import ObservationCodec
from rlsweep.envs.user_code import UserNetwork, load_code
from rlsweep.networks.user_module import UserModule, batch_of, build

MODULES = Path(__file__).with_name("user_modules.py")
RAW = {"normalize_observations": False}
_AWKWARD = {"network": f"{MODULES}:Awkward", "steps": 420}
CASES = {
    "ppo": ppo(toy("Fenced"), lstm_size=6, **RAW) | MASKED | _AWKWARD,
    "dqn": dqn(toy("Fenced"), hiddens=[], **RAW) | MASKED | _AWKWARD,
    **{name: actor_critic(name, **RAW) | _AWKWARD for name in ("sac", "td3", "ddpg")},
    "vector env": ppo({"env": "CartPole-v1", "vectorize": True}, **RAW) | _AWKWARD,
    "many agents": ppo({"env": f"{TOYS.with_name('worlds.py')}:shifts"}, **RAW) | _AWKWARD,
}


def network(name):
    return UserNetwork(load_code(f"{MODULES}:{name}", MODULES.parent, "network"))


def rows_of(space, count):
    codec = ObservationCodec.from_space(space)
    space.seed(0)
    return codec, np.array([codec.encode(space.sample()) for _ in range(count)])


def test_forward_gets_the_batch_as_the_space_describes_it():
    inner = spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiDiscrete([[2, 9], [4, 3]])])
    space = spaces.Dict(
        [
            ("camera", spaces.Box(0, 255, (9, 11, 3), np.uint8)),
            ("board", spaces.Box(0, 12, (8, 8, 2), np.uint8)),
            ("items", spaces.Box(np.float32([[-np.inf, 0]] * 3), np.float32([[7, 1]] * 3))),
            ("real", spaces.MultiBinary(3)),
            ("inner", inner),
        ]
    )
    space.seed(0)
    codec, raw = ObservationCodec.from_space(space), space.sample()
    assert codec.space() == space
    assert list(codec.space()) == list(space)
    batch = batch_of(codec, codec.encode(raw)[None])
    assert isinstance(batch["inner"], tuple)
    pairs = [(batch[key], np.float32(raw[key])) for key in ("board", "items", "real")]
    pairs += [(batch["camera"], np.float32(raw["camera"]) / 255)]
    pairs += zip(batch["inner"], (raw["inner"][0] - 5, raw["inner"][1]), strict=True)
    for given, expected in pairs:
        np.testing.assert_array_equal(given.numpy(), np.asarray(expected)[None], strict=True)


def test_the_seed_decides_the_modules_own_weights_and_moves_no_global_generator():
    codec, awkward = rows_of(spaces.Box(-1, 1, (5,)), 1)[0], network("Awkward")
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    first, again, other = (build(awkward, codec, seed) for seed in (1, 1, 2))
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()
    assert torch.equal(first.layers[0].weight, again.layers[0].weight)
    assert not torch.equal(first.layers[0].weight, other.layers[0].weight)
    assert torch.equal(first.projection, other.projection)  # No file and no worker is given it.


@pytest.mark.parametrize(("name", "block"), [("Awkward", 16), ("Selecting", 1)])
def test_a_worker_builds_once_and_an_envs_features_do_not_depend_on_the_split(
    monkeypatch, name, block
):
    codec, rows = rows_of(spaces.Box(-99, 99, (5,)), 37)
    module = UserModule(network(name), codec, seed=3, num_envs=37)
    encoder = replace(module.describe(), first_env=0)
    assert encoder.block == block
    whole = encoder(codec, rows)
    monkeypatch.delattr(UserNetwork, "build")
    sent = pickle.loads(pickle.dumps(encoder))
    parts = [replace(sent, first_env=a)(codec, rows[a:b]) for a, b in pairwise([0, 1, 4, 21, 37])]
    np.testing.assert_array_equal(np.concatenate(parts), whole)
    with torch.no_grad():
        np.testing.assert_allclose(module([torch.tensor(rows)]), whole, atol=1e-5)
        module.module.gain += 1
    assert not np.allclose(replace(module.describe(), first_env=0)(codec, rows), whole)
    np.testing.assert_array_equal(encoder(codec, rows), whole)


def test_attention_acts_as_it_learns_even_on_an_empty_set():
    codec, rows = rows_of(spaces.Tuple([spaces.Box(-1, 1, (3, 4)), spaces.MultiBinary(3)]), 3)
    rows[:, -3:] = [[0, 0, 0], [1, 0, 0], [1, 1, 1]]
    module = UserModule(network("Attending"), codec, seed=1, num_envs=3)
    learned = module([torch.tensor(leaf) for leaf in codec.leaves(rows)]).detach()
    acted = module.describe()(codec, rows)
    np.testing.assert_allclose(acted, learned, atol=1e-5, equal_nan=False)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_each_algorithm_trains_the_module_and_resumes_exactly(trainer, tmp_path, name):
    whole, broken = (make_job(tmp_path, CASES[name], trial=trial) for trial in "ab")
    first = trainer.build(whole).policy().network.encoder.weights
    trainer.train(whole)
    last = trainer.engine.policy().network.encoder.weights
    moved = {key for key in first if not np.array_equal(first[key], last[key])}
    assert moved == {"gain", "layers.0.weight", "layers.0.bias", "passes"}
    if CASES[name]["algorithm"] != "ppo":
        [target, *_] = (
            part.module
            for part in trainer.engine.agent.learner.network.target.modules()
            if isinstance(part, UserModule)
        )
        assert not np.array_equal(target.gain, first["gain"])
        for key in ("order", "closed", "passes"):
            np.testing.assert_array_equal(target.get_buffer(key), last[key])

    run = trainer.open(broken)
    for _ in range(280 // broken.batch.steps_per_round):
        run.advance(0)
    run.save("running")
    summary = trainer.train(broken).summary
    assert (summary.resumed, summary.exact) == (True, True)
    assert_same_trial(whole, broken)


@pytest.mark.ray
def test_any_worker_count_gives_the_same_bits(ray_trainer, tmp_path):
    names, jobs = ("ppo", "dqn", "sac", "many agents"), {}
    for workers in (0, 2):
        for name in names:
            case = CASES[name] | {"workers": workers}
            jobs[name, workers] = make_job(tmp_path, case, trial=f"{name[:3]}{workers}")
            ray_trainer.train(jobs[name, workers])
    assert ray_trainer.engine.pool.size == 2
    ray_trainer.close()  # Other tests expect workers without torch.
    for name in names:
        assert_same_trial(jobs[name, 0], jobs[name, 2])


class Highest(gym.Env):
    """Is the highest of two items odd? They lie anywhere in 200 places, amid random padding."""

    observation_space = spaces.Dict(
        items=spaces.MultiDiscrete([4] * 200), real=spaces.MultiBinary(200)
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"items": self.np_random.integers(4, size=200), "real": np.zeros(200, np.int8)}
        self.seen["real"][self.np_random.integers(200, size=2)] = 1
        return self.seen, {}

    def step(self, action):
        highest = self.seen["items"][self.seen["real"] == 1].max()
        return self.seen, float(action == highest % 2), True, False, {}


@pytest.mark.slow
def test_a_set_is_learned_only_with_a_network_that_reads_sets(trainer, tmp_path):
    """Always saying odd is right 10 times in 16."""
    params = {"steps_per_round": 128, "minibatch_size": 64, "num_epochs": 4, "lr": 5e-3, **RAW}
    settings = {"env": Highest, "algorithm": "ppo", "steps": 1280, "params": params}
    settings["evaluation"] = {"every": 1280, "episodes": 1, "final_episodes": 100}
    plain, own = (
        trainer.train(make_job(tmp_path, settings | more, trial=trial)).summary.final_return
        for trial, more in (("plain", {}), ("own", {"network": f"{MODULES}:Pooled"}))
    )
    assert plain < 0.75
    assert own > 0.95
