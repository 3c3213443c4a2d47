"""What the worker count may and may not change, with real remote workers."""

import pandas as pd
import pytest
from jobs import episodes_of, make_job, policy_of, toy

from rlsweep.results.store import Store

pytestmark = pytest.mark.ray

COMMON = {"num_envs": 7, "steps": 1400, "record_info": "seed"}
COMMON |= {"evaluation": {"every": 700, "episodes": 5, "final_episodes": 7}}
PPO = {"steps_per_round": 140, "minibatch_size": 50, "num_epochs": 3}
DQN = {"steps_per_round": 28, "learning_starts": 100, "normalize_observations": True}
CASES = {
    "ppo box": {**toy(actions="box"), "algorithm": "ppo", "params": PPO},
    "dqn": {**toy(), "algorithm": "dqn", "params": DQN | {"n_step": 3, "prioritized": True}},
    "ppo multi": {**toy(actions="multi"), "algorithm": "ppo", "params": PPO | {"hiddens": [33]}},
}


def evaluations_of(job):
    return Store(job.location).rows(job.trial, "evaluations")


@pytest.fixture(scope="module")
def alone(trainer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    jobs = {name: make_job(folder, COMMON | case, trial=name) for name, case in CASES.items()}
    for job in jobs.values():
        trainer.train(job)
    return jobs


@pytest.mark.parametrize("workers", [1, 2, 3, 4])
def test_any_worker_count_gives_the_same_bits(trainer, alone, tmp_path, workers):
    """The later cases run in the first one's worker processes, so this also finds leaks."""
    processes = []
    for name, case in CASES.items():
        job = make_job(tmp_path, COMMON | case | {"workers": workers}, trial=name)
        trainer.train(job)
        assert len(episodes_of(job)) > 50
        pd.testing.assert_frame_equal(episodes_of(job), episodes_of(alone[name]), check_exact=True)
        pd.testing.assert_frame_equal(
            evaluations_of(job), evaluations_of(alone[name]), check_exact=True
        )
        assert policy_of(job) == policy_of(alone[name])
        group = trainer.algorithm.env_runner_group
        pids = group.foreach_env_runner(lambda _: __import__("os").getpid(), local_env_runner=False)
        processes.append(frozenset(pids))
    assert len(set(processes)) == 1
    assert len(processes[0]) == workers


@pytest.mark.parametrize("workers", [0, 1, 2, 4])
def test_stock_dqn_makes_the_same_updates_a_step(trainer, tmp_path, workers):
    params = {"steps_per_round": 35, "learning_starts": 100, "updates_per_step": 0.1}
    settings = {**toy(), "algorithm": "dqn", "engine": "stock", "params": params}
    job = make_job(tmp_path, COMMON | settings | {"workers": workers, "steps": 500})
    summary = trainer.train(job).summary
    counted = trainer.algorithm.learner.get_optimizer().state_dict()["state"][0]["step"]
    assert counted == summary.gradient_steps == (summary.env_steps - 100) // 10
    episodes = episodes_of(job)
    assert set(episodes["env_index"]) == set(range(7))
    assert episodes["seed"].is_unique
    if workers == 2:
        again = make_job(tmp_path, COMMON | settings | {"workers": 2, "steps": 500}, trial="again")
        trainer.train(again)
        pd.testing.assert_frame_equal(episodes_of(again), episodes, check_exact=True)
        assert policy_of(again) == policy_of(job)


@pytest.mark.parametrize("engine", ["fast", "stock"])
def test_per_worker_grows_the_batch_and_keeps_the_updates_a_round(trainer, tmp_path, engine):
    grown = {**toy(), "engine": engine, "workers": 2, "batch_scaling": "per_worker", "num_envs": 2}
    ppo = {
        "algorithm": "ppo",
        "params": {"steps_per_round": 100, "minibatch_size": 50, "num_epochs": 2},
    }
    job = make_job(tmp_path, grown | ppo | {"steps": 600}, trial="ppo")
    summary = trainer.train(job).summary
    assert 600 <= summary.env_steps < 620
    assert summary.gradient_steps == 3 * 4
    assert set(episodes_of(job)["env_index"]) == {0, 1, 2, 3}
    dqn = {"steps_per_round": 20, "updates_per_step": 0.25, "learning_starts": 0}
    job = make_job(tmp_path, grown | {"algorithm": "dqn", "params": dqn, "steps": 200}, trial="dqn")
    summary = trainer.train(job).summary
    assert summary.gradient_steps == summary.env_steps // 8


def test_no_two_envs_of_a_sweep_share_a_seed(trainer, tmp_path):
    seeds = []
    for seed in range(3):
        job = make_job(tmp_path, COMMON | CASES["dqn"], seed=seed, trial=str(seed))
        trainer.train(job)
        scored = evaluations_of(job).drop_duplicates("seed")
        assert len(scored) == 5 + 7
        seeds += [*episodes_of(job)["seed"], *scored["seed"]]
    assert len(set(seeds)) == len(seeds)
