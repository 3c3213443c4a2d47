"""Findings on ``overlap``: where it would pay, and what its lag cost where it was tried."""

import json
from collections.abc import Iterator

from rlsweep.analysis.scaling.families import IGNORED, wins
from rlsweep.analysis.scaling.timing import overlaps, shares, throughput
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.analysis.wording import Finding, metric_name, number, percent, quoted, times

WORTH_OVERLAP = 1.25
_LEARNING = ("auc", "final_return")


def overlap_findings(results: list[VariantResults]) -> list[Finding]:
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
    return list(_suggestion(timed))


def _but_for_overlap(result: VariantResults) -> str:
    left_out = {*IGNORED, "overlap"} - {"workers", "batch_scaling"}
    kept = {k: v for k, v in result.settings.items() if k.split(".")[0] not in left_out}
    return json.dumps([result.variant.env, kept], sort_keys=True)


def _cost_of_lag(off: VariantResults, on: VariantResults, pairs: int) -> Finding:
    speed = f"With overlap, {quoted(on.name)} ran at {times(throughput(on) / throughput(off))} the "
    speed += f"steps/s of {quoted(off.name)}"
    if not overlaps(on):
        speed += " (with no workers, nothing runs beside the learner)"
    known = [key for key in _LEARNING if None not in (off.mean(key), on.mean(key))]
    both = {key: " against ".join(number(r.mean(key) or 0) for r in (on, off)) for key in known}
    scores = {key: f"its {metric_name(key)} is {both[key]}" for key in known}
    lag = "Acting on a policy that is one round old"
    for key in known:
        if found := wins([off, on], key, pairs * len(known)):
            is_worse = (off.original, on.original) in found
            return Finding(
                "overlap_lag",
                f"{speed}. {lag} {'hurt learning' if is_worse else 'helped'}: {scores[key]}.",
                "A lower params.steps_per_round shortens the lag." if is_worse else "",
            )
    learning = f" {lag} made no significant difference: {' and '.join(scores.values())}."
    return Finding("overlap_lag", f"{speed}.{learning if known else ''}")


def _suggestion(results: list[VariantResults]) -> Iterator[Finding]:
    """Only where the learner would have a core to itself."""
    splits = {
        result: split
        for result in results
        if result.variant.workers and result.variant.engine == "fast"
        if not (overlaps(result) or result.flagged("oversubscribed")) and (split := shares(result))
    }
    gains = {r: 1 / (1 - min(split["sample"], split["learn"])) for r, split in splits.items()}
    best = max(gains, key=lambda result: gains[result] * throughput(result), default=None)
    if best is not None and gains[best] >= WORTH_OVERLAP:
        yield Finding(
            "overlap",
            f"In {quoted(best.name)} the workers wait for the learner "
            f"{percent(splits[best]['learn'])} of the time. With `overlap` they sample "
            f"meanwhile, for up to {times(gains[best])} the steps/s if the learner has a core of "
            "its own.",
            "It changes what is learned, so try `sweep: {overlap: [false, true]}`.",
        )
