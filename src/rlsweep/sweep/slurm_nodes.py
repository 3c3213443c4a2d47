"""A Ray cluster on the nodes of the Slurm job that this process runs in."""

import json
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from rlsweep.errors import RlsweepError

_NODE = [sys.executable, "-P", "-m", "rlsweep.sweep.driver.node"]
_END_S = 15


@contextmanager
def ray_on_nodes(nodes: int, resources: Mapping[str, float]) -> Iterator[str]:
    """Yields the address of the head, which is this node and has ``resources``."""
    # The token reaches the other nodes in srun's environment, and is in no file or argument.
    os.environ.pop("RAY_AUTH_TOKEN_PATH", None)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_enable_metrics_collection="0")
    srun = [
        *("srun", f"--nodes={nodes - 1}", f"--ntasks={nodes - 1}", "--ntasks-per-node=1"),
        f"--exclude={os.environ['SLURMD_NODENAME']}",
        f"--cpus-per-task={os.environ['SLURM_CPUS_PER_TASK']}",
        *("--export=ALL", "--mpi=none", "--kill-on-bad-exit"),
    ]
    with ExitStack() as stack:
        head = stack.enter_context(_started([*_NODE, "", json.dumps(dict(resources))], 1))
        stack.enter_context(_started([*srun, *_NODE, head, "{}"], nodes - 1))
        yield head


@contextmanager
def _started(command: list[str], nodes: int) -> Iterator[str]:
    pipe = subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, errors="replace")
    assert process.stdout
    try:
        # A site's prolog may print lines too.
        addresses = (line.split()[1] for line in process.stdout if line.startswith("up "))
        for _ in range(nodes):
            if (address := next(addresses, None)) is None:
                raise RlsweepError(
                    "Ray did not start on one of the job's nodes; the lines above may say why.\n"
                    "  Each node must mount this Python and the results folder, and reach the "
                    "others' ports. One node needs none of that network."
                )
        yield str(address)
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_END_S)
        process.kill()
