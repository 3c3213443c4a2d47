"""Jobs for training in the test's own process."""

import time
from pathlib import Path

from rlsweep.envs.loading.resolve import resolve
from rlsweep.planning.trials import plan_variant
from rlsweep.results.store import Store
from rlsweep.spec.experiment import read_experiment
from rlsweep.training.job import Job

TOYS = Path(__file__).parent / "data" / "toys.py"


def toy(name="Drift", **config):
    return {"env": f"{TOYS}:{name}", "env_config": config}


def episodes_of(job):
    """Without the one column that differs from run to run."""
    return Store(job.location).rows(job.trial, "episodes").drop(columns="wall_time_s")


def policy_of(job, which="last"):
    store = Store(job.location)
    return store.trial_file(job.trial, store.manifest(job.trial).policies[which])


def make_job(folder, settings, *, seed=0, trial="trial", stop_at=None, **fields):
    [variant] = read_experiment({"env": "CartPole-v1", "steps": 1000, **settings}).variants()
    resolved = resolve(variant.request)
    planned = plan_variant(variant, resolved.facts, "fast")
    stop_at = stop_at or variant.settings.steps
    parts = (variant.settings, planned.batch, planned.engine, resolved, stop_at)
    return Job(str(folder), trial, variant.name, seed, *parts, planned.target_return, **fields)


class Trainer:
    """Trains jobs one after another, reusing worker processes as Tune's actor does."""

    def __init__(self):
        self.algorithm = None

    def build(self, job):
        from rlsweep.training.build import build_algorithm

        earlier, self.algorithm = self.algorithm, None
        self.algorithm = build_algorithm(job, earlier)
        return self.algorithm

    def open(self, job):
        from rlsweep.training.trial import TrialRun

        return TrialRun(job, self.build(job), time.perf_counter())

    def train(self, job):
        run = self.open(job)
        while not run.advance(60):
            pass
        return Store(job.location).manifest(job.trial)

    def close(self):
        if self.algorithm is not None:
            self.algorithm.stop()
