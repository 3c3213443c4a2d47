"""Preparing a process for a trial."""

import sys

from threadpoolctl import threadpool_limits

from rlsweep.envs.seeds import Stream, generator, seed_global_random_state


def prepare_process(seed: int, worker_index: int, env_steps: int) -> None:
    """One thread, since sums round differently across more, and nothing left by the last trial."""
    threadpool_limits(1)
    # A resumed trial must not draw the numbers that it began with again.
    first = int(generator(seed, Stream.PROCESS, worker_index).integers(2**31))
    process_seed = (first + env_steps) % 2**32
    seed_global_random_state(process_seed)
    # A rollout worker has torch only if the env imports it.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
        torch.manual_seed(process_seed)
