from dataclasses import replace

import numpy as np
import pytest
from jobs import TOYS, assert_same_trial, episodes_of, make_job

from rlsweep.envs.adapters import vector
from rlsweep.envs.checks.check import check_env
from rlsweep.envs.seeds import Stream
from rlsweep.errors import InputError
from rlsweep.spec.reading import read_experiment

WORLDS = TOYS.with_name("worlds.py")
SMALL = {"steps_per_round": 64, "minibatch_size": 32, "hiddens": [8]}
PPO = {"algorithm": "ppo", "num_envs": 4, "steps": 384, "params": SMALL}
PPO["evaluation"] = {"episodes": 2, "final_episodes": 2}
DQN = {"algorithm": "dqn", "params": SMALL | {"steps_per_round": 4, "learning_starts": 200}}
MODES = ("NextStep", "SameStep", "Disabled")
VECTORS = [{"env": f"{WORLDS}:counts", "env_config": {"mode": mode}} for mode in MODES]
SHIFTS = {"env": f"{WORLDS}:shifts"}
SPREAD = {"env": "mpe2.simple_spread_v4:parallel_env"}
CARTPOLES = {"env": "CartPole-v1", "vectorize": True}


def check(**settings):
    return check_env(read_experiment(PPO | settings).variants()[0].request)


@pytest.mark.parametrize("env", [*VECTORS, SHIFTS], ids=[*MODES, "agents"])
@pytest.mark.parametrize(("algorithm", "steps"), [(PPO, 16), (DQN, 1)], ids=["ppo", "dqn"])
def test_every_transition_is_a_true_one(trainer, tmp_path, monkeypatch, env, algorithm, steps):
    monkeypatch.setattr(vector, "RESEED_STEPS", 50)
    monkeypatch.setattr(vector, "RESEED_EPISODES", 1)
    engine = trainer.build(make_job(tmp_path, PPO | algorithm | env))
    engine.start(None)
    previous, records, cuts = None, [], 0
    for _ in range(128 // steps):
        rollout = engine.pool.worker.sample(engine.policy(), np.zeros(steps))
        before, after = rollout.observations[:-1], rollout.observations[1:].copy()
        for ending in rollout.endings:
            after[ending.t, ending.env_index] = ending.observation
            records += filter(None, [ending.record])
        terminated, done = rollout.flags()
        ends = after[..., 0] == after[..., 1]
        assert np.array_equal(after, np.add(before, [1, 0]))
        assert np.array_equal(rollout.rewards, after[..., 0]) and rollout.rewards.shape == (
            steps,
            4,
        )
        assert np.array_equal(terminated, ends & (after[..., 1] % 2 == 1)) and done[ends].all()
        if env is not SHIFTS:
            cuts += (done & ~ends).sum()
        if previous:  # A stretch that a round leaves open goes on in the next.
            assert np.array_equal(previous[0][previous[1]], before[0][previous[1]])
        previous = after[-1], ~done[-1]
    assert len(records) > 20 and cuts <= 4 * 3  # Only where the block is reseeded.
    for record in records:
        n = record["episode_length"]
        expected = (10 + 15 + 21) / 3 if env is SHIFTS else n * (n + 1) / 2
        assert record["episode_return"] == pytest.approx(expected)


@pytest.mark.parametrize("env", VECTORS, ids=MODES)
def test_a_vector_envs_infos_are_recorded(trainer, tmp_path, env):
    trainer.train(job := make_job(tmp_path, PPO | env | {"record_info": {"paid": "sum"}}))
    episodes = episodes_of(job)
    assert (episodes["paid"] == episodes["episode_length"]).all()
    assert (episodes["is_success"] == episodes["terminated"]).all()


@pytest.mark.parametrize(
    "settings",
    [CARTPOLES, VECTORS[1] | DQN, SPREAD | DQN, SPREAD | {"params": SMALL | {"lstm_size": 4}}],
    ids=["vector", "vector-dqn", "agents-dqn", "agents-lstm"],
)
def test_a_resume_changes_nothing(trainer, tmp_path, monkeypatch, settings):
    monkeypatch.setattr(vector, "RESEED_STEPS", 20)
    monkeypatch.setattr(vector, "RESEED_EPISODES", 1)
    trainer.train(whole := make_job(tmp_path / "whole", PPO | settings))
    trainer.train(make_job(tmp_path / "split", PPO | settings, stop_at=256))
    split = make_job(tmp_path / "split", PPO | settings)
    assert trainer.train(split).summary.exact
    assert_same_trial(whole, split)


@pytest.mark.ray
@pytest.mark.parametrize("kind", ["vector", "one-block", "agents", "python", "unity"])
def test_workers_change_nothing(trainer, tmp_path, request, kind):
    settings = {
        "vector": lambda: CARTPOLES | {"num_envs": 20, "steps": 800},
        "one-block": lambda: CARTPOLES | {"num_envs": 16},
        "agents": lambda: SPREAD | {"num_envs": 3},
        "python": lambda: {"env_python": request.getfixturevalue("python38")},
        "unity": lambda: request.getfixturevalue("unity")() | {"num_envs": 2, "evaluation": False},
    }[kind]()
    jobs = [make_job(tmp_path / str(n), PPO | settings | {"workers": n}) for n in (0, 2)]
    for job in jobs:
        trainer.train(job)
    assert_same_trial(*jobs)


def test_envpool_is_seeded_and_resumed(trainer, tmp_path, monkeypatch):
    pytest.importorskip("envpool", reason="EnvPool is 900 MB, so only a developer installs it")
    settings = PPO | {"env": f"{WORLDS}:pool"}
    assert check(**settings).obeys_seed
    test_a_resume_changes_nothing(trainer, tmp_path, monkeypatch, settings)


def test_a_time_limit_ends_every_agents_episode(trainer, tmp_path):
    engine = trainer.build(make_job(tmp_path, PPO | SHIFTS | {"max_episode_steps": 3}))
    engine.start(None)
    [row] = engine.score(engine.policy(), Stream.FINAL, range(1))
    del row["trajectory"]
    assert row == {"episode_return": pytest.approx((6 + 3 + 1) / 3), "episode_length": 3}


def test_an_evaluation_that_would_not_end_is_cut(trainer, tmp_path):
    job = make_job(tmp_path, PPO | SHIFTS)
    engine = trainer.build(replace(job, resolved=replace(job.resolved, patience=2)))
    engine.start(None)
    [row] = engine.score(engine.policy(), Stream.FINAL, range(1))
    del row["trajectory"]
    assert row == {"episode_return": pytest.approx(4 / 3), "episode_length": 2, "cut": True}


@pytest.mark.slow
def test_the_check_plays_vector_envs_and_many_agents():
    report = check(**SHIFTS)
    assert (report.random_return, report.warnings) == (pytest.approx(46 / 3), [])
    assert check(**VECTORS[2]).obeys_seed
    assert check(env="CartPole-v1").resolved.facts.offers_vector


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            SHIFTS | {"env_config": {"uneven": True}, "roles": "shared"},
            "one policy cannot serve 0 and 1",
        ),
        (SHIFTS | {"wrappers": ["ClipAction"]}, "wrappers cannot be applied"),
        ({"env": "Acrobot-v1", "vectorize": True}, "no vector implementation"),
        (CARTPOLES | {"engine": "stock"}, "has no vector envs"),
        (VECTORS[0] | {"env_config": {"num_envs": 3}}, "multiple of that, such as 6"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        make_job(tmp_path, PPO | settings)
