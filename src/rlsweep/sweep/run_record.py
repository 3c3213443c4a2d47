"""What made a run: the versions, the hardware and the git commit."""

import json
import platform
import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

from rlsweep.planning.machine import local_cores, total_memory
from rlsweep.results.records import (
    RunRecord,
)
from rlsweep.sweep.plan import Plan

_PACKAGES = ("rlsweep", "ray", "torch", "gymnasium", "numpy")


def commit_of(folder: Path) -> str | None:
    """The git commit around the experiment file, marked if files have changed since."""
    command = [
        "git",
        "-C",
        str(folder),
        "describe",
        "--always",
        "--dirty",
        "--abbrev=40",
        "--exclude=*",
    ]
    with suppress(OSError, subprocess.SubprocessError):
        return (
            subprocess.run(command, capture_output=True, text=True, timeout=5).stdout.strip()
            or None
        )
    return None


def this_run(plan: Plan, commit: str | None) -> RunRecord:
    return RunRecord(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={
            "python": platform.python_version(),
            **{p: metadata.version(p) for p in _PACKAGES if _installed(p)},
            **{name: v for env in plan.envs.values() for name, v in env.versions.items()},
        },
        hardware={
            "cpu": _cpu_name(),
            "cores": local_cores(),
            "memory_gb": round(total_memory() / 1e9, 1),
            "system": f"{platform.system()} {platform.machine()}",
        },
        commit=commit,
        overrides=json.loads(json.dumps(plan.experiment.overrides.data, default=str)),
    )


def _installed(package: str) -> bool:
    """On a cluster, rlsweep itself is shipped and not installed."""
    return any(True for _ in metadata.distributions(name=package))


def _cpu_name() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor()
