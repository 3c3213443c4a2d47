"""The course of a search: waves of candidates, thinned rung by rung, then confirmation.

Every run plays the search from its start. Proposals and scores that the store already holds cost
nothing, so that is all that resuming, or adding candidates, takes.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from rlsweep.analysis.caveats import blind_stops
from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.ranking import rankings
from rlsweep.errors import InputError, RlsweepError
from rlsweep.planning.search import WAVE, fresh_seeds, rungs, survivors
from rlsweep.planning.trials import PlannedVariant, trials_of
from rlsweep.results.frames import StoredSweep
from rlsweep.results.migrations.search import lifted_search
from rlsweep.results.records import Status
from rlsweep.results.search import Finalist, SearchRecord, read_search, write_search
from rlsweep.spec.layers import lookup
from rlsweep.spec.metrics import column_of
from rlsweep.spec.search import Search
from rlsweep.spec.trial import Trial, digest
from rlsweep.sweep.fit import require_fit
from rlsweep.sweep.missing import StoredTrial
from rlsweep.sweep.search.best import BASELINE, write_best
from rlsweep.sweep.search.candidates import (
    Candidate,
    by_promise,
    has_learned,
    score_of,
    sort_key,
    stoppable,
)
from rlsweep.sweep.search.proposals import Proposals
from rlsweep.sweep.trial_runner import TrialRunner
from rlsweep.sweep.waves import run_waves


def run_search(run: TrialRunner) -> set[str]:
    """Returns the confirmation's trials: a candidate that fails is a result, not a fault."""
    search_run = SearchRun(run)
    for first in range(0, search_run.options.candidates, WAVE):
        search_run.wave(range(first, min(first + WAVE, search_run.options.candidates)))
    return search_run.confirm()


class SearchRun:
    def __init__(self, run: TrialRunner) -> None:
        assert run.plan.experiment.search is not None
        self._run, self._search = run, run.plan.experiment.search
        self.options, self._baseline = self._search.settings, run.plan.variants[0]
        self._rungs = rungs(self._search, self._baseline.settings)
        self._proposals = Proposals(self._search)
        self._candidates: list[Candidate] = []
        self._distinct: dict[str, Candidate] = {}
        self._record = SearchRecord(
            method=self.options.method,
            objective=self.options.objective,
            space={d.key: {d.kind: list(d.values)} for d in self._search.space},
            rungs=self._rungs,
            seed=self.options.seed,
        )
        sweep, stored = run.store.find_sweep(), read_search(run.store)
        self._known = {trial.id for trial in sweep.all_trials()} if sweep else set()
        self._proposed: list[dict[str, Any]] = []
        if stored and sweep and _shape(stored) == _shape(self._record):
            stored = lifted_search(stored, sweep, run.plan.experiment, run.plan.defaults)
            if stored.seed == self.options.seed:
                self._proposed = list(stored.proposed)
        waits = self.options.wait_for_signal
        if waits is None:
            waits = stored.wait_for_signal if stored and self._proposed else True
        self._record = self._record.model_copy(update={"wait_for_signal": waits})

    def wave(self, numbers: range) -> None:
        known = len(self._distinct)
        self._candidates += [self._enter(number) for number in numbers]
        alive = list(self._distinct.values())[known:]
        self._run.index.write(self._trials())
        self._save()
        for rung in self._rungs:
            alive = self._train_to(alive, rung, f"Candidates {numbers[0]} to {numbers[-1]}")
            last = rung == self._rungs[-1]
            for candidate in alive if last else self._to_stop(alive, rung):
                self._settle(candidate, "finished" if last else "pruned")
            alive = [candidate for candidate in alive if candidate.status == "running"]
            self._save()
        for number in numbers:
            candidate = self._candidates[number]
            scores = [score for score, _ in candidate.rung_keys]
            self._proposals.tell(number, scores, candidate.status == "finished")

    def confirm(self) -> set[str]:
        ranked = sorted(self._distinct.values(), key=lambda e: e.progress, reverse=True)
        top = [candidate for candidate in ranked if candidate.rung_keys][: self.options.confirm.top]
        if not top:
            raise RlsweepError(
                f"No candidate could be scored. The first: {self._candidates[0].error}"
            )
        numbers = [self._candidates.index(candidate) for candidate in top]
        named = {f"confirm-{n:02}": e.trials[0].variant for n, e in zip(numbers, top, strict=True)}
        variants = _finalists(self._search, {**named, BASELINE: self._baseline})
        finalists = [
            Finalist(variant=variant.name, candidate=number, settings=dict(variant.swept))
            for variant, number in zip(variants, [*numbers, None], strict=True)
        ]
        self._save(finalists=finalists)
        self._run.display.note(f"Confirming {', '.join(named)} and the baseline on fresh seeds.")
        trials = _train_finalists(self._run, self._search, variants, self._trials())
        if winner := _select_best(self._run, trials):
            own = [trial for trial in trials if trial.variant.name == winner]
            learned = has_learned(self._run.store, own, self._rungs[-1])
            self._save(winner=winner, winner_learned=learned)
        return {trial.id for trial in trials}

    def _enter(self, number: int) -> Candidate:
        name, stored = f"candidate-{number:02}", self._stored(number)
        values = self._proposals.ask(stored)
        self._proposed[number : number + 1] = [values]
        try:
            trials = self._plan(name, values)
            if stored is None and self._run.options.address is None:
                require_fit(self._run.plan, trials[0].variant)
        except InputError as error:
            self._run.display.note(f"{name} is skipped, as its settings are invalid: {error.cause}")
            return Candidate(None, values, status="invalid", error=error.cause)
        planned = trials[0].variant
        return self._distinct.setdefault(
            planned.identity, Candidate(name, dict(planned.swept), trials)
        )

    def _stored(self, number: int) -> dict[str, Any] | None:
        """The values proposed before, unless other changes to the file make them new trials."""
        if number >= len(self._proposed):
            return None
        values = self._proposed[number]
        with suppress(InputError):
            if not any(trial.id in self._known for trial in self._plan("", values)):
                return None
        return values

    def _plan(self, name: str, values: dict[str, Any]) -> list[Trial[PlannedVariant]]:
        plan, column = self._run.plan, column_of(self.options.objective)
        planned = plan.candidate(name, values)
        # Scores decide what is proposed next, so trials scored in another way are other trials.
        evaluation = planned.evaluation["evaluation"]
        scoring = [self._rungs, evaluation, planned.target_return]
        scoring += [column] if column.startswith("info.") else []
        reduction = planned.settings.info_reductions.get(column.removeprefix("info."))
        scoring += [reduction] if reduction and column.startswith("info.") else []
        return [replace(t, id=digest([t.id, scoring])) for t in trials_of([planned])]

    def _to_stop(self, candidates: list[Candidate], rung: int) -> list[Candidate]:
        ranked, count = by_promise(candidates, self.options.objective), len(candidates)
        kept, weaker = ranked[: survivors(count)], ranked[survivors(count) :]
        # Speed shows from the first round on.
        signal = column_of(self.options.objective) in ("steps_per_s", "train_time_s") or any(
            c.updated and has_learned(self._run.store, c.trials, rung, count) for c in ranked
        )
        if self._record.wait_for_signal:
            return stoppable(weaker, kept) if signal else []
        if weaker and not signal:
            self._warn_of_blind_stop(weaker, rung)
        return weaker

    def _warn_of_blind_stop(self, stopped: list[Candidate], rung: int) -> None:
        if rung not in (blind := self._record.blind_stops):
            self._save(blind_stops=sorted([*blind, rung]))
            if not blind:
                manifests = self._run.store.manifests([t.id for c in stopped for t in c.trials])
                real = {manifest.stops[rung].env_steps for manifest in manifests.values()}
                self._run.display.note(f"Warning: {blind_stops(sorted(real))}")

    def _train_to(self, candidates: list[Candidate], rung: int, who: str) -> list[Candidate]:
        """Train every seed up to ``rung``, and return the candidates that could be scored there."""
        store, trials = self._run.store, [trial for e in candidates for trial in e.trials]
        manifests = store.manifests([trial.id for trial in trials])
        if missing := [
            StoredTrial(t, manifests[t.id]) for t in trials if rung not in manifests[t.id].stops
        ]:
            count = len(candidates)
            self._run.display.note(f"{who}: training {count} of them to at least {rung:,} steps.")
            self._run.train(missing, rung)
            self._run.require_stored(trials, lambda manifest: rung in manifest.stops)
            manifests = store.manifests([trial.id for trial in trials])
        for candidate in candidates:
            stops = [manifests[trial.id].stops.get(rung) for trial in candidate.trials]
            summaries = [summary for summary in stops if summary is not None]
            errors = (self._run.session.errors.get(trial.id) for trial in candidate.trials)
            if len(summaries) < len(stops):
                candidate.rung_keys, candidate.score = [], None
                candidate.error = next(filter(None, errors), None)
                self._settle(candidate, "failed")
            elif key := sort_key(summaries, self.options.objective):
                candidate.rung_keys.append(key)
                candidate.env_steps = rung
                candidate.score = score_of(summaries, self.options.objective)
                candidate.train_return = score_of(summaries, "train_return")
                candidate.updated = all(summary.gradient_steps for summary in summaries)
            else:
                column = column_of(self.options.objective)
                candidate.error = f"a seed has no {column} after {rung:,} steps."
                self._settle(candidate, "pruned")
        return [candidate for candidate in candidates if candidate.status == "running"]

    def _settle(
        self, candidate: Candidate, status: Literal["finished", "pruned", "failed"]
    ) -> None:
        """Its seeds stop together. A failed candidate's other seeds are pruned."""
        candidate.status = status
        wanted: Status = "finished" if status == "finished" else "pruned"
        for trial, manifest in self._run.store.manifests([t.id for t in candidate.trials]).items():
            if manifest.status not in (wanted, "failed") and trial not in self._run.session.errors:
                self._run.store.mark(trial, wanted)

    def _trials(self) -> list[Trial[PlannedVariant]]:
        return [trial for candidate in self._distinct.values() for trial in candidate.trials]

    def _save(self, **changes: object) -> None:
        changes["candidates"] = [c.record(number) for number, c in enumerate(self._candidates)]
        self._record = self._record.model_copy(update={**changes, "proposed": self._proposed})
        write_search(self._run.store, self._record)


def _finalists(search: Search, named: Mapping[str, PlannedVariant]) -> list[PlannedVariant]:
    finalists = []
    for name, planned in named.items():
        swept = {d.key: lookup(planned.settings.as_written(), d.key) for d in search.space}
        renamed = replace(planned, name=name, swept=swept, phase="confirm")
        finalists.append(renamed.with_seeds(fresh_seeds(search, planned.settings)))
    return finalists


def _train_finalists(
    run: TrialRunner,
    search: Search,
    finalists: list[PlannedVariant],
    searched: Sequence[Trial[PlannedVariant]],
) -> list[Trial[PlannedVariant]]:
    if search.auto_seeds:
        auto = replace(search.auto_seeds, by=search.settings.objective)
        return run_waves(run, finalists, auto, finalists[0].settings.seeds, searched)
    trials = run.complete(trials_of(finalists), alongside=searched)
    run.require_stored(trials)
    return trials


def _select_best(run: TrialRunner, trials: list[Trial[PlannedVariant]]) -> str | None:
    """Write ``best.yaml`` for the table's first finalist with no failed seed, and name it."""
    stored = StoredSweep.open(run.store)
    (ranking,) = rankings(stored, variant_results(stored), None)
    whole = [s for s in ranking.contenders if len(s.finished) == len(s.trials)]
    if not whole:
        return None
    winner = next(trial.variant for trial in trials if trial.variant.name == whole[0].name)
    write_best(run, winner, {s.name: s.mean(column_of(ranking.by)) for s in whole})
    return winner.name


def _shape(search: SearchRecord) -> str:
    """A stored search's proposals hold only while this stays the same."""
    return search.model_dump_json(include={"method", "objective", "space", "rungs"})
