"""One node of a Slurm job's Ray cluster. It prints the head's address once it is up, and lasts
until its standard input closes."""

import json
import os
import signal
import sys

from rlsweep.planning.machine import local_cores, total_memory
from rlsweep.sweep.driver.launch import scratch_folder
from rlsweep.sweep.processes import Descendants, adopt_orphans

# Of a node's memory, what trials may reserve, and what holds the rollouts on their way.
_TRIALS_SHARE, _OBJECTS_SHARE = 0.8, 0.1


def main(head: str, resources: dict[str, float]) -> None:
    """``head`` is empty for the head itself."""
    from rlsweep.sweep.driver.workarounds import start_node

    adopt_orphans()
    with scratch_folder() as scratch:
        try:
            address = start_node(
                head or None,
                temp_dir=scratch,
                num_cpus=local_cores(),
                memory=int(total_memory() * _TRIALS_SHARE),
                object_store_memory=int(total_memory() * _OBJECTS_SHARE),
                resources=resources,
            )
            print(f"up {address}", flush=True)
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            sys.stdin.read()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            Descendants(os.getpid()).kill()


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
