"""A script for test_scale.py: the second actor starts only once the first has run five trials."""

import os
import sys
import time
from pathlib import Path

import ray
from ray import tune

from rlsweep.sweep.driver.workarounds import drop_tunes_runtime_env, scale_tunes_loop, start_ray

FOLDER = Path(sys.argv[1])


def wait_for(name):
    deadline = time.monotonic() + 120
    while not (FOLDER / name).exists() and time.monotonic() < deadline:
        time.sleep(0.05)


class Brief(tune.Trainable):
    def setup(self, config):
        (FOLDER / f"actor {os.getpid()}").touch()
        self.is_first, self.trials = True, 0
        try:
            (FOLDER / "first").touch(exist_ok=False)
        except FileExistsError:
            self.is_first = False
            wait_for("five")

    def train_for(self, seconds):
        self.trials += 1
        if not self.is_first:
            (FOLDER / "second").touch()
        elif self.trials == 5:
            (FOLDER / "five").touch()
            wait_for("second")
        return self.train() | {"done": True}

    def step(self):
        return {}

    def reset_config(self, config):
        return True


if __name__ == "__main__":
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = "3"
    start_ray(cores=2, resources={}, workers=2)
    drop_tunes_runtime_env()
    scale_tunes_loop()
    tune.Tuner(
        Brief,
        param_space={"n": tune.grid_search(list(range(12)))},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(
            storage_path=FOLDER,
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
    ray.shutdown()
    # No actor was started in its place.
    assert (FOLDER / "second").exists()
    assert len(list(FOLDER.glob("actor *"))) == 2
