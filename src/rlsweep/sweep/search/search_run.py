"""The course of a search: waves of candidates, thinned rung by rung, then confirmation.

Every run plays the search from its start. Scores that the store already holds cost nothing, so
that is all that resuming, or adding candidates, takes.
"""

from dataclasses import replace
from typing import Literal

from rlsweep.errors import InputError, RlsweepError
from rlsweep.planning.trials import PlannedVariant, Trial, digest, plan_variant, trials_of
from rlsweep.results.records import Status
from rlsweep.results.search import Finalist, SearchRecord, write_search
from rlsweep.spec.layers import lookup
from rlsweep.sweep.missing import Standing
from rlsweep.sweep.search.best import write_best
from rlsweep.sweep.search.candidates import Candidate, by_promise, merit_of, score_of
from rlsweep.sweep.search.proposals import Proposals
from rlsweep.sweep.search.schedule import WAVE, fresh_seeds, rungs, survivors
from rlsweep.sweep.search.space import candidate_variant
from rlsweep.sweep.trial_runner import TrialRunner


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

    def wave(self, numbers: range) -> None:
        known = len(self._distinct)
        self._candidates += [self._enter(number) for number in numbers]
        alive = list(self._distinct.values())[known:]
        self._run.index.write(self._trials())
        self._save()
        for rung in self._rungs:
            alive = self._climb(alive, rung, f"Candidates {numbers[0]} to {numbers[-1]}")
            last = rung == self._rungs[-1]
            kept = by_promise(alive, self.options.objective)[: survivors(len(alive))]
            for candidate in alive:
                if last or candidate not in kept:
                    self._settle(candidate, "finished" if last else "pruned")
            alive = [candidate for candidate in alive if candidate.status == "running"]
            self._save()
        for number in numbers:
            candidate = self._candidates[number]
            merits = [merit for merit, _ in candidate.merits]
            self._proposals.tell(number, merits, candidate.status == "finished")

    def confirm(self) -> set[str]:
        ranked = sorted(self._distinct.values(), key=lambda e: e.progress, reverse=True)
        top = [candidate for candidate in ranked if candidate.merits][: self.options.confirm.top]
        if not top:
            raise RlsweepError(
                f"No candidate could be scored. The first: {self._candidates[0].error}"
            )
        numbers = [self._candidates.index(candidate) for candidate in top]
        named = {f"confirm-{n:02}": e.trials[0].planned for n, e in zip(numbers, top, strict=True)}
        variants = [
            self._on_fresh_seeds(*pair) for pair in {**named, "baseline": self._baseline}.items()
        ]
        finalists = [
            Finalist(variant=variant.name, candidate=number, settings=dict(variant.variant.swept))
            for variant, number in zip(variants, [*numbers, None], strict=True)
        ]
        order = sorted(
            range(len(self._candidates)), key=lambda n: self._candidates[n].progress, reverse=True
        )
        importance = self._proposals.importance(order)
        self._save(finalists=finalists, importance=importance)
        self._run.display.note(f"Confirming {', '.join(named)} and the baseline on fresh seeds.")
        trials = self._run.complete(trials_of(variants), alongside=self._trials())

        manifests = self._run.store.manifests([trial.id for trial in trials])
        confirmed = {}
        for variant in variants:
            own = [manifests[trial.id] for trial in trials if trial.planned is variant]
            if all(manifest.status == "finished" for manifest in own):
                confirmed[variant.name] = [manifest.summary for manifest in own]
        merits = {
            n: m for n in named if (m := merit_of(confirmed.get(n, []), self.options.objective))
        }
        if merits:
            winner = max(merits, key=lambda name: merits[name])
            scores = {
                name: score_of(found, self.options.objective) for name, found in confirmed.items()
            }
            write_best(self._run, next(v for v in variants if v.name == winner), scores)
            self._save(finalists=finalists, importance=importance, winner=winner)
        return set(manifests)

    def _enter(self, number: int) -> Candidate:
        plan, values, name = self._run.plan, self._proposals.ask(), f"candidate-{number:02}"
        try:
            variant = candidate_variant(plan.experiment, plan.defaults, name, values)
            planned = plan_variant(variant, self._baseline.facts, plan.engine, "search")
        except InputError as error:
            self._run.display.note(f"{name} is invalid and counts as bad: {error.cause}")
            return Candidate(None, values, status="invalid", error=error.cause)
        # Scores decide what is proposed next, so trials scored in another way are other trials.
        scoring = [self._rungs, planned.settings.as_written()["evaluation"], planned.target_return]
        trials = [replace(t, id=digest([t.id, scoring])) for t in trials_of([planned])]
        return self._distinct.setdefault(
            planned.identity, Candidate(name, dict(variant.swept), trials)
        )

    def _climb(self, candidates: list[Candidate], rung: int, who: str) -> list[Candidate]:
        """Train every seed up to ``rung``, and return the candidates that could be scored there."""
        store, trials = self._run.store, [trial for e in candidates for trial in e.trials]
        manifests = store.manifests([trial.id for trial in trials])
        if missing := [
            Standing(t, manifests[t.id]) for t in trials if rung not in manifests[t.id].stops
        ]:
            self._run.display.note(f"{who}: training {len(candidates)} to {rung:,} steps.")
            self._run.train(missing, rung)
            manifests = store.manifests([trial.id for trial in trials])
        for candidate in candidates:
            stops = [manifests[trial.id].stops.get(rung) for trial in candidate.trials]
            summaries = [summary for summary in stops if summary is not None]
            errors = (self._run.session.errors.get(trial.id) for trial in candidate.trials)
            if len(summaries) < len(stops):
                candidate.merits, candidate.score, candidate.error = (
                    [],
                    None,
                    next(filter(None, errors), None),
                )
                self._settle(candidate, "failed")
            elif merit := merit_of(summaries, self.options.objective):
                candidate.merits.append(merit)
                candidate.env_steps, candidate.score = (
                    rung,
                    score_of(summaries, self.options.objective),
                )
                candidate.train_return = score_of(summaries, "train_return")
            else:
                candidate.error = f"a seed finished no episode in {rung:,} steps."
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

    def _on_fresh_seeds(self, name: str, planned: PlannedVariant) -> PlannedVariant:
        seeds = fresh_seeds(self._search, self._baseline.settings)
        settings = planned.settings.model_copy(update={"seeds": seeds})
        swept = {d.key: lookup(settings.as_written(), d.key) for d in self._search.space}
        variant = replace(planned.variant, name=name, settings=settings, swept=swept)
        return replace(planned, variant=variant, phase="confirm")

    def _trials(self) -> list[Trial]:
        return [trial for candidate in self._distinct.values() for trial in candidate.trials]

    def _save(self, **outcome: object) -> None:
        write_search(
            self._run.store.folder,
            SearchRecord.model_validate(
                {
                    "method": self.options.method,
                    "objective": self.options.objective,
                    "space": {d.key: {d.kind: list(d.values)} for d in self._search.space},
                    "rungs": self._rungs,
                    "candidates": [e.record(number) for number, e in enumerate(self._candidates)],
                    **outcome,
                }
            ),
        )
