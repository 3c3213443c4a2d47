"""Findings on what limits throughput, and on timings that cannot be taken at face value."""

from collections.abc import Iterator

from rlsweep.analysis.caveats import names
from rlsweep.analysis.scaling.families import Family, largest_share, wins
from rlsweep.analysis.scaling.learning_rules import described
from rlsweep.analysis.scaling.timing import ceiling, contended, shares, slowdown, throughput
from rlsweep.analysis.variants import VariantResults
from rlsweep.analysis.wording import Finding, counted, duration, percent, quoted, times

LOW_CEILING = 2.0
COSTLY_SENDING = 0.3
IDLE = 0.15


def serial_share(family: Family) -> Iterator[Finding]:
    base = family.baseline
    split, limit = shares(base), ceiling(base)
    if split is None or limit is None or limit >= LOW_CEILING:
        return
    cheaper = "params.num_epochs" if base.variant.algorithm == "ppo" else "params.updates_per_step"
    learner_bound = split["learn"] >= split["sync"]
    yield Finding(
        "serial_share",
        f"More workers can give at most {times(limit)} the steps/s of {described(base)}: the "
        f"learner's gradient steps take {percent(split['learn'])} of each round, and sampling, "
        f"which workers speed up, only {percent(split['sample'])}.",
        f"To go faster, lower {cheaper} or raise params.minibatch_size; both "
        "change what is learned."
        if learner_bound
        else "Set `workers: 0`, which spends no time on sending samples between processes.",
    )


def sending(family: Family) -> Iterator[Finding]:
    """Waiting for a core also counts as sending, so variants that did are left out."""
    members = [member for member in family.timed if not contended(member, family)]
    costs = {member: split["sync"] for member in members if (split := shares(member))}
    worst = max(costs, key=costs.__getitem__, default=None)
    if worst is not None and costs[worst] >= COSTLY_SENDING:
        variant = worst.variant
        each = variant.steps_per_round // variant.num_envs
        each *= largest_share(variant.num_envs, variant.workers)
        yield Finding(
            "sending",
            f"{described(worst)} spends {percent(costs[worst])} of each round sending weights and "
            f"samples, since a worker has only {counted(each, 'step')} to take between messages.",
            "Lower workers, or raise params.steps_per_round, which changes what is learned.",
        )


def uneven_shares(family: Family) -> Iterator[Finding]:
    for member in family.timed:
        envs, workers = member.variant.num_envs, member.variant.workers
        most, split = largest_share(envs, workers), shares(member)
        idle = 1 - envs / (most * workers) if workers else 0
        if split and idle >= IDLE and split["sample"] >= 1 / 3:
            fewer = -(-envs // most)
            yield Finding(
                "uneven_shares",
                f"{envs} envs do not divide among {workers} workers in {quoted(member.name)}: a "
                f"round waits for those with {most}, and workers idle for {percent(idle)} of "
                "the sampling.",
                f"`workers: {fewer}` samples as fast."
                if fewer < workers
                else "Choose workers so that it divides num_envs.",
            )


def oversubscribed(family: Family) -> Iterator[Finding]:
    crowded = [member for member in family.timed if member.flagged("oversubscribed")]
    slowed = [member for member in crowded if contended(member, family)]
    if slowed:
        factor = max(slowdown(member, family) or 0 for member in slowed)
        cost = (
            f", and a worker's step, sending included, took up to {times(factor)} as long"
            if factor
            else ""
        )
        yield Finding(
            "oversubscribed",
            f"{names(slowed)} had fewer cores than workers{cost}. These timings do "
            "not hold for a machine with a core per worker.",
            "Lower workers, leave out --in-process, or run on a larger cluster with --address.",
        )
    if unharmed := [member for member in crowded if member not in slowed]:
        text = f"{names(unharmed)} had fewer cores than workers, yet env steps were no slower, "
        yield Finding("waiting_env", text + "as when an env mostly waits on a simulator.")


def resumed(family: Family) -> Iterator[Finding]:
    if found := [member for member in family.timed if member.flagged("resumed")]:
        text = f"Trials of {names(found)} were resumed, so their timings join separate runs."
        yield Finding("resumed", text, "For clean timings, run into a new --out.")


def startup(family: Family) -> Iterator[Finding]:
    """Fires where a gain in throughput is lost again to starting the workers."""
    base, fastest = family.baseline, max(family.timed, key=throughput)
    start, base_start = _startup_s(fastest, family), _startup_s(base, family)
    saved = (base.mean("train_time_s") or 0) - (fastest.mean("train_time_s") or 0)
    shown = (fastest.name, base.name) in wins(family.timed, "steps_per_s", family.tests)
    if shown and start - base_start > saved > 0:
        yield Finding(
            "startup",
            f"{described(fastest)} trains {duration(saved)} sooner than {quoted(base.name)} but "
            f"takes {duration(start - base_start)} longer to start, which speed-ups leave out.",
            "These workers save time only in longer runs.",
        )


def _startup_s(result: VariantResults, family: Family) -> float:
    """Trials of one worker count reuse processes, so the start falls on whichever ran first."""
    alike = [m for m in family.timed if m.variant.workers == result.variant.workers]
    times = [time for member in alike for time in member.by_seed("startup_time_s").values()]
    return sum(times) / len(times) if times else 0.0
