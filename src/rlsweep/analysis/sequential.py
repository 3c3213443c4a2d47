"""The rule of ``seeds: auto``: whom each look at the scores drops, and when to stop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlsweep.analysis.estimates import ALPHA
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.significance import beaten, beats, widest_gap
from rlsweep.analysis.wording import is_share
from rlsweep.results.seeds import Drop, SequentialTest
from rlsweep.spec.metrics import column_of

Scores = Mapping[str, np.ndarray]
# Shares of the error rate for the six looks of the default waves. Each later one halves the rest.
LOOK_SHARES = (0.2, 0.14, 0.14, 0.14, 0.14, 0.14)
SPEED_SHARE = 0.8
CAPPED = ("final_return", "best_return", "train_return", "success_rate")
_AT_MAXIMUM = (
    " Several variants reach the env's maximum {metric:metric}, {maximum:number}, so the speed of "
    "learning decides."
)


def level_of(look: int) -> float:
    """The levels of all looks sum to ``ALPHA``, so no ``max`` can overspend it."""
    if look < len(LOOK_SHARES):
        return ALPHA * LOOK_SHARES[look]
    return ALPHA * (1 - sum(LOOK_SHARES)) / 2 ** (look + 1 - len(LOOK_SHARES))


def after_look(
    test: SequentialTest,
    seeds: int,
    scores: Scores,
    aucs: Scores,
    *,
    last: bool,
    margin: float = 0.0,
    solved_at: float = np.inf,
) -> SequentialTest:
    """The test once those left have ``seeds`` each. More is better in ``scores``.

    No score below ``solved_at`` is taken for the env's maximum.
    """
    level, dropped = level_of(test.looks), dict(test.dropped)
    left = [name for name in test.left if len(scores[name]) > 1]
    dropped |= {name: Drop(seeds=seeds, by=None) for name in test.left if name not in left}
    maximum = None
    capped: list[str] = []
    if left and test.by in CAPPED and all(len(aucs[name]) > 1 for name in left):
        maximum, capped = _at_maximum(test, left, scores, solved_at)
    # At the maximum, scores differ little, so the speed of learning gets most of the level.
    deciding, deciding_level = (aucs, level * SPEED_SHARE) if capped else (scores, level)
    score_level = level - deciding_level if capped else level

    def drop(out: Any, by: str) -> list[str]:
        dropped.update({n: Drop(seeds=seeds, by=by) for n, o in zip(left, out, strict=True) if o})
        return [name for name in left if name not in dropped]

    if left:
        left = drop(beaten([scores[name] for name in left], score_level), test.by)
    if capped and left:
        # Learning fast counts only for a variant that ends at the maximum.
        wins = beats([aucs[name] for name in left], deciding_level)
        left = drop(wins[np.isin(left, capped)].any(axis=0), "auc")
    left.sort(key=lambda name: (name in capped, deciding[name].mean()), reverse=True)

    gap, ending = None, "winner" if left else "unscored"
    if len(left) > 1:
        gap = widest_gap([deciding[name] for name in left], deciding_level)
        close = gap <= margin and widest_gap([scores[name] for name in left], score_level) <= margin
        ending = "close" if close else "max" if last else ""
    state: dict[str, Any] = {"left": left, "dropped": dropped, "maximum": maximum, "gap": gap}
    return test.model_copy(
        update=state | {"looks": test.looks + 1, "seeds": seeds, "ending": ending or None}
    )


def _at_maximum(
    test: SequentialTest, left: list[str], scores: Scores, solved_at: float
) -> tuple[float | None, list[str]]:
    """Envs do not state their maximum. It shows as a top score that most seeds share exactly."""
    every = np.concatenate(list(scores.values()))
    top = float(every.max())
    near = top - 0.1 * np.ptp(every) - 1e-9 * abs(top)
    capped = [
        name
        for name in left
        if np.isclose(scores[name], top, rtol=1e-9).mean() > 0.5 and scores[name].mean() >= near
    ]
    found = top >= solved_at and len(capped) >= (1 if test.maximum == top else 2)
    return (top, capped) if found else (None, [])


def conclusion(test: SequentialTest, among: str = "") -> Finding:
    """The winner, or the short list and how far apart it can still be. ``among`` says whose."""
    metric, at_maximum = column_of(test.by), test.maximum is not None
    widest = 1 if is_share(metric) and not at_maximum else np.inf
    advice = ""
    if not test.left:
        text = "Nothing could be compared: no variant has a {metric:metric} for two seeds."
        advice = "`rlsweep table --trials` shows what each trial has."
    elif test.ending is None:
        text = "Not decided yet{among}: {count} of {variants:#variant} are left ({left:names})."
    else:
        text = _ending(test)
        advice = "A higher seeds.max would narrow the gap." * (test.ending == "max")
    return Finding(
        "auto_seeds",
        text,
        advice,
        among=among,
        left=test.left,
        count=len(test.left),
        variants=len(test.variants),
        seeds=test.seeds,
        metric=metric,
        maximum=test.maximum,
        deciding="auc" if at_maximum else metric,
        gap=min(test.gap or 0, widest),
    )


def _ending(test: SequentialTest) -> str:
    why = "" if test.maximum is None else _AT_MAXIMUM
    if test.ending == "winner":
        unscored = sum(drop.by is None for drop in test.dropped.values())
        if unscored == len(test.dropped):
            return "{left:names} has no rival to be compared with after {seeds:#seed}."
        text = "{left:names} wins{among} after {seeds:#seed}, and every other variant "
        text += "that has scores " * bool(unscored)
        if why:
            return text + "ends lower or learns more slowly." + why
        return text + "is significantly worse on {metric:metric}."
    apart = "they differ by at most {gap:number} in {deciding:metric}"
    if test.ending == "close":
        apart = f"{apart}, which is within the margin" if test.gap else "all of them scored alike"
    text = "No single winner{among} after {seeds:#seed}: {left:names} are left, and "
    return text + apart + "." + why
