"""Jobs for training in the test's own process."""

import time
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rlsweep.envs.loading.random_play import random_play
from rlsweep.envs.loading.resolve import resolve
from rlsweep.evaluation.demonstrations.played import PlayedDemonstrations
from rlsweep.planning.derived import Deriver
from rlsweep.planning.trials import plan_variant
from rlsweep.results.store import Store
from rlsweep.spec.defaults import DEFAULTS
from rlsweep.spec.reading import read_experiment
from rlsweep.sweep.user_parts import load_parts, parts_of
from rlsweep.training.build import EngineBuilder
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


def assert_same_trial(first, second):
    pd.testing.assert_frame_equal(episodes_of(first), episodes_of(second), check_exact=True)
    for kind in ("evaluations", "iterations"):
        frames = [Store(job.location).rows(job.trial, kind) for job in (first, second)]
        untimed = [frame[[name for name in frame if not name.endswith("_s")]] for frame in frames]
        pd.testing.assert_frame_equal(*untimed, check_exact=True)
    ratings = [Store(job.location).manifest(job.trial).summary.ratings for job in (first, second)]
    assert ratings[0] == ratings[1]
    assert policy_of(first) == policy_of(second)
    assert policy_of(first, "best") == policy_of(second, "best")


def make_job(folder, settings, *, seed=0, trial="trial", stop_at=None, derive=False, **fields):
    """Without ``derive`` it has the plain defaults, so its ``steps`` change no other setting."""
    experiment = read_experiment({"env": "CartPole-v1", "steps": 1000, **settings})
    [variant] = experiment.variants()
    resolved = resolve(variant.request)
    if derive:
        deriver = Deriver(lambda _, env, steps: random_play(env, steps, None))
        derived, _ = deriver.derived(variant, resolved, None)
        variant = experiment.with_derived(variant, DEFAULTS, derived)
    masked = resolved.observations.mask_size > 0
    planned = plan_variant(variant, resolved.facts, "fast", masked=masked, roles=resolved.roles)
    planned = replace(planned, **parts_of(planned, load_parts(experiment, [variant])))
    if not derive and isinstance(given := planned.demonstrations, PlayedDemonstrations):
        planned = replace(planned, demonstrations=replace(given, steps=300))  # Quicker to clone.
    fields = {"network": planned.network, "demonstrations": planned.demonstrations, **fields}
    stop_at = stop_at or variant.settings.steps
    parts = (planned.settings, planned.batch, planned.engine, resolved, stop_at)
    return Job(str(folder), trial, variant.name, seed, *parts, planned.target_return, **fields)


def alike_jobs(folder, count):
    job = make_job(folder, {"algorithm": "ppo"})
    return [replace(job, trial=str(n)) for n in range(count)]


class Trainer:
    """Trains jobs one after another, reusing worker processes as Tune's actor does."""

    def __init__(self, *, in_process):
        self.engine, self._builder = None, EngineBuilder(in_process=in_process)

    def build(self, job):
        self.close_engine()
        self.engine = self._builder.build(job)
        return self.engine

    def open(self, job):
        from rlsweep.training.trial import TrialRun

        return TrialRun(job, self.build(job), time.perf_counter())

    def train(self, job):
        run = self.open(job)
        while not run.advance(60):
            pass
        return Store(job.location).manifest(job.trial)

    def close(self):
        self.close_engine()
        self._builder.close()

    def close_engine(self):
        engine, self.engine = self.engine, None
        if engine is not None:
            engine.close()
