"""How many CPUs and how much memory to ask a batch system for."""

import math
from itertools import count

from rlsweep.errors import InputError
from rlsweep.planning.cpus import Bundles, bundles, wanted_cpus
from rlsweep.planning.memory import size_text
from rlsweep.planning.trials import PlannedVariant
from rlsweep.sweep.driver.admission import Capacity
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

    on_cluster = {planned.name: _cpus_only(planned) for planned in plan.variants}

    def cpus_of(planned: PlannedVariant) -> float:
        parts = (bundle["CPU"] for bundle in on_cluster[planned.name])
        return wanted_cpus(planned.settings) if nodes == 1 else sum(parts)

    def left_out(size: int) -> list[str]:
        """The variants whose trials could never start. One node is oversubscribed instead."""
        room = Capacity([{"CPU": size}] * nodes)
        return [name for name, each in on_cluster.items() if nodes > 1 and not room.fits(each)]

    widest = max(map(cpus_of, plan.variants))
    at_once = min(_trials(plan), max_concurrent or math.inf)
    if cpus is None:
        useful = math.ceil(max(min(_USUAL_CPUS, at_once * widest / nodes), widest / nodes))
        cpus = next(size for size in count(useful) if not left_out(size))
    elif names := left_out(cpus):
        cause, _ = Capacity([{"CPU": cpus}] * nodes).shortfall(on_cluster[names[0]])
        remedy = "Raise it or --nodes, or lower workers."
        raise InputError("--cpus-per-node", f"a trial of {names[0]} {cause}.", remedy)

    needs = [(memory_of(plan, planned), planned) for planned in plan.variants]
    if memory is None:
        together = (need.total * min(at_once, max(1, cpus // cpus_of(v))) for need, v in needs)
        return cpus, math.ceil((RUN_BYTES + max(together)) * _HEADROOM / 2**30) * 2**30
    for need, planned in needs:
        if (least := RUN_BYTES + (need.total if nodes == 1 else need.learner)) > memory:
            cause = f"a trial of {planned.name} and Ray need about {size_text(least)} on one node."
            raise InputError("--memory-per-node", cause, "Raise it, or leave it out.")
    return cpus, memory


def _cpus_only(planned: PlannedVariant) -> Bundles:
    return tuple({"CPU": bundle["CPU"]} for bundle in bundles(planned.settings, None))


def _trials(plan: Plan) -> float:
    """A search and ``seeds: auto`` decide as they go."""
    if plan.experiment.search or plan.experiment.auto_seeds:
        return math.inf
    return sum(len(planned.settings.seeds) for planned in plan.variants)
