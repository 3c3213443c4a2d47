"""Preparing a Ray worker process for a trial."""

import os
from functools import cache

from threadpoolctl import threadpool_limits

from rlsweep.envs.seeds import Stream, generator, seed_global_random_state
from rlsweep.importing import uncollected

REAL_HOME = "RLSWEEP_REAL_HOME"


def restore_home() -> None:
    """A local Ray starts under a private HOME (sweep/local_ray.py). Envs get the user's own."""
    if REAL_HOME in os.environ:
        if home := os.environ.pop(REAL_HOME):
            os.environ["HOME"] = home
        else:
            del os.environ["HOME"]


@cache
def load_rllib() -> None:
    with uncollected():
        import rlsweep.training.build  # noqa: F401


def prepare_process(seed: int, worker_index: int, env_steps: int) -> None:
    """One thread, since sums round differently across more, and nothing left by the last trial."""
    import torch

    load_rllib()
    restore_home()
    threadpool_limits(1)
    torch.set_num_threads(1)
    # A resumed trial must not draw the numbers that it began with again.
    process_seed = (
        int(generator(seed, Stream.PROCESS, worker_index).integers(2**31)) + env_steps
    ) % 2**32
    seed_global_random_state(process_seed)
    torch.manual_seed(process_seed)
