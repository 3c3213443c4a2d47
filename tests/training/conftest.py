import os
import tempfile
from pathlib import Path

import pytest
from jobs import Trainer

from rlsweep.sweep.local_ray import driver_environment


@pytest.fixture(scope="package")
def trainer():
    """Trains in this process, on one Ray instance that is as private as a local run's."""
    with tempfile.TemporaryDirectory(prefix="rl") as scratch, pytest.MonkeyPatch.context() as patch:
        for name, value in driver_environment(Path(scratch), local=True).items():
            if os.environ.get(name) != value:
                patch.setenv(name, value)
        patch.setenv("PYTEST_TRAINS_HERE", "1")
        import ray

        ray.init(address="local", num_cpus=2, include_dashboard=False, log_to_driver=False)
        shared = Trainer()
        yield shared
        shared.close()
        ray.shutdown()
