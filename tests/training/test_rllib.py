"""What we assume of RLlib. These fail when an upgrade changes it."""

import dataclasses
import os
from pathlib import Path

import pytest
from jobs import make_job

from rlsweep.planning.engines import RLLIB_SETTINGS

pytestmark = pytest.mark.ray


@pytest.mark.parametrize("engine", ["fast", "stock"])
@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_an_engine_is_an_rllib_algorithm_whose_iteration_is_a_round(
    trainer, tmp_path, engine, algorithm
):
    from ray.rllib.algorithms.dqn import DQN
    from ray.rllib.algorithms.ppo import PPO

    params = {"steps_per_round": 32}
    built = trainer.build(
        make_job(tmp_path, {"algorithm": algorithm, "engine": engine, "params": params})
    )
    assert isinstance(built, PPO if algorithm == "ppo" else DQN)
    built.start(None)
    built.train()
    assert built.env_steps == 32
    # This holds only while RLlib asks `_setup_logdir` for its folder.
    assert not (Path(os.environ["RAY_TMPDIR"]) / "home" / "ray_results").exists()


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_the_settings_that_we_pass_on_exist(trainer, tmp_path, algorithm):
    config = trainer.build(make_job(tmp_path, {"algorithm": algorithm})).config
    assert [name for name in RLLIB_SETTINGS[algorithm] if not hasattr(config, name)] == []


def test_rllib_settings_reach_the_loss(trainer, tmp_path):
    settings = {
        "algorithm": "ppo",
        "engine": "stock",
        "steps": 64,
        "params": {"steps_per_round": 64},
    }
    trainer.train(make_job(tmp_path, settings, trial="a"))
    assert trainer.algorithm.losses()["value_loss"] > 0.01
    trainer.train(
        make_job(
            tmp_path, settings | {"rllib": {"vf_clip_param": 0.01, "use_kl_loss": True}}, trial="b"
        )
    )
    assert trainer.algorithm.losses()["value_loss"] <= 0.0101


def test_the_seed_decides_the_first_weights_on_both_engines(trainer, tmp_path):
    job = make_job(tmp_path, {"algorithm": "ppo"})
    variants = [job, dataclasses.replace(job, engine="stock"), dataclasses.replace(job, seed=1)]
    fast, stock, other = (trainer.build(each).policy().to_bytes() for each in variants)
    assert fast == stock != other


@pytest.mark.parametrize("prioritized", [False, True])
def test_stock_n_step_rows_cover_every_step_of_short_episodes(trainer, tmp_path, prioritized):
    from ray.rllib.env.single_agent_episode import SingleAgentEpisode

    from rlsweep.training.stock_replay import sample_transitions

    params = {"n_step": 3, "gamma": 0.5, "prioritized": prioritized, "minibatch_size": 8}
    params |= {"buffer_size": 8, "steps_per_round": 1}
    settings = {"algorithm": "dqn", "engine": "stock", "num_envs": 1, "params": params}
    built = trainer.build(make_job(tmp_path, settings))
    buffer = built.local_replay_buffer
    buffer.rng = built.rng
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
    rows = sample_transitions(buffer, 200, built.params)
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
