"""Which variant leads on each env, and which others can be told from it."""

import difflib
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rlsweep.analysis.estimates import ALPHA, corrected_p_values, more_seeds, variance
from rlsweep.analysis.variants import WHOLE_RUN, Row, VariantResults, distinct, grouped, trial_rows
from rlsweep.analysis.wording import listing
from rlsweep.errors import InputError
from rlsweep.results.frames import StoredSweep

Verdict = Literal["best", "tied", "undecided", "worse"]
RETURNS = ("final_return", "best_return", "train_return", "auc")
TIMINGS = ("steps_per_s", "train_time_s", "time_to_target_s")
LOWER_WINS = ("train_time_s", *WHOLE_RUN)
RANKABLE = (*RETURNS, "success_rate", *WHOLE_RUN, "steps_per_s", "train_time_s")


@dataclass(frozen=True)
class RankedVariant:
    result: VariantResults
    rank: int | None = None
    verdict: Verdict | None = None
    more_seeds: int | None = None


@dataclass(frozen=True)
class Ranking:
    """One env's variants, best first. Those without a figure come last and have no rank."""

    env: str
    metric: str
    entries: list[RankedVariant]
    contenders: list[VariantResults]
    """The ranked variants, best first, with bit-identical ones counted once."""


def rankings(
    stored: StoredSweep, results: list[VariantResults], rank_by: str | None
) -> list[Ranking]:
    """A ranking for each env. A search's candidates are left out: their scores chose them."""
    if rank_by is not None:
        check_rankable(stored, results, rank_by)
    metric = rank_by or (stored.search.objective if stored.search else None)
    by_env = grouped((s for s in results if s.variant.phase != "search"), lambda s: s.variant.env)
    return [rank(found, metric or default_metric(found)) for found in by_env.values()]


def default_metric(results: list[VariantResults]) -> str:
    scored = any(result.by_seed("final_return") for result in results)
    return "auc" if not scored and any(s.by_seed("auc") for s in results) else "final_return"


def check_rankable(stored: StoredSweep, results: list[VariantResults], column: str) -> None:
    known = [*RANKABLE, *(c for c in stored.trials if c.startswith(("outcome.", "info.")))]
    if column not in known:
        close = difflib.get_close_matches(column, known, 1)
        remedy = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
        raise InputError("--rank-by", f"{column} is not a figure to rank by.", remedy)
    if any(s.finished for s in results) and not any(s.by_seed(column) for s in results):
        present = [name for name in known if any(s.by_seed(name) for s in results)]
        remedy = f"Choose from {', '.join(present)}."
        if column in WHOLE_RUN:
            remedy = "Set target_return and run the experiment again; nothing is retrained."
        raise InputError("--rank-by", f"no finished trial has a {column}.", remedy)


def scores(results: list[VariantResults], metric: str) -> dict[str, np.ndarray]:
    """Each variant's seeds, signed so that more is better.

    A seed that missed the target counts at the longest run of all, so that giving up sooner
    earns nothing.
    """
    if metric in WHOLE_RUN:
        longest = max((v for s in results for v in s.values(WHOLE_RUN[metric])), default=0.0)
        return {
            s.name: -np.array([longest if t[metric] is None else t[metric] for t in s.finished])
            if s.reached is not None
            else np.array([])
            for s in results
        }
    sign = -1 if metric in LOWER_WINS else 1
    return {result.name: sign * result.values(metric) for result in results}


def rank(results: list[VariantResults], metric: str) -> Ranking:
    score = scores(results, metric)
    # Identical learning can still differ in speed.
    pool = results if metric in TIMINGS else distinct(results)
    contenders = sorted(
        (result for result in pool if len(score[result.name])),
        key=lambda s: (_rounded(score[s.name].mean()), _or_lowest(s.mean("auc"))),
        reverse=True,
    )
    verdicts = judge([score[result.name] for result in contenders])
    if metric in WHOLE_RUN and not any(result.reached for result in contenders):
        verdicts = [(None, None)] * len(contenders)
    places = {
        result.name if metric in TIMINGS else result.original: (place, *verdict)
        for place, (result, verdict) in enumerate(zip(contenders, verdicts, strict=True), 1)
    }
    entries = [
        RankedVariant(s, *places.get(s.name if metric in TIMINGS else s.original, ()))
        for s in results
    ]
    entries.sort(key=lambda s: (s.rank or math.inf, s.result.same_as is not None))
    return Ranking(results[0].variant.env, metric, entries, contenders)


def judge(groups: list[np.ndarray]) -> list[tuple[Verdict | None, int | None]]:
    """Each group's verdict against the first, and the further seeds that would decide it."""
    verdicts: list[tuple[Verdict | None, int | None]] = [(None, None)] * len(groups)
    tested = [index for index, group in enumerate(groups) if len(group) > 1]
    if len(tested) < 2 or tested[0] != 0:
        return verdicts
    best, pairs = groups[0], math.comb(len(tested), 2)
    p = corrected_p_values([groups[index] for index in tested])[0]
    verdicts[0] = "best", None
    for index, chance in zip(tested[1:], p[1:], strict=True):
        group = groups[index]
        if chance < ALPHA:
            verdicts[index] = "worse", None
        elif not variance(np.concatenate([best, group])):
            verdicts[index] = "tied", None
        else:
            verdicts[index] = "undecided", more_seeds(best, group, pairs)
    return verdicts


def top_trial(stored: StoredSweep) -> str:
    """The id of the top trial that has a policy. In a search it is one of the winner's."""
    place = stored.store.folder.location
    envs = list(dict.fromkeys(variant.env for variant in stored.sweep.variants))
    if len(envs) > 1:
        raise InputError(
            place,
            f"these results span {len(envs)} envs ({listing(envs)}), so no one trial is the top.",
            "Name a trial; `rlsweep table --trials` lists them.",
        )
    trials = [t for t in trial_rows(stored) if stored.manifests[t["trial"]].policies]
    if not trials:
        raise InputError(
            place,
            "no trial has saved a policy yet.",
            "Run the experiment to its end; `rlsweep table --trials` shows each trial's status.",
        )
    winner = stored.search.winner if stored.search else None

    def merit(trial: Row) -> tuple[float, ...]:
        figures = (_or_lowest(trial[column]) for column in ("final_return", "auc"))
        return trial["variant"] == winner, trial["status"] == "finished", *figures

    return str(max(trials, key=merit)["trial"])


def _or_lowest(value: float | None) -> float:
    return -math.inf if value is None else value


def _rounded(value: float) -> float:
    """Means that differ only by the order of their sums are a tie."""
    return float(f"{value:.12g}")
