"""The worker count to use, among those that were run."""

from rlsweep.analysis.ranking import rank
from rlsweep.analysis.scaling.families import Family
from rlsweep.analysis.scaling.timing import throughput
from rlsweep.analysis.variants import VariantResults

CLOSE = 0.9


def enough(members: list[VariantResults]) -> VariantResults:
    """The member with the fewest workers whose throughput is within 10% of the best."""
    best = max(map(throughput, members))
    return next(member for member in members if throughput(member) >= CLOSE * best)


def deciding_metric(family: Family) -> str:
    """Throughput decides between equal batches. Between others, learning has to."""
    if len(family.series) == 1:
        return "steps_per_s"
    return "time_to_target_s" if any(member.reached for member in family.timed) else "auc"


def recommended(family: Family) -> VariantResults:
    picks = sorted(map(enough, family.series), key=lambda result: result.variant.workers)
    metric = deciding_metric(family)
    if metric == "steps_per_s":
        return picks[0]
    entries = rank(picks, metric, tests=family.tests).entries
    kept = {entry.result for entry in entries if entry.verdict != "worse"}
    picks = [pick for pick in picks if pick in kept]
    if metric == "auc":
        return enough(picks)
    # More workers have to earn their place, but not against a variant that misses the target more.
    leader = entries[0].result
    if entries[0].verdict is None:
        return leader
    return next(pick for pick in picks if _hit_rate(pick) >= _hit_rate(leader))


def _hit_rate(result: VariantResults) -> float:
    return (result.reached or 0) / len(result.finished)
