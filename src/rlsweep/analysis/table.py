"""The results table: a row per variant and baseline. docs/tables.md describes its columns."""

import math
from dataclasses import dataclass
from functools import cached_property

from rlsweep.analysis.baselines import Comparison, baseline_results, comparisons, with_random_row
from rlsweep.analysis.changes import Change, changes
from rlsweep.analysis.games import game_columns
from rlsweep.analysis.loading import trial_rows, variant_results
from rlsweep.analysis.masking import without_secrets
from rlsweep.analysis.paired import Difference
from rlsweep.analysis.ranking import RankedVariant, Ranking, rankings
from rlsweep.analysis.scaling.families import Family, families
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.results.frames import StoredSweep
from rlsweep.results.search import CandidateRecord
from rlsweep.results.seeds import Drop
from rlsweep.spec.metrics import RECORDED, RETURNS, WHOLE_RUN, lower_wins

WITH_INTERVAL = (*RETURNS[:2], "test_return", *RETURNS[2:], "steps_per_s")
MEANS = (*WHOLE_RUN, "env_steps", "gradient_steps", "train_time_s", "startup_time_s")
OF_ROLES = ("return.", "random_return.")


@dataclass(frozen=True)
class Table:
    """A sweep's variants, ranked within each env."""

    stored: StoredSweep
    results: list[VariantResults]
    rankings: list[Ranking]

    @classmethod
    def of(cls, stored: StoredSweep, rank_by: str | None = None) -> "Table":
        stored = without_secrets(stored)
        results = [with_random_row(stored, result) for result in variant_results(stored)]
        return cls(stored, results, rankings(stored, results, rank_by))

    @cached_property
    def candidates(self) -> dict[str, CandidateRecord]:
        """The search's candidate behind each variant, confirmed ones included."""
        search = self.stored.search
        if search is None:
            return {}
        numbered = {candidate.number: candidate for candidate in search.candidates}
        return {c.variant: c for c in search.candidates if c.variant} | {
            f.variant: numbered[f.candidate] for f in search.finalists if f.candidate in numbered
        }

    @cached_property
    def searched(self) -> list[VariantResults]:
        """A search's candidates: those that ran longest first, then by their score."""
        lowest = self.stored.search is not None and lower_wins(self.stored.search.objective)

        def order(result: VariantResults) -> tuple[float, ...]:
            found = self.candidates.get(result.name)
            if found is None or found.score is None:
                return (math.inf,)
            score = found.score if lowest else -found.score
            return found.status != "finished", -found.env_steps, score

        return sorted((s for s in self.results if s.variant.phase == "search"), key=order)

    @cached_property
    def entries(self) -> list[RankedVariant]:
        ranked = [entry for ranking in self.rankings for entry in ranking.entries]
        return ranked + [RankedVariant(result) for result in self.searched]

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return [found for ranking in self.rankings for found in comparisons(self.stored, ranking)]

    @cached_property
    def gains(self) -> dict[VariantResults, Difference]:
        """For each baseline's row, how far the top variant on its env is ahead of it."""
        return {b: gain for found in self.comparisons for b, gain in found.gains.items()}

    def baselines(self, result: VariantResults) -> list[VariantResults]:
        """Those on a variant's scoring env and seeds, best first."""
        return baseline_results(self.stored, result)

    def standings_of(self, ranking: Ranking) -> list[RankedVariant]:
        """A ranking's entries and its baselines, with the verdicts that take in both."""
        own = [found for found in self.comparisons if found.ranking is ranking]
        if len(own) == 1:
            return own[0].standings
        return ranking.entries + [RankedVariant(b) for found in own for b in found.baselines]

    @cached_property
    def standings(self) -> list[RankedVariant]:
        """What each of ``rows`` is about."""
        ranked = [entry for ranking in self.rankings for entry in self.standings_of(ranking)]
        return ranked + [RankedVariant(result) for result in self.searched]

    @cached_property
    def dropped(self) -> dict[str, Drop]:
        """The variants that ``seeds: auto`` gave no more seeds."""
        return {
            n: d for r in self.rankings if r.sequential for n, d in r.sequential.dropped.items()
        }

    @cached_property
    def families(self) -> list[Family]:
        return families(self.results)

    @cached_property
    def changes(self) -> dict[str, Change]:
        return {change.name: change for change in changes(self.stored)}

    @cached_property
    def _scored_apart(self) -> bool:
        return any(result.variant.scoring_env != result.variant.env for result in self.results)

    def takes_turns(self, result: VariantResults) -> bool:
        """Whether its env is a turn-based game."""
        env = self.stored.sweep.envs.get(result.variant.env_key)
        return bool(result.is_game and env and env.recipe.get("facts", {}).get("turn_based"))

    def search_steps(self, candidate: CandidateRecord) -> int:
        """The steps that it had really run when scored. A trial stops at the end of a round."""
        asked, manifests = candidate.env_steps, self.stored.manifests
        own = (t for s in self.searched if s.name == candidate.variant for t in s.trials)
        stops = (manifests[trial["trial"]].stops.get(asked) for trial in own)
        return max((summary.env_steps for summary in stops if summary), default=asked)

    def rows(self) -> list[Row]:
        recorded = [c for c in self.stored.trials if c.startswith((*RECORDED, *OF_ROLES))]
        rows = [self._row(entry, recorded) for entry in self.standings]
        if not any(entry.result.baseline for entry in self.standings):
            return rows
        return [
            self._with_baselines(e.result, row) for e, row in zip(self.standings, rows, strict=True)
        ]

    def trial_rows(self) -> list[Row]:
        """A row per trial, in the order of their variants."""
        place = {entry.result.name: n for n, entry in enumerate(self.entries)}
        return sorted(trial_rows(self.stored), key=lambda t: (place[t["variant"]], t["seed"]))

    def _with_baselines(self, result: VariantResults, row: Row) -> Row:
        if result.baseline:
            # The rest is that of the variant whose envs it played.
            kept = ("variant", "env", "scoring_env", "verdict", "seeds", "success_rate", "cut_rate")
            counts = ("failed", "pruned", "unfinished", "oversubscribed", "resumed")
            scores = ("final_return", "best_return", "test_return", *RECORDED)
            row = {
                k: v if k in kept + counts or k.startswith(scores) else None for k, v in row.items()
            }
            row |= {"env": result.variant.scoring_env, **game_columns(result)}
        gain = self.gains.get(result)
        ends = (gain.low, gain.high) if gain and gain.bounded else (None, None)
        figures = zip(
            ("rl_gain", "rl_gain_low", "rl_gain_high"), (gain and gain.mean, *ends), strict=True
        )
        return row | {"baseline": result.baseline, **dict(figures)}

    def _row(self, entry: RankedVariant, recorded: list[str]) -> Row:
        result, variant = entry.result, entry.result.variant
        row: Row = {
            "variant": variant.name,
            "group": variant.group,
            "env": variant.env,
            "algorithm": variant.algorithm,
            "workers": variant.workers,
            **{key: result.settings.get(key) for key in self.stored.swept_keys if key != "env"},
            "rank": entry.rank,
            "verdict": entry.verdict,
            "more_seeds": entry.more_seeds,
            "same_as": result.same_as,
            "seeds": len(result.finished),
            "failed": result.count("failed"),
            "pruned": result.count("pruned"),
            "unfinished": result.count("pending", "running", "interrupted"),
        }
        if self._scored_apart:
            row["scoring_env"] = variant.scoring_env
        if version := self.stored.versions.get(variant.name):
            change = self.changes.get(variant.name)
            row |= {"date": version.date, "changed": change and change.summary}
        if self.stored.search is not None:
            candidate = self.candidates.get(variant.name)
            row["phase"] = variant.phase
            row["search_score"] = candidate.score if candidate else None
            row["search_env_steps"] = self.search_steps(candidate) if candidate else None
        if self.stored.auto_seeds is not None:
            drop = self.dropped.get(result.original)
            row["dropped_by"] = drop and drop.by
        for column in WITH_INTERVAL:
            if column != "test_return" or column in self.stored.trials:
                row |= interval_columns(result, column)
        if result.is_game:
            row |= interval_columns(result, "match_return") | interval_columns(result, "rating")
            row |= {"match_points": result.mean("match_points"), **game_columns(result)}
        row |= {column: result.mean(column) for column in ("success_rate", "cut_rate", *recorded)}
        row["actions"], row["reached"] = result.actions, result.reached
        row |= {column: result.mean(column) for column in MEANS}
        return row | {flag: result.flagged(flag) for flag in ("oversubscribed", "resumed")}


def interval_columns(result: VariantResults, column: str) -> Row:
    found = result.estimate(column)
    figures = (found.mean, found.low, found.high) if found else (None, None, None)
    return dict(zip((column, f"{column}_low", f"{column}_high"), figures, strict=True))
