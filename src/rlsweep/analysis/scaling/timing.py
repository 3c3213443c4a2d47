"""Where a variant's time goes, how that compares with the baseline, and which count to use."""

from dataclasses import dataclass
from typing import Literal

from rlsweep.analysis.ranking import rank
from rlsweep.analysis.scaling.families import Family, largest_share
from rlsweep.analysis.variants import VariantResults

PHASES = ("sample", "learn", "sync")
SLOWED = 1.5
CLOSE = 0.9


def throughput(result: VariantResults) -> float:
    return result.mean("steps_per_s") or 0.0


def seconds_per_step(result: VariantResults) -> dict[str, float] | None:
    """Training time per env step, by phase. ``other`` is what the phases leave over."""
    steps, total = result.mean("env_steps"), result.mean("train_time_s")
    times = {phase: result.mean(f"{phase}_time_s") for phase in PHASES}
    if not steps or not total or None in times.values():
        return None
    split = {phase: (time or 0.0) / steps for phase, time in times.items()}
    return split | {"other": max(0.0, total / steps - sum(split.values()) + _hidden(result, split))}


def overlaps(result: VariantResults) -> bool:
    """Whether its workers sample while its learner works."""
    return bool(result.settings.get("overlap")) and result.variant.workers > 0


def _hidden(result: VariantResults, split: dict[str, float]) -> float:
    return min(split["sample"], split["learn"]) if overlaps(result) else 0.0


def shares(result: VariantResults) -> dict[str, float] | None:
    """With overlap, sampling's share is only the time for which the learner waits on it."""
    if (split := seconds_per_step(result)) is None:
        return None
    split["sample"] -= _hidden(result, split)
    return {phase: time / sum(split.values()) for phase, time in split.items()}


def ceiling(result: VariantResults) -> float | None:
    """Amdahl's limit at this batch: the speed-up if sampling took no time at all."""
    split = shares(result)
    return 1 / (1 - split["sample"]) if split and split["sample"] < 1 else None


def slowdown(result: VariantResults, family: Family) -> float | None:
    """How much longer a step of one env takes, sending included, than with a core per worker."""
    fitting = [member for member in family.timed if not member.flagged("oversubscribed")]
    own, usual = _turn_s(result), _turn_s(fitting[-1] if fitting else family.baseline)
    return own / usual if own and usual else None


def contended(result: VariantResults, family: Family) -> bool:
    """Whether having more workers than cores held this variant back. An env that waits is not."""
    return result.flagged("oversubscribed") and (slowdown(result, family) or SLOWED) >= SLOWED


def _turn_s(result: VariantResults) -> float | None:
    split, envs = seconds_per_step(result), result.variant.num_envs
    if split is None:
        return None
    return (split["sample"] + split["sync"]) * envs / largest_share(envs, result.variant.workers)


@dataclass(frozen=True)
class Factors:
    """How many times sooner than the baseline a variant reached the target, and why."""

    throughput: float
    sample_efficiency: float
    bound: Literal["lower", "upper"] | None
    """Set when missed targets make ``sample_efficiency`` and ``speedup`` only bounds."""

    @property
    def speedup(self) -> float:
        return self.throughput * self.sample_efficiency


def factors(result: VariantResults, baseline: VariantResults) -> Factors | None:
    """None without a target, and where both variants have seeds that missed it."""
    steps, time = result.mean("steps_to_target"), result.mean("time_to_target_s")
    base_steps, base_time = baseline.mean("steps_to_target"), baseline.mean("time_to_target_s")
    if not (steps and time and base_steps and base_time):
        return None
    rate = (steps / time) / (base_steps / base_time)
    if result.original == baseline.original:
        return Factors(rate, 1.0, None) if result.reached else None
    if result.censored and baseline.censored:
        return None
    if result.censored or baseline.censored:
        return Factors(rate, base_steps / steps, "upper" if result.censored else "lower")
    return Factors(rate, base_steps / steps, None)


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
