"""A family's findings: what happened to learning, what to use, then what limits the speed."""

from collections.abc import Iterator, Sequence

from rlsweep.analysis.scaling import learning_rules, speed_rules
from rlsweep.analysis.scaling.families import Family, batch_shape, families, kin, wins
from rlsweep.analysis.scaling.forecast import forecasts
from rlsweep.analysis.scaling.overlap_rules import overlap_findings
from rlsweep.analysis.scaling.recommendation import CLOSE, deciding_metric, recommended
from rlsweep.analysis.scaling.timing import throughput
from rlsweep.analysis.variants import VariantResults
from rlsweep.analysis.wording import Finding, counted, duration, number, quoted, times

HEADLINES = ("grown_batch", "grown_batch_unproven", "recommendation", "overlap_lag")
WORTH_A_RUN = 1.25


def findings(family: Family, counts: Sequence[int] = ()) -> list[Finding]:
    return [
        *learning_rules.grown_batch(family),
        *learning_rules.reshaped_batch(family),
        *learning_rules.identical(family),
        _recommendation(family),
        *_forecast(family, counts),
        *learning_rules.time_to_target(family),
        *learning_rules.missed_target(family),
        *learning_rules.critical(family.relatives),
        *speed_rules.serial_share(family),
        *speed_rules.sending(family),
        *speed_rules.uneven_shares(family),
        *speed_rules.startup(family),
        *speed_rules.oversubscribed(family),
        *speed_rules.resumed(family),
    ]


def headlines(results: list[VariantResults], most: int = 4) -> list[Finding]:
    """The findings that a reader of the whole sweep should not miss, causes first."""
    every = [
        *(f for family in families(results) for f in findings(family)),
        *overlap_findings(results),
    ]
    found = [finding for finding in every if finding.rule in HEADLINES]
    return sorted(found, key=lambda finding: HEADLINES.index(finding.rule))[:most]


def batch_findings(results: list[VariantResults]) -> list[Finding]:
    """Those that need only one worker count: on the critical batch, and on overlap."""
    covered = {result for family in families(results) for result in family.relatives}
    return [
        Finding(found.rule, f"For {quoted(same[0].name)}: {found.text}", found.advice)
        for same in kin(results)
        if same[0] not in covered
        for found in learning_rules.critical(same)
    ] + overlap_findings(results)


def _recommendation(family: Family) -> Finding:
    choice, base, metric = recommended(family), family.baseline, deciding_metric(family)
    speed = f"{number(throughput(choice))} steps/s"
    if choice is not base:
        speed += f", {times(throughput(choice) / throughput(base))} that of {quoted(base.name)}"
    if metric == "time_to_target_s":
        time = ("over " if choice.censored else "") + duration(choice.mean(metric) or 0)
        reason = f"it takes {time} to reach the target, and no other is significantly sooner"
    elif metric == "auc":
        reason = f"it runs at {speed}, and none that learns as well is over 10% faster"
    else:
        reason = f"it runs at {speed}, and no other is over 10% faster"
        faster = wins(family.timed, metric, family.tests)
        rivals = [
            m for m in family.timed if m is not choice and (choice.name, m.name) not in faster
        ]
        if not rivals:
            reason = f"it is the fastest, at {speed}"
        elif throughput(choice) == max(map(throughput, family.timed)):
            nearest = quoted(max(rivals, key=throughput).name)
            reason = f"it runs at {speed}, with no significant difference from {nearest}"
    if any(member.flagged("oversubscribed") for member in family.timed):
        reason += " (on this machine, where some variants had fewer cores than workers)"
    if any(member.flagged("resumed") for member in family.timed):
        reason += " (some timings are of resumed trials)"
    if len(choice.finished) == 1:
        reason += ", going by one seed"
    text = f"Of the worker counts that were run, use `workers: {choice.variant.workers}`, as in "
    return Finding("recommendation", f"{text}{quoted(choice.name)}: {reason}.")


def _forecast(family: Family, counts: Sequence[int]) -> Iterator[Finding]:
    choice = recommended(family)
    found = [f for f in forecasts(family, counts) if batch_shape(f.like) == batch_shape(choice)]
    best = max((forecast.steps_per_s for forecast in found), default=0)
    if best >= WORTH_A_RUN * throughput(choice):
        pick = next(forecast for forecast in found if forecast.steps_per_s >= CLOSE * best)
        yield Finding(
            "forecast",
            f"Forecast, not measured: {counted(pick.workers, 'worker')} would run at about "
            f"{float(f'{pick.steps_per_s:.2g}'):,.0f} steps/s, "
            f"{times(pick.steps_per_s / throughput(choice))} that of "
            f"{quoted(choice.name)}, if each "
            "has a core. On fewer cores expect less.",
            f"To check it, add {pick.workers} to the swept workers and run again.",
        )
