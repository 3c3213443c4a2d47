"""Findings on what more workers, and all that came with them, did to learning."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from rlsweep.analysis.findings import Finding
from rlsweep.analysis.scaling.families import Family, batch_shape, wins
from rlsweep.analysis.scaling.forecast import critical_batch
from rlsweep.analysis.scaling.timing import factors
from rlsweep.analysis.significance import more_seeds
from rlsweep.analysis.variants import VariantResults, distinct, grouped
from rlsweep.analysis.wording import counted, duration, listing, quoted

FEWER_UPDATES = 1.4
RETURNS = {
    "train_return": "training return",
    "auc": "area under the training curve",
    "final_return": "final return",
}
TRAINING = ("train_return", "auc")


def grown_batch(family: Family) -> Iterator[Finding]:
    base, won = family.baseline, wins(family.timed, "auc", family.tests)
    grown = [m for m in distinct(family.timed) if _update_ratio(base, m) >= FEWER_UPDATES]
    if not grown:
        return
    held = [m for m in family.timed if _update_ratio(base, m) < FEWER_UPDATES]
    # A baseline whose seeds scatter may show nothing, where as many workers with its batch do.
    hurt = {
        member.name: rival
        for rival in [*held, base]
        for member in grown
        if (rival.original, member.original) in won
        and (rival is base or rival.variant.workers == member.variant.workers)
    }
    worst = max(grown, key=lambda member: (member.name in hurt, _update_ratio(base, member)))
    old, new = base.variant, worst.variant
    rival = hurt.pop(worst.name, None)
    figures: dict[str, Any] = {"worst": worst, "base": base}
    figures["updates"] = base.mean("gradient_steps"), worst.mean("gradient_steps")
    change = (
        ": it grew from {base.variant.steps_per_round:,} to {worst.variant.steps_per_round:,} "
        "steps per round, so there were {updates[1]:,.0f} gradient steps instead of "
        "{updates[0]:,.0f}."
    )
    if rival is None:
        text = "{worst:workers} has a larger batch than {base:workers}" + change
        text += (
            f" These seeds do not show that it learned less ({_returns(worst=worst, base=base)})."
        )
        advice = _seeds_to_decide(base, worst, family)
        yield Finding("grown_batch_unproven", text, advice, **figures)
        return
    text = "{worst:workers} did worse in training than {rival:workers}, from as many env steps: "
    text += f"{_returns(TRAINING, worst=worst, rival=rival)}. "
    controls = [member for member in held if member.variant.workers == new.workers]
    proven = [member for member in controls if (member.original, worst.original) in won]
    text += "The cause is the batch, not the workers" if proven else "The likely cause is the batch"
    text += change
    if rival is not base:
        text += " These seeds do not show that it learned less than {base:workers}, which has a "
        text += "training return of {base:train_return}."
    elif controls:
        figures["control"] = (proven or controls)[0]
        text += " {control:workers} kept the batch size, with {control.variant.num_envs:#env}, and "
        text += "has a training return of {control:train_return}"
        text += "." if proven else ", which is not significantly higher."
    final, rival_final = worst.mean("final_return"), rival.mean("final_return")
    if final is not None and rival_final is not None:
        greedy = worst.actions == rival.actions == "greedy"
        text += " Without exploration (greedy)" if greedy else " In evaluation"
        text += ", {worst} scores {worst:final_return} against {rival:final_return}"
        if final >= max(member.mean("final_return") or -math.inf for member in family.timed):
            text += ", the highest here"
        when = "while exploring" if greedy else "in training"
        text += f", so the loss shows only {when}." if final >= rival_final else "."
    others = [member for member in grown if member.name in hurt]
    text += " {others} also did worse." if others else ""
    advice = (
        "To keep the batch size, set `batch_scaling: fixed`, "
        f"`num_envs: {max(old.num_envs, new.workers)}`, `params.steps_per_round: "
        f"{old.steps_per_round}` and `params.minibatch_size: {old.minibatch_size}`."
    )
    yield Finding("grown_batch", text, advice, rival=rival, others=others, **figures)


def reshaped_batch(family: Family) -> Iterator[Finding]:
    """As many updates, from other envs or rounds: this helps some tasks and hurts others."""
    base, won = family.baseline, wins(family.timed, "auc", family.tests)
    for member in distinct(family.timed):
        better = (member.original, base.original) in won
        differs = better or (base.original, member.original) in won
        same_updates = 1 / FEWER_UPDATES < _update_ratio(base, member) < FEWER_UPDATES
        if differs and same_updates and batch_shape(member) != batch_shape(base):
            old, new = base.variant, member.variant
            yield Finding(
                "reshaped_batch",
                "{member:workers} learned "
                + ("more" if better else "less")
                + " than {base:workers} from about as many gradient steps: "
                + _returns(member=member, base=base)
                + ". A round takes {steps[1]:,} steps from each of {envs[1]:#env} instead of "
                "{steps[0]:,} from {envs[0]}.",
                "To compare workers alone, give both the same num_envs and params.steps_per_round.",
                member=member,
                base=base,
                envs=(old.num_envs, new.num_envs),
                steps=[variant.steps_per_round // variant.num_envs for variant in (old, new)],
            )


def identical(family: Family) -> Iterator[Finding]:
    for same in grouped(family.timed, lambda member: member.original).values():
        counts = [str(workers) for workers in sorted({m.variant.workers for m in same})]
        if len(counts) > 1:
            text = "The workers changed only the speed: with {counts} of them, every seed learned "
            text += "exactly the same, bit for bit."
            yield Finding("identical", text, counts=listing(counts, 8), variants=same)


def time_to_target(family: Family) -> Iterator[Finding]:
    """The split for each batch's largest worker count."""
    base, sooner = family.baseline, wins(family.timed, "time_to_target_s", family.tests)
    for member in (series[-1] for series in family.series):
        found = factors(member, base)
        if found is None or member.original == base.original:
            continue
        shown = {(member.name, base.name), (base.name, member.name)} & sooner
        yield Finding(
            "time_to_target",
            "{member:workers} took {times[1]} to reach a return of {target:number}, and {base} "
            "{times[0]}. That is {limit}{factors.speedup:times} the speed: "
            "{factors.throughput:times} the throughput (steps/s) with "
            "{limit}{factors.sample_efficiency:times} the sample efficiency (progress per env "
            "step)." + ("" if shown else " The difference in time is not significant."),
            member=member,
            base=base,
            times=(time_taken(base), time_taken(member)),
            target=base.variant.target_return or 0,
            factors=found,
            limit={"upper": "at most ", "lower": "at least ", None: ""}[found.bound],
        )


def missed_target(family: Family) -> Iterator[Finding]:
    target = family.baseline.variant.target_return
    short = [member for member in distinct(family.timed) if member.censored]
    if target is None and len(family.series) > 1:
        text = "With no target return, more steps/s cannot be weighed against slower learning."
        yield Finding("no_target", text, "Set target_return and run again; nothing is retrained.")
    elif target is not None and short:
        counts = [
            f"{len(m.finished) - (m.reached or 0)} of {counted(len(m.finished), 'seed')} of "
            f"{quoted(m.name)}"
            for m in short
        ]
        yield Finding(
            "missed_target",
            "Some times to target are only lower bounds: {seeds} never reached "
            "{target:number}, and each counts as having needed its whole run.",
            "Raise steps or lower target_return to measure them.",
            variants=short,
            seeds=listing(counts, 3),
            target=target,
        )


def critical(relatives: list[VariantResults]) -> Iterator[Finding]:
    found = critical_batch(relatives)
    if found is None:
        return
    about = float(f"{found.steps_per_round:.2g}")
    basis = "The critical batch size, beyond which a larger batch mostly wastes env steps, is"
    if found.steps_per_round <= found.largest and not wins(relatives, "steps_to_target"):
        text = "The {fit.sizes} batch sizes show no significant difference in steps to target."
        advice = "Finding the best batch size takes more seeds, or sizes further apart."
    elif found.within:
        text = basis + " about {about:,.0f} steps per round, going by {fit.sizes} sizes."
        advice = f"Keep params.steps_per_round below {about:,.0f} unless env steps are cheap."
    elif found.steps_per_round > found.largest:
        text = basis + " above {fit.largest:,} steps per round, the largest that was run and "
        text += "reached the target."
        advice = "A larger params.steps_per_round may still save time."
    else:
        text = basis + " below {fit.smallest:,} steps per round, the smallest that was run."
        advice = "Try a smaller params.steps_per_round."
    yield Finding("critical_batch", text, advice, fit=found, about=about, variants=relatives)


def _seeds_to_decide(base: VariantResults, member: VariantResults, family: Family) -> str:
    a, b = base.values("auc"), member.values("auc")
    if min(len(a), len(b)) < 2:
        return "It takes more seeds to tell."
    if b.mean() >= a.mean():
        return ""
    more = more_seeds(a, b, math.comb(len(distinct(family.timed)), 2))
    return f"If the gap is real, {counted(more, 'more seed')} each should show it." if more else ""


def _update_ratio(base: VariantResults, member: VariantResults) -> float:
    """How many times fewer updates per env step the member makes."""
    old, new = base.variant, member.variant
    return (new.steps_per_round / new.gradient_steps_per_round) / (
        old.steps_per_round / old.gradient_steps_per_round
    )


def _returns(columns: Sequence[str] = tuple(RETURNS), **pair: VariantResults) -> str:
    """A template that sets two variants' returns against each other. Keys name their figures."""
    return ", ".join(
        f"{RETURNS[column]} " + " against ".join(f"{{{key}:{column}}}" for key in pair)
        for column in columns
        if all(result.by_seed(column) for result in pair.values())
    )


def time_taken(result: VariantResults) -> str:
    return ("over " if result.censored else "") + duration(result.mean("time_to_target_s") or 0)
