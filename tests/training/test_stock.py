"""The stock engine, and what it assumes of RLlib. These fail when an upgrade changes that."""

import dataclasses
import logging
from pathlib import Path

import numpy as np
import pytest
import torch
from jobs import assert_same_trial, episodes_of, make_job, policy_of, toy
from trial_cases import dqn, ppo

from rlsweep.networks.policy_file import write_policy
from rlsweep.planning.engines import RLLIB_SETTINGS

pytestmark = pytest.mark.ray
STOCK = {"engine": "stock", "steps": 420, "evaluation": False}
BASES = {
    "ppo": ppo(lr=0.01) | STOCK,
    "dqn": dqn(grad_clip=0.01, target_update_steps=50, updates_per_step=0.02) | STOCK,
}
# For each key: the other keys that it needs, and a value that is not its default.
CHANGES = {
    "use_kl_loss": ({}, True),
    "kl_coeff": ({"use_kl_loss": True}, 5.0),
    "kl_target": ({"use_kl_loss": True}, 100.0),
    "vf_clip_param": ({}, 0.01),
    "use_critic": ({}, False),
    "tau": ({}, 0.1),
    "td_error_loss_fn": ({}, "huber"),
    "grad_clip_by": ({}, "value"),
}


@pytest.mark.parametrize("algorithm", BASES)
def test_a_round_is_one_iteration_of_rllibs_algorithm(trainer, tmp_path, algorithm):
    engine = trainer.build(job := make_job(tmp_path, BASES[algorithm]))
    engine.start(None)
    assert [engine.train()["training_iteration"] for _ in range(2)] == [1, 2]
    assert 0 <= engine.env_steps - 2 * job.batch.steps_per_round < 2 * job.batch.num_envs
    # This holds only while RLlib asks `_setup_logdir` for its folder.
    assert not (Path.home() / "ray_results").exists()


@pytest.mark.parametrize("algorithm", BASES)
def test_each_rllib_key_changes_what_is_learned(trainer, tmp_path, algorithm):
    policies = {}

    def learned(rllib):
        if (key := repr(rllib)) not in policies:
            job = make_job(tmp_path, BASES[algorithm] | {"rllib": rllib}, trial=str(len(policies)))
            trainer.train(job)
            policies[key] = policy_of(job)
        return policies[key]

    for key in RLLIB_SETTINGS[algorithm].keys() - {"log_level", "torch_skip_nan_gradients"}:
        others, value = CHANGES[key]
        assert learned(others | {key: value}) != learned(others), key


@pytest.mark.parametrize("skip", [False, True])
def test_torch_skip_nan_gradients_decides_whether_rllib_mends_a_gradient(trainer, tmp_path, skip):
    job = make_job(tmp_path, BASES["ppo"] | {"rllib": {"torch_skip_nan_gradients": skip}})
    learner = trainer.build(job).agent.learner
    bias = learner.network.policy[0].bias
    learner.apply_gradients({learner.get_param_ref(bias): torch.full_like(bias, np.nan)})
    assert bool(bias.grad.isnan().all()) == skip


def test_log_level_reaches_rllibs_logger(trainer, tmp_path):
    for level in ("INFO", "ERROR"):
        trainer.build(make_job(tmp_path, BASES["ppo"] | {"rllib": {"log_level": level}}))
        assert logging.getLogger("ray.rllib").level == getattr(logging, level)


@pytest.mark.parametrize("workers", [0, 2])
def test_dqn_makes_the_same_updates_a_step_for_any_workers(trainer, tmp_path, workers):
    job = make_job(
        tmp_path, dqn(updates_per_step=0.1, minibatch_size=8) | STOCK | {"workers": workers}
    )
    summary = trainer.train(job).summary
    counted = trainer.engine.agent.learner.get_optimizer().state_dict()["state"][0]["step"]
    assert counted == summary.gradient_steps == (summary.env_steps - 100) // 10
    assert set(episodes_of(job)["env_index"]) == set(range(7))
    assert episodes_of(job)["seed"].is_unique
    trainer.train(again := dataclasses.replace(job, trial="again"))
    assert_same_trial(job, again)


def test_both_engines_see_a_camera_alike(trainer, tmp_path):
    from rlsweep.training.stock.runner import FlatEnv

    job = make_job(tmp_path, ppo(toy("Watched", vector=True)) | STOCK)
    engine = trainer.build(job)
    engine.start(None)
    engine.train()
    env = FlatEnv(engine.pool.worker.envs[0], engine.config)
    flat, row = env.reset()[0], env.seeded.reset(env.seeded.episode_index)
    outputs = engine.agent.learner.network.forward_inference({"obs": torch.tensor(flat[None])})
    expected = engine.policy().act(row[None]).outputs
    np.testing.assert_allclose(outputs["action_dist_inputs"].detach(), expected, atol=1e-5)


@pytest.mark.parametrize("normalize", [False, True])
def test_both_engines_compute_the_same_advantages(trainer, tmp_path, normalize):
    """RLlib's connectors, given the fast engine's second round as episodes, build the same rows."""
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    settings = ppo(normalize_rewards=normalize, normalize_observations=normalize, lr=1e-12)
    fast = trainer.build(make_job(tmp_path, settings | {"num_envs": 2}))
    fast.start(None)
    fast.run_round()
    agent, policy = fast.agent, fast.policy()
    rollout = fast.pool.worker.sample(policy, agent.noise(policy))
    ours = agent.batch_from(rollout)
    assert {ending.terminated for ending in rollout.endings} == {True, False}
    rewards = agent.reward_scaler.scaled(rollout.rewards) if normalize else rollout.rewards

    episodes = []
    for env in range(2):
        ends = {e.t: e for e in rollout.endings if e.env_index == env}
        episode = None
        for t in range(70):
            if episode is None:
                episodes.append(episode := SingleAgentEpisode())
                episode.add_env_reset(rollout.observations[t, env])
            end = ends.get(t)
            episode.add_env_step(
                end.observation if end else rollout.observations[t + 1, env],
                rollout.actions[t, env],
                rewards[t, env],
                terminated=bool(end and end.terminated),
                truncated=bool(end and not end.terminated),
            )
            episode = None if end else episode
    learner = trainer.build(make_job(tmp_path, settings | STOCK)).agent.learner
    if normalize:
        learner.network.mean.copy_(torch.tensor(agent.normalizer.shift))
        learner.network.scale.copy_(torch.tensor(agent.normalizer.scale))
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


def test_the_seed_decides_the_first_weights_on_both_engines(trainer, tmp_path):
    job = make_job(tmp_path, {"algorithm": "ppo"})
    variants = [job, dataclasses.replace(job, engine="stock"), dataclasses.replace(job, seed=1)]
    fast, stock, other = (write_policy(trainer.build(each).policy()) for each in variants)
    assert fast == stock != other


@pytest.mark.parametrize("prioritized", [False, True])
def test_stock_n_step_rows_cover_every_step_of_short_episodes(trainer, tmp_path, prioritized):
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    from rlsweep.training.stock.dqn import sample_transitions

    params = {"n_step": 3, "gamma": 0.5, "prioritized": prioritized, "minibatch_size": 8}
    params |= {"buffer_size": 8, "steps_per_round": 1}
    settings = {"algorithm": "dqn", "engine": "stock", "num_envs": 1, "params": params}
    built = trainer.build(make_job(tmp_path, settings))
    buffer = built.local_replay_buffer
    # The first episode is evicted. An observation is its episode's number times ten, plus t.
    for number, (length, terminated) in enumerate([(5, True), (4, True), (2, False), (1, True)]):
        episode = SingleAgentEpisode(
            observations=[10 * number + t for t in range(length + 1)],
            actions=[0] * length,
            rewards=[8.0] * length,
            terminated=terminated,
            truncated=not terminated,
            len_lookback_buffer=0,
        )
        buffer.add([episode.to_numpy()])
    rows = sample_transitions(buffer, 200, built.agent.params)
    found = {
        (
            *r.get_observations(),
            r.get_rewards(0),
            r.get_extra_model_outputs("n_step", 0),
            r.is_terminated,
        )
        for r in rows
    }
    assert len(rows) == 200
    assert found == {
        (10, 13, 14, 3, False),
        (11, 14, 14, 3, True),
        (12, 14, 12, 2, True),
        (13, 14, 8, 1, True),
        (20, 22, 12, 2, False),
        (21, 22, 8, 1, False),
        (30, 31, 8, 1, True),
    }
