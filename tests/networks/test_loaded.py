"""What load_policy returns, and its ONNX twin, for every kind of trained policy."""

from dataclasses import replace
from functools import reduce
from operator import getitem

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import tree
from jobs import make_job, policy_of
from trial_cases import CASES

from rlsweep.envs.seeds import Stream, episode_seed
from rlsweep.networks.loaded import LoadedPolicy
from rlsweep.networks.onnx_graph import input_name, to_onnx
from rlsweep.networks.policy_file import read_policy

pytestmark = pytest.mark.slow


@pytest.fixture
def trained(trainer, tmp_path):
    def train(name):
        evaluation = CASES[name]["evaluation"] | {"greedy": True}
        job = make_job(tmp_path, CASES[name] | {"steps": 280, "evaluation": evaluation})
        summary = trainer.train(job).summary
        return read_policy(policy_of(job)), job.resolved.make, summary

    return train


def mask_of(env):
    return getattr(env.unwrapped, "action_masks", lambda: None)()


@pytest.mark.parametrize("name", CASES)
def test_it_scores_as_recorded_and_onnx_agrees(trained, name):
    policy, make, summary = trained(name)
    act, env, total = LoadedPolicy(policy), make(), 0.0
    session = onnxruntime.InferenceSession(to_onnx(policy))
    for episode in range(5):
        (raw, _), done = env.reset(seed=episode_seed(0, Stream.FINAL, 0, episode)), False
        state = policy.initial_state(1) if policy.network.memory else None
        act.reset()
        while not done:
            action = act(raw, mask=(mask := mask_of(env)))
            parts = policy.observations.parts
            inputs = {input_name(p): np.array([reduce(getitem, p.path, raw)]) for p in parts}
            inputs |= {} if mask is None else {"action_mask": mask[None]}
            outputs = session.run(None, inputs | ({} if state is None else {"lstm_state": state}))
            state = None if state is None else outputs.pop()
            for found, expected in zip(outputs, tree.flatten(action), strict=True):
                np.testing.assert_allclose(found[0], expected, atol=1e-4)
            raw, reward, terminated, truncated, _ = env.step(action)
            total, done = total + reward, terminated or truncated
    assert total / 5 == pytest.approx(summary.final_return)


@pytest.mark.parametrize("name", ["ppo camera and vector", "ppo mixed", "dqn masks", "sac", "td3"])
def test_a_batch_gives_each_observations_action_and_sampling_varies(trained, name):
    policy, make, _ = trained(name)
    act, envs = LoadedPolicy(policy), gym.vector.SyncVectorEnv([make] * 3)
    batch, _ = envs.reset(seed=0)
    masks = np.array([mask_of(env) for env in envs.envs]) if policy.observations.mask_size else None
    actions = act(batch, mask=masks)
    assert envs.action_space.contains(actions)
    for n, raw in enumerate(gym.vector.utils.iterate(envs.observation_space, batch)):
        act.reset()
        one = act(raw, mask=None if masks is None else masks[n])
        np.testing.assert_equal(one, tree.map_structure(lambda leaf, n=n: leaf[n], actions))

    def draws(seed):
        act.reset(seed=seed)
        return [act(batch, mask=masks, sample=True) for _ in range(20)]

    assert all(map(envs.action_space.contains, draws(1)))
    assert repr(draws(1)) == repr(draws(1)) != repr(draws(2))
    if masks is not None:
        assert all(masks[np.arange(3), drawn].all() for drawn in draws(1))


def test_predict_resets_the_memory_of_the_episodes_that_start(trained):
    policy, _, _ = trained("ppo memory and masks")
    act, batch, masks = LoadedPolicy(policy), np.ones((2, 5), np.float32), np.ones((2, 3))
    _, first = act.predict(batch, None, np.array([True, True]), True, action_masks=masks)
    _, second = act.predict(batch, first, np.array([True, False]), True, action_masks=masks)
    assert (second[0] == first[0]).all() and (second[1] != first[1]).any()


@pytest.mark.parametrize(
    ("mask", "message"),
    [(None, "Pass this step's as mask="), ([1, 1], "3 values")],
)
def test_a_masked_policy_needs_a_usable_mask(trained, mask, message):
    with pytest.raises(ValueError, match=message):
        LoadedPolicy(trained("dqn masks")[0])(np.zeros(5), mask=mask)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_observation_that_is_not_a_number_gets_no_action(random_policy, value):
    act = LoadedPolicy(random_policy(gym.spaces.Box(-1, 1, (2,)), gym.spaces.Discrete(2)))
    for observation in np.array([0, value]), np.array([[0, 0], [value, 0]]):
        with pytest.raises(ValueError, match="NaN or infinity"):
            act(observation)


@pytest.mark.parametrize("name", ["ppo mixed", "dqn masks", "sac", "td3"])
def test_the_export_of_a_sampled_policy_draws_as_it_does(trained, name):
    policy, make, _ = trained(name)
    policy, env, count = replace(policy, greedy=False), make(), 4000
    raw, _ = env.reset(seed=0)
    batch = tree.map_structure(lambda leaf: np.array([leaf] * count), raw)
    masks = None if (mask := mask_of(env)) is None else np.array([mask] * count)
    act = LoadedPolicy(policy)
    act.reset(seed=0)
    inputs = {input_name(p): reduce(getitem, p.path, batch) for p in policy.observations.parts}
    inputs |= {} if masks is None else {"action_mask": masks}
    onnxruntime.set_seed(0)
    outputs = onnxruntime.InferenceSession(to_onnx(policy)).run(None, inputs)
    for found, expected in zip(outputs, tree.flatten(act(batch, mask=masks)), strict=True):
        assert expected.std() > 0
        np.testing.assert_allclose(found.mean(0), expected.mean(0), atol=0.1 * expected.std())
        np.testing.assert_allclose(found.std(0), expected.std(0), atol=0.1 * expected.std())
