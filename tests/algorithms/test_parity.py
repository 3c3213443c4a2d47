"""The NumPy updates against RLlib's own losses and torch's autograd and Adam."""

import numpy as np
import pytest
import torch
from jobs import TOYS, make_job, toy
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from rlsweep.algorithms.numpy_step import legal
from rlsweep.algorithms.ppo.agent import Trajectories, shuffled
from rlsweep.algorithms.ppo.learner import PPOBatch
from rlsweep.sampling.replay import Transitions

ROWS = 48
ACTIONS = {name: toy(actions=name) for name in ("discrete", "multi", "box")}
ACTIONS |= {
    "mixed": toy("Geared"),
    "masked": toy("Fenced", actions="multi") | {"action_mask": True},
}


def random_rows(rng, codec):
    rows = codec.empty(ROWS)
    rows[:, :5] = rng.normal(size=(ROWS, 5))
    if codec.mask_size:
        # In every component, the last two choices are never both forbidden.
        codec.masks(rows)[:] = np.arange(codec.mask_size) % 2 == rng.integers(2, size=(ROWS, 1))
    return rows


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
        if parameters[0].grad is None:  # TD3's actor waits its turn.
            continue
        gradients, expected = (
            ours.learner.numpy_step.adams[name].gradients,
            flat(p.grad for p in parameters),
        )
        scale = 1 if grad_clip is None else min(1, grad_clip / np.linalg.norm(gradients))
        assert np.abs(expected).max() > 1e-3
        np.testing.assert_allclose(gradients * scale, expected, rtol=1e-3, atol=3e-6)
    weights = [flat(agent.learner.network.parameters()) for agent in (ours, theirs)]
    np.testing.assert_allclose(*weights, atol=2e-5)
    # The NumPy step's policy was made once, from views of the weights.
    rows = random_rows(np.random.default_rng(0), ours.task.observations)
    outputs = [agent.policy(0).act(rows).outputs for agent in (ours, theirs)]
    np.testing.assert_allclose(*outputs, atol=1e-3)


@pytest.mark.parametrize("actions", ACTIONS)
@pytest.mark.parametrize(
    ("activation", "grad_clip"), [("tanh", 0.5), ("relu", None), ("elu", 0.5), ("silu", None)]
)
def test_ppo(trainer, tmp_path, actions, activation, grad_clip):
    params = {"activation": activation, "grad_clip": grad_clip, "hiddens": [16, 8]}
    params |= {"entropy_coeff": [[0, 0.3], [100, 0.1]], "lr": [[0, 3e-3], [100, 1e-3]]}
    params["clip_param"] = [[0, 0.3], [100, 0.1]]
    pair = agents(trainer, tmp_path, {**ACTIONS[actions], "algorithm": "ppo", "params": params})
    rng, policy = np.random.default_rng(0), pair[0].policy(0)
    for env_steps in (0, 30, 200):
        rows = random_rows(rng, policy.observations)
        decision = policy.act(rows, policy.noise(rng, ROWS))
        logp = policy.log_probs([decision.outputs], decision.actions).ravel()
        # Far enough from the policy that the clip holds for some rows and not for others.
        shift, advantages, targets = rng.normal(size=(3, ROWS)).astype(np.float32)
        taken = decision.actions.reshape(ROWS, -1)
        batch = PPOBatch(rows, taken, logp + 0.3 * shift, advantages, 10 * targets)
        for agent in pair:
            agent.learner.begin_round(env_steps, env_steps)
            agent.learner.learn(batch, agent.inputs(rows))
        assert_same_step(*pair)


@pytest.mark.parametrize("actions", ACTIONS)
def test_ppo_over_whole_rounds_with_normalisation(trainer, tmp_path, actions):
    params = {"steps_per_round": 96, "minibatch_size": 32, "num_epochs": 2, "hiddens": [16]}
    settings = {**ACTIONS[actions], "algorithm": "ppo", "params": params}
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


@pytest.mark.parametrize(
    ("name", "hiddens", "grad_clip"),
    [("Awkward", [16, 8], 0.1), ("Awkward", [], None), ("Weightless", [8], 0.1)],
)
def test_ppo_with_a_users_network(trainer, tmp_path, name, hiddens, grad_clip):
    params = {"steps_per_round": 96, "minibatch_size": 24, "num_epochs": 1, "lr": 1e-3}
    params |= {"hiddens": hiddens, "grad_clip": grad_clip}
    settings = {**ACTIONS["mixed"], "algorithm": "ppo", "params": params}
    settings["network"] = f"{TOYS.parents[1] / 'training/user_modules.py'}:{name}"
    engines = [trainer.build(make_job(tmp_path, settings, autograd=flag)) for flag in (True, False)]
    theirs, ours = (engine.agent for engine in engines)
    assert ours.learner.numpy_step.encoder and not theirs.learner.numpy_step
    engines[1].start(None)
    for round_start in (0, 96):
        policy = ours.policy(round_start)
        rollout = engines[1].pool.worker.sample(policy, ours.noise(policy))
        for agent in ours, theirs:
            agent.learn(rollout, round_start)
        assert ours.losses() == pytest.approx(theirs.losses(), rel=1e-3, abs=1e-5)
        found, expected = (agent.learner.save_arrays() for agent in (ours, theirs))
        torch.testing.assert_close(found["weights"], expected["weights"], rtol=0, atol=2e-5)
        torch.testing.assert_close(found["adam"], expected["adam"], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("actions", ACTIONS)
def test_a_rollouts_log_probs_are_those_that_the_learner_finds(trainer, tmp_path, actions):
    settings = {**ACTIONS[actions], "algorithm": "ppo", "params": {"steps_per_round": 512}}
    engine = trainer.build(make_job(tmp_path, settings))
    engine.start(None)
    engine.run_round()
    agent, policy = engine.agent, engine.policy()
    batch = agent.batch_from(engine.pool.worker.sample(policy, agent.noise(policy)))
    update = agent.learner.numpy_step
    codec = policy.observations
    masks = codec.masks(batch.observations) if codec.mask_size else None
    outputs = legal(update.policy.forward(agent.inputs(batch.observations)[0]), masks).T
    found, _ = update.distribution.evaluate(outputs, batch.actions)
    np.testing.assert_allclose(batch.log_probs, found, atol=1e-4)


def transitions(rng, actions, agent):
    params, obs, next_obs = (
        agent.params,
        *(random_rows(rng, agent.task.observations) for _ in range(2)),
    )
    return Transitions(
        obs,
        actions,
        rng.normal(size=ROWS).astype(np.float32),
        next_obs,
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
    if batch.weights is not None:
        np.testing.assert_allclose(np.abs(errors[0]), errors[1], atol=1e-4)
    assert_same_step(*pair)


@pytest.mark.parametrize(
    "params",
    [
        {"double_q": False, "dueling": False, "n_step": 1},
        {"double_q": True, "dueling": False, "n_step": 1, "activation": "tanh", "td_loss": "huber"},
        {"double_q": False, "dueling": True, "n_step": 1, "grad_clip": 0.1},
        {"double_q": False, "dueling": False, "n_step": 3, "normalize_observations": False},
        {"double_q": True, "dueling": True, "n_step": 3, "prioritized": True},
        {"prioritized": True, "td_loss": "huber"},
    ],
)
@pytest.mark.parametrize("env", [toy(), toy("Fenced") | {"action_mask": True}], ids=["", "masks"])
def test_dqn(trainer, tmp_path, params, env):
    params = {"hiddens": [16, 8], "target_update_steps": 100, "gamma": 0.9, **params}
    pair = agents(trainer, tmp_path, {**env, "algorithm": "dqn", "params": params})
    rng = np.random.default_rng(0)
    for env_steps in (50, 120, 150, 230):
        learn_from(pair, transitions(rng, rng.integers(3, size=ROWS), pair[0]), env_steps)
    assert [agent.learner.save_arrays()["target_copy"] for agent in pair] == [230, 230]


@pytest.mark.parametrize("algorithm", ["sac", "td3", "ddpg"])
@pytest.mark.parametrize(
    "params",
    [
        {"n_step": 1},
        {"prioritized": True, "activation": "silu", "grad_clip": 0.1},
    ],
)
@pytest.mark.parametrize("td_loss", ["mse", "huber"])
def test_actor_critics(trainer, tmp_path, algorithm, params, td_loss):
    params = {"hiddens": [16, 8], "gamma": 0.9, "tau": 0.1, "td_loss": td_loss, **params}
    # Adam magnifies the rounding of a gradient near its epsilon, so the tolerance is a share of lr.
    params["lr"] = 1e-3
    if algorithm == "sac":  # Large enough for a wrong entropy term to show.
        params["initial_temperature"] = 0.7
    pair = agents(trainer, tmp_path, {**ACTIONS["box"], "algorithm": algorithm, "params": params})
    rng = np.random.default_rng(0)
    for env_steps in range(1, 5):
        actions = rng.uniform(-1, 1, (ROWS, 3)).astype(np.float32)
        learn_from(pair, transitions(rng, actions, pair[0]), env_steps)
    steps = {name: adam.steps for name, adam in pair[0].learner.numpy_step.adams.items()}
    assert (steps["critic"], steps["actor"]) == (4, 2 if algorithm == "td3" else 4)
    assert len(pair[0].learner.network.critics) == (1 if algorithm == "ddpg" else 2)


def test_minibatches_use_rows_equally():
    order = shuffled(10, 20, np.random.default_rng(0).permutation)
    assert np.bincount(order).tolist() == [2] * 10
    assert order[:10].tolist() != list(range(10))


def test_memory_unrolled_by_torch_gives_what_numpy_gave_step_by_step(trainer, tmp_path):
    params = {"lstm_size": 5, "steps_per_round": 200, "minibatch_size": 70}
    engine = trainer.build(
        make_job(tmp_path, {**toy(), "algorithm": "ppo", "num_envs": 4, "params": params})
    )
    engine.start(None)
    engine.run_round()
    agent, policy = engine.agent, engine.policy()
    rollout = engine.pool.worker.sample(policy, agent.noise(policy))
    assert rollout.states[0].any(), "state is carried across rounds"
    assert not any(rollout.states[e.t + 1, e.env_index].any() for e in rollout.endings)
    batch, trajectories = agent.batch_from(rollout), Trajectories(rollout)
    order = trajectories.permutation(agent.rng, 200)
    assert sorted(order) == list(range(200))
    for rows in order[:70], order[70:]:
        columns = {"obs": agent.inputs(batch.observations[rows]), **trajectories.memory(rows)}
        outputs = agent.learner.network.forward_train(convert_to_torch_tensor(columns))
        logp = outputs["action_dist_inputs"].detach().log_softmax(1).numpy()
        taken = logp[np.arange(len(rows)), batch.actions[rows, 0]]
        np.testing.assert_allclose(taken, batch.log_probs[rows], atol=1e-5)


def test_numpy_and_torch_read_a_camera_network_alike(trainer, tmp_path):
    engine = trainer.build(make_job(tmp_path, {**toy("Watched", vector=True), "algorithm": "ppo"}))
    engine.start(None)
    agent, policy = engine.agent, engine.policy()
    rows = engine.pool.worker.sample(policy, agent.noise(policy)[:1]).observations[0]
    inputs = tuple(map(torch.from_numpy, agent.inputs(rows)))
    assert inputs[1].dtype == torch.uint8
    outputs = agent.learner.network.forward_inference({"obs": inputs})["action_dist_inputs"]
    np.testing.assert_allclose(policy.act(rows).outputs, outputs.detach(), atol=1e-6)
