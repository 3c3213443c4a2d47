"""Which variant leads on each env, and which others are significantly worse."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from rlsweep.analysis.estimates import ALPHA
from rlsweep.analysis.loading import trial_rows, variant_results
from rlsweep.analysis.significance import beaten, more_seeds
from rlsweep.analysis.variants import Row, VariantResults, distinct, grouped
from rlsweep.analysis.wording import listing
from rlsweep.errors import InputError
from rlsweep.results.frames import StoredSweep
from rlsweep.results.seeds import SequentialTest
from rlsweep.spec.metrics import (
    ON_TRAINING_REWARD,
    RANKABLE,
    RECORDED,
    TIMINGS,
    WHOLE_RUN,
    column_of,
    lower_wins,
)
from rlsweep.spelling import closest

Verdict = Literal["best", "tied", "undecided", "worse"]
Verdicts = list[tuple[Verdict | None, int | None]]
TIED_WITHIN = 1e-3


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
    by: str
    """The column that ranks, with a leading minus if it was asked for lowest first."""
    entries: list[RankedVariant]
    contenders: list[VariantResults]
    """The ranked variants, best first, with bit-identical ones counted once."""
    sequential: SequentialTest | None = None
    """What ``seeds: auto`` decided, if the verdicts are its own."""

    @property
    def metric(self) -> str:
        return column_of(self.by)

    def shares(self, column: str) -> bool:
        """Whether all its variants can be set against each other on this figure."""
        return len({entry.result.scope(column) for entry in self.entries}) == 1


def rankings(
    stored: StoredSweep, results: list[VariantResults], rank_by: str | None
) -> list[Ranking]:
    """A ranking for each env. A search's candidates are left out: their scores chose them."""
    if rank_by is not None:
        check_rankable(stored, results, column_of(rank_by))
    stored_tests = stored.auto_seeds.races if stored.auto_seeds else []
    by = rank_by or (stored.search.objective if stored.search else None)
    by = by or next((test.by for test in stored_tests), None)
    tested = {(test.by, frozenset(test.variants)): test for test in stored_tests}
    ranked = [result for result in results if result.variant.phase != "search"]
    sets: list[tuple[list[VariantResults], str]] = []
    for family in grouped(ranked, lambda result: result.family).values():
        by_env = list(grouped(family, lambda result: result.scope("final_return")).values())
        if any((by or "", _names(same)) in tested for same in by_env):
            sets += [(same, by or "") for same in by_env]
        elif by is None and _only_success_compares(stored, by_env):
            sets.append((family, "success_rate"))
        else:
            for same in [family] if by else by_env:
                own = by or ("match_return" if _have_met(same) else default_metric(same))
                parts = grouped(same, partial(VariantResults.scope, column=column_of(own)))
                sets += [(part, own) for part in parts.values()]
    return [rank(found, own, tested.get((own, _names(found)))) for found, own in sets]


def _only_success_compares(stored: StoredSweep, by_env: list[list[VariantResults]]) -> bool:
    """Whether these are designs or versions of one env, and not envs that each host a contest."""
    designs = bool(stored.versions) or all(len(same) == 1 for same in by_env)
    scored = [same for same in by_env if any(s.by_seed("success_rate") for s in same)]
    return designs and len(scored) > 1


def _have_met(results: list[VariantResults]) -> bool:
    """Whether these are variants of a game that have all played their matches."""
    played = [bool(result.by_seed("match_return")) for result in results if result.finished]
    return len(played) > 1 and all(played)


def _names(results: list[VariantResults]) -> frozenset[str]:
    return frozenset(result.name for result in results)


def default_metric(results: list[VariantResults]) -> str:
    scored = any(result.by_seed("final_return") for result in results)
    return "auc" if not scored and any(s.by_seed("auc") for s in results) else "final_return"


def check_rankable(stored: StoredSweep, results: list[VariantResults], column: str) -> None:
    known = [*RANKABLE, *(c for c in stored.trials if c.startswith(RECORDED))]
    if column == "test_return":
        cause = "test_return cannot rank, since an env that chooses is no longer a test."
        raise InputError("--rank-by", cause, "Rank by final_return; the table shows both.")
    if column not in known:
        raise InputError(
            "--rank-by", f"{column} is not a column to rank by.", closest(column, known)
        )
    if any(s.finished for s in results) and not any(s.by_seed(column) for s in results):
        present = [name for name in known if any(s.by_seed(name) for s in results)]
        remedy = f"Choose from {', '.join(present)}."
        if column in WHOLE_RUN:
            remedy = "Set target_return and run the experiment again; nothing is retrained."
        raise InputError("--rank-by", f"no finished trial has a {column}.", remedy)


def scores(results: list[VariantResults], by: str) -> dict[str, np.ndarray]:
    """Each variant's seeds, signed so that more is better.

    A seed that missed the target counts at the longest run of all, so that giving up sooner
    earns nothing.
    """
    metric = column_of(by)
    if metric in WHOLE_RUN:
        longest = max((v for s in results for v in s.values(WHOLE_RUN[metric])), default=0.0)
        return {
            s.name: -np.array([longest if t[metric] is None else t[metric] for t in s.finished])
            if s.reached is not None
            else np.array([])
            for s in results
        }
    sign = -1 if lower_wins(by) else 1
    return {result.name: sign * result.values(metric) for result in results}


def contenders_of(results: list[VariantResults], by: str) -> list[VariantResults]:
    """Identical learning counts once, but can still differ in speed."""
    return results if column_of(by) in TIMINGS else distinct(results)


def rank(
    results: list[VariantResults], by: str, sequential: SequentialTest | None = None, tests: int = 1
) -> Ranking:
    """``tests`` is the number of such rankings that share the error rate."""
    score, metric = scores(results, by), column_of(by)
    one_reward = len({result.scope("auc") for result in results}) == 1
    contenders = sorted(
        (result for result in contenders_of(results, by) if len(score[result.name])),
        key=lambda s: (_rounded(score[s.name].mean()), one_reward and _or_lowest(s.mean("auc"))),
        reverse=True,
    )
    if sequential is None:
        verdicts = verdicts_of([score[s.name] for s in contenders], results[0].level / tests)
    else:
        contenders, verdicts = _as_tested(contenders, score, sequential)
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
    envs = {result.scope("final_return") for result in results}
    alone = len(envs) == 1 and metric not in ON_TRAINING_REWARD
    return Ranking(
        envs.pop() if alone else results[0].scope(metric), by, entries, contenders, sequential
    )


def verdicts_of(groups: list[np.ndarray], level: float = ALPHA) -> Verdicts:
    """Each group's verdict, and the further seeds that would decide it. The first is the best."""
    verdicts: Verdicts = [(None, None)] * len(groups)
    tested = [index for index, group in enumerate(groups) if len(group) > 1]
    if len(tested) < 2 or tested[0] != 0:
        return verdicts
    best, worse = groups[0], beaten([groups[index] for index in tested], level)
    pairs = math.comb(int((~worse).sum()), 2)
    verdicts[0] = "best", None
    for index, out in zip(tested[1:], worse[1:], strict=True):
        if out:
            verdicts[index] = "worse", None
        elif _tied(best, groups[index]):
            verdicts[index] = "tied", None
        else:
            verdicts[index] = "undecided", more_seeds(best, groups[index], pairs)
    return verdicts


def _as_tested(
    contenders: list[VariantResults], score: dict[str, np.ndarray], sequential: SequentialTest
) -> tuple[list[VariantResults], Verdicts]:
    """Those still in come first. Testing again would be one more look than was paid for."""
    if not sequential.looks or len(contenders) < 2:
        return contenders, [(None, None)] * len(contenders)
    place = {name: index for index, name in enumerate(sequential.left)}
    ordered = sorted(contenders, key=lambda result: place.get(result.name, math.inf))

    def verdict(name: str) -> Verdict | None:
        if name not in place:
            return "worse" if name in sequential.dropped and sequential.dropped[name].by else None
        if not place[name]:
            return "best"
        return "tied" if _tied(score[sequential.left[0]], score[name]) else "undecided"

    return ordered, [(verdict(result.name), None) for result in ordered]


def _tied(a: np.ndarray, b: np.ndarray) -> bool:
    both = np.concatenate([a, b])
    return bool(np.ptp(both) <= TIED_WITHIN * np.abs(both).max())


def top_trial(stored: StoredSweep) -> str:
    """The id of the top trial, of the variant that leads the table, that has a policy."""
    place = stored.store.folder.location
    results = variant_results(stored)
    envs = list(dict.fromkeys(result.scope("final_return") for result in results))
    if len(envs) > 1:
        raise InputError(
            place,
            f"these results span {len(envs)} envs ({listing(envs)}), so there is no top trial.",
            "Name a trial; `rlsweep table --trials` lists them.",
        )
    trials = [t for t in trial_rows(stored) if stored.manifests[t["trial"]].policies]
    if not trials:
        raise InputError(
            place,
            "no trial has saved a policy yet.",
            "Run the experiment to its end; `rlsweep table --trials` shows each trial's status.",
        )
    leaders = (r.contenders[0].name for r in rankings(stored, results, None) if r.contenders)
    winner = (stored.search.winner if stored.search else None) or next(leaders, None)

    one_reward = len({result.scope("auc") for result in results}) == 1
    return best_trial(stored, [t for t in trials if t["variant"] == winner] or trials, one_reward)


def best_trial(stored: StoredSweep, trials: list[Row], one_reward: bool = True) -> str:
    """In a game all good policies beat random play, so the games against others come first."""
    games = stored.matches[stored.matches["split"] == "validation"]
    against_rules = games[games["opponent_trial"].isna()].groupby("trial")["episode_return"].mean()

    def order(trial: Row) -> tuple[float, ...]:
        figures = [trial.get("match_return"), against_rules.get(trial["trial"])]
        figures += [trial[c] for c in ("final_return", "rating", *["auc"] * one_reward)]
        return trial["status"] == "finished", *map(_or_lowest, figures)

    return str(max(trials, key=order)["trial"])


def _or_lowest(value: float | None) -> float:
    return -math.inf if value is None else value


def _rounded(value: float) -> float:
    """Means that differ only by the order of their sums are a tie."""
    return float(f"{value:.12g}")
