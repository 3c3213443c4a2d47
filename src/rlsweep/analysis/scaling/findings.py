"""Scaling's findings: what happened to learning, what to use, then what limits the speed."""

import json
from collections.abc import Iterator, Sequence

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.scaling import learning_rules
from rlsweep.analysis.scaling.families import (
    IGNORED,
    Family,
    batch_shape,
    families,
    kin,
    largest_share,
    wins,
)
from rlsweep.analysis.scaling.forecast import forecasts
from rlsweep.analysis.scaling.timing import (
    CLOSE,
    ceiling,
    contended,
    deciding_metric,
    overlaps,
    recommended,
    shares,
    slowdown,
    throughput,
)
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.analysis.wording import counted, metric_name

WORTH_A_RUN = 1.25
LOW_CEILING = 2.0
COSTLY_SENDING = 0.3
IDLE = 0.15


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
        *_serial_share(family),
        *_sending(family),
        *_uneven_shares(family),
        *_startup(family),
        *_oversubscribed(family),
        *_resumed(family),
    ]


def batch_findings(results: list[VariantResults]) -> list[Finding]:
    """Those that need only one worker count: on the critical batch, and on overlap."""
    covered = {result for family in families(results) for result in family.relatives}
    return [
        found.extended("For {variants[0]}: ")
        for same in kin(results)
        if same[0] not in covered
        for found in learning_rules.critical(same)
    ] + overlap_findings(results)


def _recommendation(family: Family) -> Finding:
    choice, base, metric = recommended(family), family.baseline, deciding_metric(family)
    speed = "{speed:number} steps/s" + ", {speedup:times} that of {base}" * (choice is not base)
    nearest = None
    if metric == "time_to_target_s":
        seeds = f"{choice.reached} of {counted(len(choice.finished), 'seed')}"
        reason = "it takes {time} to reach the target (" + seeds + " did), and no other is "
        reason += "significantly sooner"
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
            nearest = max(rivals, key=throughput)
            reason = f"it runs at {speed}, with no significant difference from " + "{nearest}"
    if any(member.flagged("oversubscribed") for member in family.timed):
        reason += " (on this machine, where some variants had fewer cores than workers)"
    if any(member.flagged("resumed") for member in family.timed):
        reason += " (some timings are of resumed trials)"
    if len(choice.finished) == 1:
        reason += ", going by one seed"
    return Finding(
        "recommendation",
        "Of the worker counts that were run, use `workers: {choice.variant.workers}`, as in "
        "{choice}: " + reason + ".",
        choice=choice,
        base=base,
        nearest=nearest,
        speed=throughput(choice),
        speedup=throughput(choice) / throughput(base),
        time=learning_rules.time_taken(choice),
    )


def _forecast(family: Family, counts: Sequence[int]) -> Iterator[Finding]:
    choice = recommended(family)
    found = [f for f in forecasts(family, counts) if batch_shape(f.like) == batch_shape(choice)]
    best = max((forecast.steps_per_s for forecast in found), default=0)
    if best >= WORTH_A_RUN * throughput(choice):
        pick = next(forecast for forecast in found if forecast.steps_per_s >= CLOSE * best)
        yield Finding(
            "forecast",
            "Forecast, not measured: {workers:#worker} would run at about {speed:,.0f} steps/s, "
            "{speedup:times} that of {choice}, if each has a core. On fewer cores expect less.",
            f"To check it, add {pick.workers} to the swept workers and run again.",
            choice=choice,
            workers=pick.workers,
            speed=float(f"{pick.steps_per_s:.2g}"),
            speedup=pick.steps_per_s / throughput(choice),
        )


def _serial_share(family: Family) -> Iterator[Finding]:
    base = family.baseline
    split, limit = shares(base), ceiling(base)
    if split is None or limit is None or limit >= LOW_CEILING:
        return
    cheaper = ALGORITHMS[base.variant.algorithm].updates_key
    learner_bound = split["learn"] >= split["sync"]
    yield Finding(
        "serial_share",
        "More workers can give at most {ceiling:times} the steps/s of {base:workers}: the "
        "learner's gradient steps take {shares[learn]:percent} of each round, and sampling, "
        "which workers speed up, only {shares[sample]:percent}.",
        f"To go faster, lower {cheaper} or raise params.minibatch_size; both "
        "change what is learned."
        if learner_bound
        else "Set `workers: 0`, which spends no time on sending samples between processes.",
        base=base,
        ceiling=limit,
        shares=split,
    )


def _sending(family: Family) -> Iterator[Finding]:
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
            "{variant:workers} spends {share:percent} of each round sending weights and "
            "samples, since a worker has only {steps:#step} to take between messages.",
            "Lower workers, or raise params.steps_per_round, which changes what is learned.",
            variant=worst,
            share=costs[worst],
            steps=each,
        )


def _uneven_shares(family: Family) -> Iterator[Finding]:
    for member in family.timed:
        envs, workers = member.variant.num_envs, member.variant.workers
        most, split = largest_share(envs, workers), shares(member)
        idle = 1 - envs / (most * workers) if workers else 0
        if split and idle >= IDLE and split["sample"] >= 1 / 3:
            fewer = -(-envs // most)
            yield Finding(
                "uneven_shares",
                "{envs} envs do not divide among {workers} workers in {variant}: a round waits for "
                "those with {most}, and workers idle for {idle:percent} of the sampling.",
                f"`workers: {fewer}` samples as fast."
                if fewer < workers
                else "Choose workers so that it divides num_envs.",
                variant=member,
                envs=envs,
                workers=workers,
                most=most,
                idle=idle,
            )


def _oversubscribed(family: Family) -> Iterator[Finding]:
    crowded = [member for member in family.timed if member.flagged("oversubscribed")]
    slowed = [member for member in crowded if contended(member, family)]
    if slowed:
        factor = max(slowdown(member, family) or 0 for member in slowed)
        text = "{variants} had fewer cores than workers"
        if factor:
            text += ", and a worker's step, sending included, took up to {slowdown:times} as long"
        text += ". These timings do not hold for a machine with a core per worker."
        advice = "Lower workers, leave out --in-process, or run on a larger cluster with --address."
        yield Finding("oversubscribed", text, advice, variants=slowed, slowdown=factor)
    if unharmed := [member for member in crowded if member not in slowed]:
        text = "{variants} had fewer cores than workers, yet env steps were no slower, as when an "
        yield Finding("waiting_env", text + "env mostly waits on a simulator.", variants=unharmed)


def _resumed(family: Family) -> Iterator[Finding]:
    if found := [member for member in family.timed if member.flagged("resumed")]:
        text = "Trials of {variants} were resumed, so their timings join separate runs."
        yield Finding("resumed", text, "For clean timings, run into a new --out.", variants=found)


def _startup(family: Family) -> Iterator[Finding]:
    """Fires where a gain in throughput is lost again to starting the workers."""
    base, fastest = family.baseline, max(family.timed, key=throughput)
    start, base_start = _startup_s(fastest, family), _startup_s(base, family)
    saved = (base.mean("train_time_s") or 0) - (fastest.mean("train_time_s") or 0)
    shown = (fastest.name, base.name) in wins(family.timed, "steps_per_s", family.tests)
    if shown and start - base_start > saved > 0:
        yield Finding(
            "startup",
            "{fastest:workers} trains {saved_s:duration} sooner than {base} but takes "
            "{lost_s:duration} longer to start, which speed-ups leave out.",
            "These workers save time only in longer runs.",
            fastest=fastest,
            base=base,
            saved_s=saved,
            lost_s=start - base_start,
        )


def _startup_s(result: VariantResults, family: Family) -> float:
    """Trials of one worker count reuse processes, so the start falls on whichever ran first."""
    alike = [m for m in family.timed if m.variant.workers == result.variant.workers]
    times = [time for member in alike for time in member.by_seed("startup_time_s").values()]
    return sum(times) / len(times) if times else 0.0


def overlap_findings(results: list[VariantResults]) -> list[Finding]:
    """What its lag cost where it was tried, or else where it would pay."""
    timed = [r for r in results if r.variant.phase == "sweep" and r.mean("steps_per_s")]
    pairs = [
        (off, on)
        for alike in grouped(timed, _but_for_overlap).values()
        for off in alike
        for on in alike
        if on.settings.get("overlap") and not off.settings.get("overlap")
    ]
    if pairs:
        return [_cost_of_lag(off, on, len(pairs)) for off, on in pairs]
    return list(_overlap_suggestion(timed))


def _but_for_overlap(result: VariantResults) -> str:
    left_out = {*IGNORED, "overlap"} - {"workers", "batch_scaling"}
    kept = {k: v for k, v in result.settings.items() if k.split(".")[0] not in left_out}
    return json.dumps([result.variant.env, kept], sort_keys=True)


def _cost_of_lag(off: VariantResults, on: VariantResults, pairs: int) -> Finding:
    text = "With overlap, {on} ran at {speedup:times} the steps/s of {off}"
    text += "." if overlaps(on) else " (with no workers, nothing runs beside the learner)."
    means = {key: (on.mean(key), off.mean(key)) for key in ("auc", "final_return")}
    scores = {
        key: f"its {metric_name(key)} is {{{key}[0]:number}} against {{{key}[1]:number}}"
        for key, pair in means.items()
        if None not in pair
    }
    effect, advice = f"made no significant difference: {' and '.join(scores.values())}", ""
    for key in scores:
        if found := wins([off, on], key, pairs * len(scores)):
            is_worse = (off.original, on.original) in found
            effect = f"{'hurt learning' if is_worse else 'helped'}: {scores[key]}"
            advice = "A lower params.steps_per_round shortens the lag." * is_worse
            break
    text += f" Acting on a policy that is one round old {effect}." if scores else ""
    speedup = throughput(on) / throughput(off)
    return Finding("overlap_lag", text, advice, on=on, off=off, speedup=speedup, **means)


def _overlap_suggestion(results: list[VariantResults]) -> Iterator[Finding]:
    """Only where the learner would have a core to itself."""
    splits = {
        result: split
        for result in results
        if result.variant.workers and result.variant.engine == "fast"
        if not (overlaps(result) or result.flagged("oversubscribed")) and (split := shares(result))
    }
    gains = {r: 1 / (1 - min(split["sample"], split["learn"])) for r, split in splits.items()}
    best = max(gains, key=lambda result: gains[result] * throughput(result), default=None)
    if best is not None and gains[best] >= WORTH_A_RUN:
        yield Finding(
            "overlap",
            "In {variant} the workers wait for the learner {waiting:percent} of the time. With "
            "`overlap` they sample meanwhile, for up to {gain:times} the steps/s if the learner "
            "has a core of its own.",
            "It changes what is learned, so try `sweep: {overlap: [false, true]}`.",
            variant=best,
            waiting=splits[best]["learn"],
            gain=gains[best],
        )
