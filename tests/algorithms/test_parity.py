"""The NumPy updates against RLlib's own losses and torch's autograd and Adam."""

import numpy as np
import pytest
import torch
from jobs import make_job, toy

from rlsweep.algorithms.mlp import Tanh
from rlsweep.algorithms.ppo.agent import minibatches
from rlsweep.algorithms.ppo.numpy_update import PPOBatch
from rlsweep.sampling.replay import Transitions

ROWS = 48


def agents(trainer, folder, settings):
    """With the NumPy step and with autograd, on the same weights, moved far from their start."""
    pair = [
        trainer.build(make_job(folder, settings, autograd=flag)).agent for flag in (False, True)
    ]
    for agent in pair:
        rng, state = np.random.default_rng(1), agent.learner.save_arrays()
        for name, array in state["weights"].items():
            state["weights"][name] = array + rng.normal(0, 0.2, array.shape).astype(np.float32)
        agent.learner.load_arrays(state)
        if agent.normalizer:
            agent.normalizer.add(rng.normal(0.5, 2, (20, 5)))
    return pair


def flat(tensors):
    return np.concatenate([tensor.detach().numpy().T.ravel() for tensor in tensors])


def assert_same_step(ours, theirs):
    assert ours.learner.losses() == pytest.approx(theirs.learner.losses(), rel=1e-3, abs=1e-5)
    grad_clip = ours.params.grad_clip
    for name, parameters in theirs.learner.network.trained().items():
        gradients, expected = ours.learner.adams[name].gradients, flat(p.grad for p in parameters)
        scale = 1 if grad_clip is None else min(1, grad_clip / np.linalg.norm(gradients))
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(gradients * scale, expected, rtol=1e-3, atol=3e-6)
    weights = [flat(agent.learner.network.parameters()) for agent in (ours, theirs)]
    np.testing.assert_allclose(*weights, atol=2e-5)
    # The NumPy step's policy was made once, from views of the weights.
    rows = np.float32(np.random.default_rng(0).normal(size=(4, 5)))
    outputs = [agent.policy(0).act(rows).outputs for agent in (ours, theirs)]
    np.testing.assert_allclose(*outputs, atol=1e-3)


@pytest.mark.parametrize("actions", ["discrete", "multi", "box"])
@pytest.mark.parametrize(("activation", "grad_clip"), [("tanh", 0.5), ("relu", None)])
def test_ppo(trainer, tmp_path, actions, activation, grad_clip):
    params = {"activation": activation, "grad_clip": grad_clip, "hiddens": [16, 8]}
    params |= {"entropy_coeff": [[0, 0.3], [100, 0.1]], "lr": [[0, 3e-3], [100, 1e-3]]}
    pair = agents(trainer, tmp_path, {**toy(actions=actions), "algorithm": "ppo", "params": params})
    rng, policy = np.random.default_rng(0), pair[0].policy(0)
    for env_steps in (0, 30, 200):
        rows = rng.normal(size=(ROWS, 5)).astype(np.float32)
        decision = policy.act(rows, policy.head.noise(rng, ROWS))
        logp = policy.head.log_probs([decision.outputs], decision.actions).ravel()
        # Far enough from the policy that the clip holds for some rows and not for others.
        shift, advantages, targets = rng.normal(size=(3, ROWS)).astype(np.float32)
        taken = decision.actions.reshape(ROWS, -1)
        batch = PPOBatch(rows, taken, logp + 0.3 * shift, advantages, 10 * targets)
        for agent in pair:
            agent.learner.begin_round(env_steps, env_steps)
            agent.learner.learn(batch, agent.inputs(rows))
        assert_same_step(*pair)


@pytest.mark.parametrize("actions", ["discrete", "multi", "box"])
def test_ppo_over_whole_rounds_with_normalisation(trainer, tmp_path, actions):
    params = {"steps_per_round": 96, "minibatch_size": 32, "num_epochs": 2, "hiddens": [16]}
    settings = {**toy(actions=actions), "algorithm": "ppo", "params": params}
    engines = [trainer.build(make_job(tmp_path, settings, autograd=flag)) for flag in (True, False)]
    theirs, ours = (engine.agent for engine in engines)
    engines[1].start(None)
    for round_start in (0, 96, 192):
        policy = ours.policy(round_start)
        rollout = engines[1].pool.worker.sample(policy, ours.noise(policy))
        for agent in ours, theirs:
            agent.learn(rollout, round_start)
        assert_same_step(ours, theirs)
    assert ours.normalizer.scale.min() < 0.1


@pytest.mark.parametrize("actions", ["discrete", "multi", "box"])
def test_a_rollouts_log_probs_are_those_that_the_learner_finds(trainer, tmp_path, actions):
    engine = trainer.build(make_job(tmp_path, {**toy(actions=actions), "algorithm": "ppo"}))
    engine.start(None)
    engine.run_round()
    agent, policy = engine.agent, engine.policy()
    batch = agent.batch_from(engine.pool.worker.sample(policy, agent.noise(policy)))
    update = agent.learner.numpy_update
    outputs = update.policy.forward(agent.inputs(batch.observations)[0]).T
    found, _ = update.distribution.evaluate(outputs, batch.actions)
    np.testing.assert_allclose(batch.log_probs, found, atol=1e-4)


def transitions(rng, actions, params):
    before, after = rng.normal(size=(2, ROWS, 5)).astype(np.float32)
    return Transitions(
        before,
        actions,
        rng.normal(size=ROWS).astype(np.float32),
        after,
        (rng.random(ROWS) > 0.2).astype(np.float32),
        rng.integers(1, 4, ROWS) if params.n_step > 1 else 1,
        rng.random(ROWS).astype(np.float32) if params.prioritized else None,
    )


def learn_from(pair, batch, env_steps):
    errors = []
    for agent in pair:
        agent.learner.begin_round(env_steps, env_steps)
        inputs = agent.inputs(batch.observations), agent.inputs(batch.next_observations)
        errors.append(agent.learner.learn(batch, *inputs, agent.rng))
    assert (errors[1] > 1).any() and (errors[1] < 1).any(), "both sides of the Huber loss"
    np.testing.assert_allclose(np.abs(errors[0]), errors[1], atol=1e-4)
    assert_same_step(*pair)


@pytest.mark.parametrize(
    "params",
    [
        {"double_q": False, "dueling": False, "n_step": 1},
        {"double_q": True, "dueling": False, "n_step": 1, "activation": "tanh"},
        {"double_q": False, "dueling": True, "n_step": 1, "grad_clip": 0.1},
        {"double_q": False, "dueling": False, "n_step": 3, "normalize_observations": True},
        {"double_q": True, "dueling": True, "n_step": 3, "prioritized": True},
    ],
)
def test_dqn(trainer, tmp_path, params):
    params = {"hiddens": [16, 8], "target_update_steps": 100, "gamma": 0.9, **params}
    pair = agents(trainer, tmp_path, {**toy(), "algorithm": "dqn", "params": params})
    rng = np.random.default_rng(0)
    for env_steps in (50, 120, 150, 230):
        learn_from(pair, transitions(rng, rng.integers(3, size=ROWS), pair[0].params), env_steps)
    assert [agent.learner.save_arrays()["target_copy"] for agent in pair] == [230, 230]


@pytest.mark.parametrize("by_sigmoid", [False, True])
def test_both_ways_to_tanh(monkeypatch, by_sigmoid):
    monkeypatch.setattr(Tanh, "by_sigmoid", by_sigmoid)
    values = np.array([*np.linspace(-12, 12, 100_001), -1e30, 1e30, np.inf, np.nan], np.float32)
    expected = np.tanh(values.astype(np.float64))
    Tanh(values).forward()
    np.testing.assert_allclose(values, expected, rtol=0, atol=3e-7)


def test_minibatches_are_full_and_use_rows_equally():
    batch = PPOBatch(*[np.arange(10)] * 5)
    parts = [part.actions for part in minibatches(batch, 4, 5, np.random.default_rng(0))]
    assert [len(part) for part in parts] == [4] * 5
    assert np.bincount(np.concatenate(parts)).tolist() == [2] * 10
    assert np.concatenate(parts)[:10].tolist() != list(range(10))


def test_numpy_and_torch_read_a_camera_network_alike(trainer, tmp_path):
    engine = trainer.build(make_job(tmp_path, {**toy("Watched", vector=True), "algorithm": "ppo"}))
    engine.start(None)
    agent, policy = engine.agent, engine.policy()
    rows = engine.pool.worker.sample(policy, agent.noise(policy)[:1]).observations[0]
    inputs = tuple(map(torch.from_numpy, agent.inputs(rows)))
    assert inputs[1].dtype == torch.uint8
    outputs = agent.learner.network.forward_inference({"obs": inputs})["action_dist_inputs"]
    np.testing.assert_allclose(policy.act(rows).outputs, outputs.detach(), atol=1e-6)
