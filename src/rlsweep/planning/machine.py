"""The cores and memory that this process may use, within its control groups and Slurm job.

Ray reads only the top control group, which is a container's but not a Slurm job's or a systemd
unit's, and importing Ray would slow every command.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroup v1 and v2: the limit, the use, and the prefix of the keys in memory.stat.
_MEMORY_FILES = (
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    ("memory.max", "memory.current", ""),
)


def local_cores() -> int:
    """A quota is rounded down, as Ray rounds it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1, *_from_slurm("SLURM_CPUS_ON_NODE")]
    for group in _groups("cpu"):
        for names in ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"]:
            # No quota reads as "max" in v2, and as -1 in v1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((group / n).read_text() for n in names).split())
                if quota > 0:
                    limits.append(math.floor(quota / period))
    return max(1, min(limits))


def total_memory() -> int:
    return min([psutil.virtual_memory().total, *(limit for limit, _ in _memory_limits())])


def free_memory() -> int:
    left = (max(0, limit - used) for limit, used in _memory_limits())
    return min([psutil.virtual_memory().available, *left])


def _memory_limits() -> Iterator[tuple[int, int]]:
    """Each limit, and the bytes used of it. Cached files do not count, as the kernel drops them."""
    yield from ((mebibytes * 2**20, 0) for mebibytes in _from_slurm("SLURM_MEM_PER_NODE"))
    for group in _groups("memory"):
        for limit_file, use_file, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit, used = (int((group / name).read_text()) for name in (limit_file, use_file))
                stat = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                cached = (stat.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive"))
                yield limit, used - sum(map(int, cached))


def _from_slurm(name: str) -> list[int]:
    """Not every site holds a job to what it was given. A memory of 0 is the whole node's."""
    text = os.environ.get(name, "")
    return [int(text)] if text.isdecimal() and int(text) else []


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, since the limit of each one holds."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                path = Path(name.lstrip("/"))
                top = _MOUNT / controller if controllers else _MOUNT
                yield from (top / folder for folder in (path, *path.parents))
