"""The tuned updates against RLlib's own losses and torch's autograd and Adam."""

import numpy as np
import pytest
from jobs import make_job, toy

from rlsweep.fastpath.ppo import Experience
from rlsweep.fastpath.replay import Transitions

pytestmark = pytest.mark.ray
ROWS = 48


def learners(trainer, folder, settings):
    """A tuned learner and RLlib's, with the same weights, moved well away from their start."""
    pair = [
        trainer.build(make_job(folder, settings, autograd=flag)).learner for flag in (False, True)
    ]
    for learner in pair:
        rng = np.random.default_rng(1)
        state = learner.get_state()
        for name, array in state["rl_module"]["default_policy"].items():
            if name not in ("mean", "scale"):
                noise = rng.normal(0, 0.2, array.shape).astype(np.float32)
                state["rl_module"]["default_policy"][name] = array + noise
        learner.set_state(state)
    return pair


def flat(tensors):
    return np.concatenate([tensor.detach().numpy().T.ravel() for tensor in tensors])


def assert_same_step(tuned, reference, grad_clip):
    ours = tuned.tuned.adam.gradients
    scale = 1 if grad_clip is None else min(1, grad_clip / np.linalg.norm(ours))
    theirs = flat(p.grad for p in reference.network.trained())
    assert np.abs(theirs).max() > 1e-3
    np.testing.assert_allclose(ours * scale, theirs, rtol=1e-3, atol=2e-6)
    weights = [flat(learner.network.trained()) for learner in (tuned, reference)]
    np.testing.assert_allclose(*weights, atol=2e-5)


@pytest.mark.parametrize("actions", ["discrete", "multi", "box"])
@pytest.mark.parametrize(("activation", "grad_clip"), [("tanh", 0.5), ("relu", None)])
def test_ppo(trainer, tmp_path, actions, activation, grad_clip):
    params = {"activation": activation, "grad_clip": grad_clip, "hiddens": [16, 8]}
    params |= {"entropy_coeff": [[0, 0.3], [100, 0.1]], "lr": [[0, 3e-3], [100, 1e-3]]}
    settings = {**toy(actions=actions), "algorithm": "ppo", "params": params}
    tuned, reference = learners(trainer, tmp_path, settings)
    rng, codec = np.random.default_rng(0), tuned.network.job.resolved.actions
    for env_steps in (0, 30, 200):
        observations = rng.normal(size=(ROWS, 5)).astype(np.float32)
        taken = (
            rng.normal(size=(ROWS, 3)).astype(np.float32)
            if actions == "box"
            else rng.integers(codec.sizes, size=(ROWS, codec.width))
        )
        logp, _ = tuned.tuned.distribution.evaluate(tuned.tuned.policy(observations), taken)
        # Far enough from the policy that the clip holds for some rows and not for others.
        shift, advantages, targets = rng.normal(size=(3, ROWS)).astype(np.float32)
        batch = Experience(observations, taken, logp + 0.3 * shift, advantages, 10 * targets)
        ours, theirs = (learner.learn([batch], env_steps) for learner in (tuned, reference))
        assert ours == pytest.approx(theirs, rel=1e-4, abs=1e-5)
        assert_same_step(tuned, reference, grad_clip)


@pytest.mark.parametrize(
    "params",
    [
        {"double_q": False, "dueling": False, "n_step": 1},
        {"double_q": True, "dueling": False, "n_step": 1, "activation": "tanh"},
        {"double_q": False, "dueling": True, "n_step": 1, "grad_clip": 0.1},
        {"double_q": False, "dueling": False, "n_step": 3},
        {"double_q": True, "dueling": True, "n_step": 3, "prioritized": True},
    ],
)
def test_dqn(trainer, tmp_path, params):
    params = {"hiddens": [16, 8], "target_update_steps": 100, "gamma": 0.9, **params}
    tuned, reference = learners(trainer, tmp_path, {**toy(), "algorithm": "dqn", "params": params})
    rng = np.random.default_rng(0)
    for env_steps in (50, 120, 150, 230):
        before, after = rng.normal(size=(2, ROWS, 5)).astype(np.float32)
        batch = Transitions(
            before,
            rng.integers(3, size=ROWS),
            rng.normal(size=ROWS).astype(np.float32),
            after,
            (rng.random(ROWS) > 0.2).astype(np.float32),
            rng.integers(1, 4, ROWS) if params["n_step"] > 1 else 1,
            rng.random(ROWS).astype(np.float32) if params.get("prioritized") else None,
        )
        ours, theirs = (
            learner.learn(batch, env_steps, env_steps) for learner in (tuned, reference)
        )
        assert (theirs > 1).any() and (theirs < 1).any(), "both sides of the Huber loss"
        np.testing.assert_allclose(np.abs(ours), theirs, atol=1e-4)
        assert tuned.last_losses() == pytest.approx(reference.last_losses(), rel=1e-4)
        assert_same_step(tuned, reference, tuned.network.params.grad_clip)
        targets = [flat(learner.network.target.parameters()) for learner in (tuned, reference)]
        np.testing.assert_allclose(*targets, atol=2e-5)
    assert tuned.last_target_copy == reference.last_target_copy == 230


def test_the_stock_engine_computes_the_same_advantages(trainer, tmp_path):
    """RLlib's connectors, given the fast engine's round as episodes, build the same rows."""
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    params = {"steps_per_round": 120, "normalize_rewards": False, "normalize_observations": False}
    settings = {**toy(), "algorithm": "ppo", "num_envs": 2, "params": params}
    fast = trainer.build(make_job(tmp_path, settings))
    fast.start(None)
    [rollout], _ = fast.ask("collect", fast._orders())
    ours = fast._experience(rollout)
    assert {ending.terminated for ending in rollout.endings} == {True, False}

    episodes = []
    for env in range(2):
        ends = {e.t: e for e in rollout.endings if e.env_index == env}
        episode = None
        for t in range(60):
            if episode is None:
                episodes.append(episode := SingleAgentEpisode())
                episode.add_env_reset(rollout.observations[t, env])
            end = ends.get(t)
            episode.add_env_step(
                end.observation if end else rollout.observations[t + 1, env],
                rollout.actions[t, env],
                rollout.rewards[t, env],
                terminated=bool(end and end.terminated),
                truncated=bool(end and not end.terminated),
            )
            episode = None if end else episode
    learner = trainer.build(make_job(tmp_path, {**settings, "engine": "stock"})).learner
    theirs = learner._learner_connector(
        rl_module=learner.module,
        batch={},
        episodes=[e.to_numpy() for e in episodes],
        shared_data={},
    )["default_policy"]
    mine, other = ours.observations[:, 2].argsort(), theirs["obs"][:, 2].argsort()
    np.testing.assert_array_equal(ours.observations[mine], theirs["obs"][other])
    np.testing.assert_allclose(ours.advantages[mine], theirs["advantages"][other], atol=1e-4)
    np.testing.assert_allclose(ours.value_targets[mine], theirs["value_targets"][other], atol=1e-3)
