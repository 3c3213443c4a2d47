"""How many CPUs and how much memory to ask a batch system for."""

import math

from rlsweep.errors import InputError
from rlsweep.planning.cpus import wanted_cpus
from rlsweep.planning.memory import size_text
from rlsweep.planning.trials import PlannedVariant
from rlsweep.sweep.fit import RUN_BYTES, memory_of
from rlsweep.sweep.plan import Plan

# Nearly any node has as many, and a small job leaves the queue sooner.
_USUAL_CPUS = 16
# A job that passes its memory is killed, and ours is an estimate.
_HEADROOM = 1.5


def node_size(
    plan: Plan, nodes: int, cpus: int | None, memory: int | None, max_concurrent: int | None
) -> tuple[int, int]:
    """Each node's CPUs and bytes. Those that are given are checked, before the wait in a queue."""

    def cpus_of(planned: PlannedVariant) -> float:
        settings = planned.settings
        on_cluster = 1 + settings.workers * settings.resources.cpus_per_worker
        return wanted_cpus(settings) if nodes == 1 else on_cluster

    widest = max(plan.variants, key=cpus_of)
    at_once = min(_trials(plan), max_concurrent or math.inf)
    if cpus is None:
        useful = min(_USUAL_CPUS, at_once * cpus_of(widest) / nodes)
        cpus = math.ceil(max(useful, cpus_of(widest) / nodes))
    elif nodes > 1 and nodes * cpus < cpus_of(widest):
        cause = f"a trial of {widest.name} needs {cpus_of(widest):g} CPUs, and the job would have"
        remedy = "Raise it or --nodes, or lower workers."
        raise InputError("--cpus-per-node", f"{cause} {nodes * cpus}.", remedy)

    needs = [(memory_of(plan, planned), planned) for planned in plan.variants]
    if memory is None:
        together = (need.total * min(at_once, max(1, cpus // cpus_of(v))) for need, v in needs)
        return cpus, math.ceil((RUN_BYTES + max(together)) * _HEADROOM / 2**30) * 2**30
    for need, planned in needs:
        if (least := RUN_BYTES + (need.total if nodes == 1 else need.learner)) > memory:
            cause = f"a trial of {planned.name} and Ray need about {size_text(least)} on one node."
            raise InputError("--memory-per-node", cause, "Raise it, or leave it out.")
    return cpus, memory


def _trials(plan: Plan) -> float:
    """A search and ``seeds: auto`` decide as they go."""
    if plan.experiment.search or plan.experiment.auto_seeds:
        return math.inf
    return sum(len(planned.settings.seeds) for planned in plan.variants)
