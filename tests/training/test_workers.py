"""What the worker count may and may not change, with real remote workers."""

import subprocess
import sys

import psutil
import pytest
from jobs import assert_same_trial, episodes_of, make_job, toy
from trial_cases import ALL_CASES, CASES

from rlsweep.results.store import Store


@pytest.fixture(scope="module")
def alone(ray_trainer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    jobs = {name: make_job(folder, case, trial=name) for name, case in ALL_CASES.items()}
    for job in jobs.values():
        ray_trainer.train(job)
    return jobs


@pytest.mark.ray
@pytest.mark.parametrize("workers", [1, 4])
def test_any_worker_count_gives_the_same_bits(trainer, alone, tmp_path, workers):
    """The later cases run in the first one's worker processes, so this also finds leaks."""
    pools = set()
    for name, case in ALL_CASES.items():
        job = make_job(tmp_path, case | {"workers": workers}, trial=name)
        trainer.train(job)
        assert len(episodes_of(job)) > 50
        assert_same_trial(job, alone[name])
        pools.add(trainer.engine.pool)
    [pool] = pools
    assert pool.size == workers
    children = psutil.Process().children(recursive=True)
    processes = [child for child in children if child.name().startswith("ray::Rollout")]
    assert processes
    for process in processes:
        assert not any("torch" in part.path for part in process.memory_maps())


def test_a_worker_imports_nothing_large():
    heavy = "{'torch', 'ray', 'pandas', 'scipy', 'pydantic'} & set(sys.modules)"
    script = f"import sys, rlsweep.training.worker; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.ray
@pytest.mark.parametrize("engine", ["fast", "stock"])
def test_per_worker_grows_the_batch_and_keeps_the_updates_a_round(trainer, tmp_path, engine):
    grown = {**toy(), "engine": engine, "workers": 2, "batch_scaling": "per_worker", "num_envs": 2}
    ppo = {"steps_per_round": 100, "minibatch_size": 50, "num_epochs": 2}
    job = make_job(tmp_path, grown | {"algorithm": "ppo", "params": ppo, "steps": 600}, trial="ppo")
    summary = trainer.train(job).summary
    assert 600 <= summary.env_steps < 620
    assert summary.gradient_steps == 3 * 4
    assert set(episodes_of(job)["env_index"]) == {0, 1, 2, 3}
    dqn = {"steps_per_round": 20, "updates_per_step": 0.25, "learning_starts": 0}
    dqn |= {"minibatch_size": 8}
    job = make_job(tmp_path, grown | {"algorithm": "dqn", "params": dqn, "steps": 200}, trial="dqn")
    summary = trainer.train(job).summary
    assert summary.gradient_steps == summary.env_steps // 8
    assert episodes_of(job)["env_index"].nunique() == 4


def test_no_two_envs_of_a_sweep_share_a_seed(trainer, tmp_path):
    seeds = []
    for seed in range(3):
        job = make_job(tmp_path, CASES["dqn"], seed=seed, trial=str(seed))
        trainer.train(job)
        scored = Store(job.location).rows(job.trial, "evaluations").drop_duplicates("seed")
        assert len(scored) == 3 + 5
        seeds += [*episodes_of(job)["seed"], *scored["seed"]]
    assert len(set(seeds)) == len(seeds)
