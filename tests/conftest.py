import gc
import inspect
import os
import tempfile
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

# Ray reads this when it is imported, which a test may do long before it starts one.
os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
# Ray's workers would yield the two cores to whichever test runs beside theirs.
os.environ.setdefault("RAY_worker_niceness", "0")
os.environ.setdefault("OMP_NUM_THREADS", "1")
_CONFIG = tempfile.TemporaryDirectory(prefix="rlsweep-config-")  # What the tests' user trusts.
os.environ["XDG_CONFIG_HOME"] = _CONFIG.name
# RLlib's connectors inspect the stack, and each frame with no file costs a scan of all modules.
inspect.modulesbyfile.update(dict.fromkeys(["<string>", "<frozen runpy>"], "__main__"))


def pytest_itemcollected(item):
    if item.get_closest_marker("ray") or "trainer" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


def pytest_collection_modifyitems(items):
    """Files that start Ray go first, so that no core waits for one of them at the end."""
    on_ray = {item.path for item in items if item.get_closest_marker("ray")}
    items.sort(key=lambda item: item.path not in on_ray)
    gc.freeze()  # Or each full collection would walk torch and RLlib again.


@pytest.fixture
def trainer(request, monkeypatch):
    """Trains in this process. For a test marked `ray`, workers and the stock engine are real."""
    from jobs import Trainer

    monkeypatch.setenv("PYTEST_TRAINS_HERE", "1")
    if request.node.get_closest_marker("ray"):
        shared = request.getfixturevalue("ray_trainer")
        yield shared
        shared.close_engine()
        return
    with closing(Trainer(in_process=True)) as own:
        yield own


@pytest.fixture(scope="session")
def ray_trainer():
    """On one Ray instance, as private as a local run's. A process can know only one token."""
    from jobs import Trainer

    from rlsweep.sweep.driver.launch import driver_environment

    with tempfile.TemporaryDirectory(prefix="rl") as scratch:
        with mock.patch.dict(os.environ, driver_environment(Path(scratch), local=True)):
            import ray

            from rlsweep.sweep.driver.workarounds import start_ray

            start_ray(cores=2, resources={}, workers=0)
        with closing(Trainer(in_process=False)) as shared:
            yield shared
        ray.shutdown()
