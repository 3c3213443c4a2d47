"""Which settings go with a search's better candidates.

It goes by the candidates' ranks, as those that stopped early have scores from fewer steps. Each
setting sorts them into bins, and Kruskal and Wallis's test asks whether the bins' ranks differ.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from rlsweep.analysis.estimates import ALPHA
from rlsweep.analysis.ranking import TIED_WITHIN
from rlsweep.analysis.variants import grouped
from rlsweep.analysis.wording import setting
from rlsweep.results.search import CandidateRecord, SearchRecord
from rlsweep.spec.metrics import WHOLE_RUN, column_of, lower_wins

FEWEST_CANDIDATES = 6
BINS = 3
"""The low, middle and high third of a range, which shows a best value inside it."""


@dataclass(frozen=True)
class Importance:
    key: str
    share: float
    """Of the variance of the ranks, beyond what chance and more important settings explain."""
    significant: bool


def scored_candidates(search: SearchRecord) -> list[CandidateRecord]:
    """A candidate that repeats an earlier one's settings is no new evidence."""
    settled = (c for c in search.candidates if c.score is not None and c.status != "running")
    return [same[0] for same in grouped(settled, lambda candidate: candidate.variant).values()]


def all_tied(search: SearchRecord) -> bool:
    """Whether the scores tell no candidate from another that ran as long."""
    scored = scored_candidates(search)
    if column_of(search.objective) in WHOLE_RUN and scored:
        # One that missed the target scores twice its run, which differs by the size of its rounds.
        counts_steps = column_of(search.objective) == "steps_to_target"
        if counts_steps and all((c.score or 0) >= 2 * c.env_steps for c in scored):
            return True
    rungs = grouped(scored, lambda candidate: candidate.env_steps).values()
    by_rung = [np.array([candidate.score for candidate in same]) for same in rungs]
    tied = all(np.ptp(scores) <= TIED_WITHIN * np.abs(scores).max() for scores in by_rung)
    return tied and len(scored) > len(by_rung)


def importances(search: SearchRecord) -> list[Importance]:
    """The most important first. Empty where the candidates are too few, or all tied."""
    scored = scored_candidates(search)
    if len(scored) < FEWEST_CANDIDATES or all_tied(search):
        return []
    sign = -1 if lower_wins(search.objective) else 1
    left = pd.Series([(c.env_steps, sign * (c.score or 0)) for c in scored]).rank()
    whole, found = left.var(), []
    bins = {key: _bins(search, scored, key) for key in search.space}
    while bins:
        tests = {key: _test(left, own) for key, own in bins.items()}
        key = min(tests, key=lambda key: tests[key][0])
        p_value, share = tests[key]
        significant = p_value * len(search.space) < ALPHA
        found.append(Importance(key, float(share * left.var() / whole), significant))
        own = bins.pop(key)
        if significant:
            # TPE narrows every range at once, so an idle setting follows one that matters.
            left = left - left.groupby(own).transform("mean")
    return sorted(found, key=lambda each: (not each.significant, -each.share))


def _bins(search: SearchRecord, scored: list[CandidateRecord], key: str) -> np.ndarray:
    values = pd.Series([candidate.settings.get(key) for candidate in scored])
    if "choice" in search.space[key]:
        return np.asarray(pd.factorize(values.map(setting))[0])
    return np.ceil(values.rank(pct=True).fillna(0).to_numpy() * BINS)


def _test(ranks: "pd.Series[float]", bins: np.ndarray) -> tuple[float, float]:
    """The p-value, and the share of the variance between the bins less what chance gives."""
    count, degrees = len(ranks), len(set(bins)) - 1
    if not degrees or degrees == count - 1 or ranks.var() < 1e-9:
        return 1.0, 0.0
    between = float(ranks.groupby(bins).transform("mean").var() / ranks.var())
    chance = degrees / (count - 1)
    p_value = float(special.chdtrc(degrees, (count - 1) * between))
    return p_value, max(0.0, (between - chance) / (1 - chance))
