"""The results table: a row per variant. docs/tables.md describes its columns."""

import math
from dataclasses import dataclass
from functools import cached_property

from rlsweep.analysis.ranking import LOWER_WINS, RETURNS, Ranking, Standing, rankings
from rlsweep.analysis.samples import WHOLE_RUN, Row, Sample, samples_of, trial_rows
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import Candidate

WITH_INTERVAL = (*RETURNS, "steps_per_s")
MEANS = (*WHOLE_RUN, "env_steps", "gradient_steps", "train_time_s", "startup_time_s")


@dataclass(frozen=True)
class Table:
    """A sweep's variants, ranked within each env."""

    stored: StoredSweep
    samples: list[Sample]
    rankings: list[Ranking]

    @classmethod
    def of(cls, stored: StoredSweep, rank_by: str | None = None) -> "Table":
        samples = samples_of(stored)
        return cls(stored, samples, rankings(stored, samples, rank_by))

    @cached_property
    def candidates(self) -> dict[str, Candidate]:
        """The search's candidate behind each variant, confirmed ones included."""
        search = self.stored.search
        if search is None:
            return {}
        numbered = {candidate.number: candidate for candidate in search.candidates}
        return {c.variant: c for c in search.candidates if c.variant} | {
            f.variant: numbered[f.candidate] for f in search.finalists if f.candidate in numbered
        }

    @cached_property
    def searched(self) -> list[Sample]:
        """A search's candidates: those that ran longest first, then by their score."""
        lower_wins = self.stored.search is not None and self.stored.search.objective in LOWER_WINS

        def order(sample: Sample) -> tuple[float, ...]:
            found = self.candidates.get(sample.name)
            if found is None or found.score is None:
                return (math.inf,)
            score = found.score if lower_wins else -found.score
            return found.status != "finished", -found.env_steps, score

        return sorted((s for s in self.samples if s.variant.phase == "search"), key=order)

    @cached_property
    def standings(self) -> list[Standing]:
        ranked = [standing for ranking in self.rankings for standing in ranking.standings]
        return ranked + [Standing(sample) for sample in self.searched]

    def rows(self) -> list[Row]:
        recorded = [c for c in self.stored.trials if c.startswith(("outcome.", "info."))]
        return [self._row(standing, recorded) for standing in self.standings]

    def trial_rows(self) -> list[Row]:
        """A row per trial, in the order of their variants."""
        place = {standing.sample.name: n for n, standing in enumerate(self.standings)}
        return sorted(trial_rows(self.stored), key=lambda t: (place[t["variant"]], t["seed"]))

    def _row(self, standing: Standing, recorded: list[str]) -> Row:
        sample, variant = standing.sample, standing.sample.variant
        row: Row = {
            "variant": variant.name,
            "group": variant.group,
            "env": variant.env,
            "algorithm": variant.algorithm,
            "workers": variant.workers,
            **{key: sample.settings.get(key) for key in self.stored.swept_keys if key != "env"},
            "rank": standing.rank,
            "verdict": standing.verdict,
            "more_seeds": standing.more_seeds,
            "same_as": sample.same_as,
            "seeds": len(sample.finished),
            "failed": sample.count("failed"),
            "pruned": sample.count("pruned"),
            "unfinished": sample.count("pending", "running", "interrupted"),
        }
        if self.stored.search is not None:
            candidate = self.candidates.get(variant.name)
            row["phase"] = variant.phase
            row["search_score"] = candidate.score if candidate else None
            row["search_env_steps"] = candidate.env_steps if candidate else None
        for column in WITH_INTERVAL:
            row |= interval_columns(sample, column)
        row |= {column: sample.mean(column) for column in ("success_rate", *recorded)}
        row["reached"] = sample.reached
        row |= {column: sample.mean(column) for column in MEANS}
        return row | {flag: sample.flagged(flag) for flag in ("oversubscribed", "resumed")}


def interval_columns(sample: Sample, column: str) -> Row:
    found = sample.estimate(column)
    figures = (found.mean, found.low, found.high) if found else (None, None, None)
    return dict(zip((column, f"{column}_low", f"{column}_high"), figures, strict=True))
