"""Joining a cluster from the Ray driver."""

from typing import Any

import ray

from rlsweep.sweep.job_queue import JobQueue
from rlsweep.sweep.messages import Channel, Launch


def join(channel: Channel, launch: Launch, jobs: JobQueue) -> list[Any]:
    """Connect, and return the Tune callbacks that watch the cluster."""
    ray.init(address=launch.address, runtime_env=dict(launch.runtime_env))
    return []
