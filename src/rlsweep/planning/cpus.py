"""What a trial reserves, and how many trials share the machine."""

import math
import os
from collections.abc import Sequence

import psutil

from rlsweep.planning.trials import PlannedVariant
from rlsweep.spec.settings import Settings

Bundles = tuple[dict[str, float], ...]


def local_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def wanted_cpus(settings: Settings) -> float:
    return max(1.0, settings.workers * settings.resources.cpus_per_worker)


def is_oversubscribed(settings: Settings, cores: int) -> bool:
    return max(settings.workers, wanted_cpus(settings)) > cores


def bundles(settings: Settings, cores: int | None) -> Bundles:
    """Ray resources for the learner, then for each worker. ``cores`` is None on a cluster.

    On one machine the learner and the workers take turns, so they share the workers' cores. On a
    cluster they may sit on different nodes, so the learner has a core of its own.
    """
    resources, workers = settings.resources, settings.workers
    if cores is None:
        learner, worker = 1.0, resources.cpus_per_worker
    else:
        total = min(cores, wanted_cpus(settings))
        worker = _grantable(total / (workers + 1))
        learner = _grantable(total - workers * worker)
    extras = {"GPU": resources.gpus, "memory": resources.memory, **resources.custom}
    first = {"CPU": learner, **{name: amount for name, amount in extras.items() if amount}}
    return (first, *({"CPU": worker} for _ in range(workers)))


def fair_concurrency(variants: Sequence[PlannedVariant], cores: int) -> int | None:
    """A cap on trials at once, if the sweep compares worker counts.

    Every variant then runs beside the same number of others, each on physical cores of its own
    with one to spare for Ray.
    """
    if len({variant.settings.workers for variant in variants}) < 2:
        return None
    physical = min(cores, psutil.cpu_count(logical=False) or cores)
    return max(1, int(physical // (max(wanted_cpus(v.settings) for v in variants) + 1)))


def _grantable(cpus: float) -> float:
    """Ray grants ten-thousandths below 1, and whole numbers above."""
    return float(math.floor(cpus)) if cpus >= 1 else max(1, math.floor(cpus * 1e4 + 1e-6)) / 1e4
