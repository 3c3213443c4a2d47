"""Findings on what more workers, and all that came with them, did to learning."""

import math
from collections.abc import Iterator, Sequence

from rlsweep.analysis.caveats import names
from rlsweep.analysis.scaling.critical_batch import critical_batch
from rlsweep.analysis.scaling.families import Family, batch_shape, wins
from rlsweep.analysis.scaling.timing import factors
from rlsweep.analysis.significance import more_seeds
from rlsweep.analysis.variants import VariantResults, distinct, grouped
from rlsweep.analysis.verdicts import figure
from rlsweep.analysis.wording import Finding, counted, duration, listing, number, quoted, times

FEWER_UPDATES = 1.4
RETURNS = {
    "train_return": "training return",
    "auc": "area under the training curve",
    "final_return": "final return",
}
TRAINING = ("train_return", "auc")


def described(result: VariantResults) -> str:
    return f"{quoted(result.name)} ({counted(result.variant.workers, 'worker')})"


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
    change = (
        f"it grew from {old.steps_per_round:,} to {new.steps_per_round:,} steps per round, so "
        f"there were {worst.mean('gradient_steps'):,.0f} gradient steps instead of "
        f"{base.mean('gradient_steps'):,.0f}"
    )
    if not hurt:
        text = f"{described(worst)} has a larger batch than {described(base)}: {change}. "
        text += f"These seeds do not show that it learned less ({_returns(worst, base)})."
        yield Finding("grown_batch_unproven", text, _seeds_to_decide(base, worst, family))
        return
    rival = hurt.pop(worst.name)
    text = f"{described(worst)} did worse in training than {described(rival)}, from as many env "
    text += f"steps: {_returns(worst, rival, TRAINING)}. "
    controls = [member for member in held if member.variant.workers == new.workers]
    proven = [member for member in controls if (member.original, worst.original) in won]
    text += "The cause is the batch, not the workers" if proven else "The likely cause is the batch"
    text += f": {change}."
    if rival is not base:
        text += f" These seeds do not show that it learned less than {described(base)}, which has "
        text += f"a training return of {figure(base, 'train_return')}."
    elif controls:
        control = (proven or controls)[0]
        text += f" {described(control)} kept the batch size, with "
        text += f"{counted(control.variant.num_envs, 'env')}, and has a training return of "
        text += figure(control, "train_return")
        text += "." if proven else ", which is not significantly higher."
    final, rival_final = worst.mean("final_return"), rival.mean("final_return")
    if final is not None and rival_final is not None:
        greedy = worst.actions == rival.actions == "greedy"
        scores = f"{figure(worst, 'final_return')} against {figure(rival, 'final_return')}"
        text += " Without exploration (greedy)" if greedy else " In evaluation"
        text += f", {quoted(worst.name)} scores {scores}"
        if final >= max(member.mean("final_return") or -math.inf for member in family.timed):
            text += ", the highest here"
        when = "while exploring" if greedy else "in training"
        text += f", so the loss shows only {when}." if final >= rival_final else "."
    if hurt:
        text += f" {names([member for member in grown if member.name in hurt])} also did worse."
    advice = (
        "To keep the batch size, set `batch_scaling: fixed`, "
        f"`num_envs: {max(old.num_envs, new.workers)}`, `params.steps_per_round: "
        f"{old.steps_per_round}` and `params.minibatch_size: {old.minibatch_size}`."
    )
    yield Finding("grown_batch", text, advice)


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
                f"{described(member)} learned {'more' if better else 'less'} than "
                f"{described(base)} "
                f"from about as many gradient steps: {_returns(member, base)}. A round takes "
                f"{new.steps_per_round // new.num_envs:,} steps from each of "
                f"{counted(new.num_envs, 'env')} instead of "
                f"{old.steps_per_round // old.num_envs:,} "
                f"from {old.num_envs}.",
                "To compare workers alone, give both the same num_envs and params.steps_per_round.",
            )


def identical(family: Family) -> Iterator[Finding]:
    for same in grouped(family.timed, lambda member: member.original).values():
        counts = [str(workers) for workers in sorted({m.variant.workers for m in same})]
        if len(counts) > 1:
            text = f"The workers changed only the speed: with {listing(counts, 8)} of them, every "
            yield Finding("identical", text + "seed learned exactly the same, bit for bit.")


def time_to_target(family: Family) -> Iterator[Finding]:
    """The split for each batch's largest worker count."""
    base, sooner = family.baseline, wins(family.timed, "time_to_target_s", family.tests)
    for member in (series[-1] for series in family.series):
        found = factors(member, base)
        if found is None or member.original == base.original:
            continue
        limit = {"upper": "at most ", "lower": "at least ", None: ""}[found.bound]
        shown = {(member.name, base.name), (base.name, member.name)} & sooner
        yield Finding(
            "time_to_target",
            f"{described(member)} took {_time(member)} to reach a return of "
            f"{number(base.variant.target_return or 0)}, and {quoted(base.name)} {_time(base)}. "
            f"That is {limit}{times(found.speedup)} the speed: {times(found.throughput)} the "
            f"throughput (steps/s) with {limit}{times(found.sample_efficiency)} the sample "
            "efficiency (progress per env step)."
            + ("" if shown else " The difference in time is not significant."),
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
            f"Some times to target are only lower bounds: {listing(counts, 3)} never reached "
            f"{number(target)}, and each counts as having needed its whole run.",
            "Raise steps or lower target_return to measure them.",
        )


def critical(relatives: list[VariantResults]) -> Iterator[Finding]:
    found = critical_batch(relatives)
    if found is None:
        return
    basis = "The critical batch size, beyond which a larger batch mostly wastes env steps, is"
    if found.steps_per_round <= found.largest and not wins(relatives, "steps_to_target"):
        text = f"The {found.sizes} batch sizes show no significant difference in steps to target."
        advice = "Finding the best batch size takes more seeds, or sizes further apart."
    elif found.within:
        about = f"{float(f'{found.within:.2g}'):,.0f}"
        text = f"{basis} about {about} steps per round, going by {found.sizes} sizes."
        advice = f"Keep params.steps_per_round below {about} unless env steps are cheap."
    elif found.steps_per_round > found.largest:
        text = (
            f"{basis} above {found.largest:,} steps per round, the largest that was run and "
            "reached the target."
        )
        advice = "A larger params.steps_per_round may still save time."
    else:
        text = f"{basis} below {found.smallest:,} steps per round, the smallest that was run."
        advice = "Try a smaller params.steps_per_round."
    yield Finding("critical_batch", text, advice)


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


def _returns(
    member: VariantResults, base: VariantResults, columns: Sequence[str] = tuple(RETURNS)
) -> str:
    return ", ".join(
        f"{RETURNS[column]} {figure(member, column)} against {figure(base, column)}"
        for column in columns
        if member.by_seed(column) and base.by_seed(column)
    )


def _time(result: VariantResults) -> str:
    return ("over " if result.censored else "") + duration(result.mean("time_to_target_s") or 0)
