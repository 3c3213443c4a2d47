"""What a trial reserves, and how many trials share the machine."""

import math
from collections.abc import Sequence

import psutil

from rlsweep.planning.memory import TrialMemory
from rlsweep.planning.trials import PlannedVariant
from rlsweep.spec.settings import Settings

Bundles = tuple[dict[str, float], ...]
_UNRESERVED_BYTES = 1_000_000_000


def wanted_cpus(settings: Settings) -> float:
    return max(1.0, settings.workers * settings.resources.cpus_per_worker)


def is_oversubscribed(settings: Settings, cores: int) -> bool:
    return max(settings.workers, wanted_cpus(settings)) > cores


def gpus_used(gpus: float) -> float:
    """A trial has one learner, which computes on one device."""
    return min(gpus, 1.0)


def bundles(settings: Settings, cores: int | None, memory: TrialMemory | None = None) -> Bundles:
    """Ray resources for the learner, then for each worker. ``cores`` is None on a cluster.

    On one machine the learner and the workers take turns, so they share the workers' cores. On a
    cluster they may sit on different nodes, so the learner has a core of its own. Memory is
    reserved only there; on one machine, admission counts it.
    """
    resources, workers = settings.resources, settings.workers
    learner_bytes = worker_bytes = 0
    if cores is None:
        learner, worker = 1.0, resources.cpus_per_worker
        memory = memory or TrialMemory()
        learner_bytes = max(resources.memory or 0, _reserved(memory.learner))
        worker_bytes = _reserved(memory.worker)
    else:
        total = min(cores, wanted_cpus(settings))
        worker = _grantable(total / (workers + 1))
        learner = _grantable(total - workers * worker)
    extras = {"GPU": gpus_used(resources.gpus), "memory": learner_bytes, **resources.custom}
    first = {"CPU": learner, **{name: amount for name, amount in extras.items() if amount}}
    other = {"CPU": worker, **({"memory": worker_bytes} if worker_bytes else {})}
    return (first, *(dict(other) for _ in range(workers)))


def fair_concurrency(variants: Sequence[PlannedVariant], cores: int) -> int | None:
    """A cap on trials at once, if the sweep compares worker counts.

    Every variant then runs beside the same number of others, each on physical cores of its own
    with one to spare for Ray.
    """
    if len({variant.settings.workers for variant in variants}) < 2:
        return None
    physical = min(cores, psutil.cpu_count(logical=False) or cores)
    return max(1, int(physical // (max(wanted_cpus(v.settings) for v in variants) + 1)))


def _reserved(size: int) -> int:
    """A small process reserves nothing, since a node has that much for each of its CPUs.

    Small trials then ask for the same, so they reuse each other's processes, and an autoscaler
    that knows only its nodes' CPUs can place them.
    """
    return size if size > _UNRESERVED_BYTES else 0


def _grantable(cpus: float) -> float:
    """Ray grants ten-thousandths below 1, and whole numbers above."""
    return float(math.floor(cpus)) if cpus >= 1 else max(1, math.floor(cpus * 1e4 + 1e-6)) / 1e4
