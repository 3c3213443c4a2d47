"""A script for test_scale.py: eight trials, one at a time, of which one fails and one is long."""

import gc
import os
import sys

import ray
from ray import tune

from rlsweep.sweep.driver.workarounds import drop_tunes_runtime_env, scale_tunes_loop, start_ray
from rlsweep.training.attempt import step_seconds

STEPS = 60


class Brief(tune.Trainable):
    def train_for(self, seconds):
        if self.config["n"] == 3:
            raise ValueError
        result = self.train()
        is_done = self.config["n"] != 7 or self.iteration == STEPS
        return result | {"done": is_done, "seconds": seconds}

    def step(self):
        return {}

    def reset_config(self, config):
        return True


class Witness(tune.Callback):
    def __init__(self):
        self.most_kept, self.seconds, self.references = 0, [], None

    def on_step_end(self, iteration, trials, **info):
        self.most_kept = max(self.most_kept, len(trials))

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.seconds.append(result["seconds"])
        if result["training_iteration"] == STEPS:
            gc.collect()
            self.references = sum(type(each) is ray.ObjectRef for each in gc.get_objects())


if __name__ == "__main__":
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = "1"
    start_ray(cores=1, resources={}, workers=1)
    drop_tunes_runtime_env()
    scale_tunes_loop()
    witness = Witness()
    tune.Tuner(
        Brief,
        param_space={"n": tune.grid_search(list(range(8)))},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=sys.argv[1],
            callbacks=[witness],
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    ray.shutdown()
    # One runs, and one waits for its CPU.
    assert 1 <= witness.most_kept <= 2, witness.most_kept
    assert witness.seconds == (6 + STEPS) * [step_seconds(1)], witness.seconds
    assert 0 < witness.references < STEPS / 2, witness.references
