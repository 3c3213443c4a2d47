"""Optuna's part: proposing candidates."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna import distributions

from rlsweep.planning.search import WAVE
from rlsweep.spec.search import Dimension, Search

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


class Proposals:
    """It lives only in memory. The same seed and the same scores lead to the same candidates."""

    def __init__(self, search: Search) -> None:
        self._space = search.space
        self._distributions = {d.key: _distribution(d) for d in search.space}
        seed = search.settings.seed % 2**32
        sampler: optuna.samplers.BaseSampler = optuna.samplers.RandomSampler(seed)
        if search.settings.method == "tpe":
            # The liar keeps the candidates of one wave from crowding on one spot.
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=WAVE, multivariate=True, constant_liar=True
            )
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._trials: list[optuna.Trial] = []

    def ask(self, stored: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The next candidate's values. Candidates are numbered from 0 in this order.

        Optuna's proposals differ between its versions, so ``stored`` values overrule them. It is
        asked all the same, to leave its random numbers where an unbroken search would.
        """
        trial = self._study.ask(self._distributions)
        values = {d.key: _value(d, trial.params[d.key]) for d in self._space}
        if stored is not None and stored != values:
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)
            self._study.enqueue_trial({d.key: _drawn(d, stored[d.key]) for d in self._space})
            trial, values = self._study.ask(self._distributions), dict(stored)
        self._trials.append(trial)
        return values

    def tell(self, number: int, scores: Sequence[float], finished: bool) -> None:
        """``scores`` has a figure for each rung reached, higher being better.

        TPE ranks finished candidates first, then the others by the rung that they reached and
        their score there. One with no scores, as it was invalid or diverged, comes last.
        """
        trial = self._trials[number]
        for rung, score in enumerate(scores):
            trial.report(score, rung)
        if finished:
            self._study.tell(trial, scores[-1])
        else:
            self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)


def _distribution(dimension: Dimension) -> distributions.BaseDistribution:
    if dimension.kind == "choice":
        # Optuna takes only scalars as choices, so it chooses an index.
        return distributions.CategoricalDistribution(range(len(dimension.values)))
    whole = dimension.kind.endswith("int")
    kind = distributions.IntDistribution if whole else distributions.FloatDistribution
    low, high = dimension.values
    return kind(low, high, log=dimension.kind.startswith("log"))


def _drawn(dimension: Dimension, value: Any) -> Any:
    return dimension.values.index(value) if dimension.kind == "choice" else value


def _value(dimension: Dimension, drawn: Any) -> Any:
    if dimension.kind == "choice":
        return dimension.values[drawn]
    if dimension.kind.endswith("int"):
        return int(drawn)
    low, high = dimension.values
    return min(high, max(low, float(f"{drawn:.5g}")))
