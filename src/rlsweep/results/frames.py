"""A results folder as pandas DataFrames."""

import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from rlsweep.results.live import manifests_so_far, rows_so_far
from rlsweep.results.matches import games_of, match_frame
from rlsweep.results.migrations.trials import lifted_manifest
from rlsweep.results.records import Kind, Manifest, Opponent, Summary, SweepRecord, VariantRecord
from rlsweep.results.scores import Rows, Score, read_scores, scores_of
from rlsweep.results.search import SearchRecord, read_search
from rlsweep.results.seeds import SeedsRecord, read_seeds
from rlsweep.results.store import Store
from rlsweep.spec.layers import lookup
from rlsweep.spec.settings import RANDOM
from rlsweep.spec.trial import Trial

COLUMNS: dict[Kind, list[str]] = {
    "episodes": [
        "env_steps",
        "wall_time_s",
        "env_index",
        "episode_return",
        "episode_length",
        "terminated",
    ],
    "iterations": [
        "env_steps",
        "wall_time_s",
        "gradient_steps",
        "sample_time_s",
        "learn_time_s",
        "sync_time_s",
    ],
    "evaluations": ["env_steps", "kind", "episode_return", "episode_length"],
}
SCORE_COLUMNS = [
    *("baseline", "trial", "split", "env", "seed", "episode"),
    *("episode_return", "episode_length", "trajectory"),
]
_NUMBERS = [
    name
    for name, info in Summary.model_fields.items()
    if info.annotation in (float | None, int | None)
]
_TIMINGS = [name for name in _NUMBERS if name.endswith("_s")]
_RANDOM = Opponent(RANDOM, RANDOM)


@dataclass(frozen=True)
class Origin:
    """One variant as it once ran."""

    store: Store
    sweep: SweepRecord
    folder: str
    """A short name for its folder, if there are several."""
    name: str
    age: str
    """Such as "earlier 1"; empty if the experiment file still asks for it."""
    date: str

    def sources(self, env_key: str) -> dict[str, bytes]:
        return self.store.sources(self.sweep, env_key) if env_key in self.sweep.envs else {}

    def source_hash(self, env_key: str) -> str | None:
        return self._recipe(env_key).get("facts", {}).get("source_hash")

    def task(self, env_key: str) -> str:
        """Equal for envs with the same code and options. Their keys also cover ``record_info``."""
        if not (recipe := self._recipe(env_key)):
            return env_key
        options = [recipe["blueprint"][key] for key in ("config", "wrappers", "max_episode_steps")]
        task = [recipe["facts"]["name"], self.source_hash(env_key), options]
        return json.dumps(task, sort_keys=True)

    def _recipe(self, env_key: str) -> dict[str, Any]:
        return self.sweep.envs[env_key].recipe if env_key in self.sweep.envs else {}


@dataclass(frozen=True)
class StoredSweep:
    """A folder's index and summaries at one moment. Episodes are read only when asked for."""

    store: Store
    sweep: SweepRecord
    manifests: dict[str, Manifest]
    search: SearchRecord | None = None
    auto_seeds: SeedsRecord | None = None
    homes: dict[str, tuple[Store, str]] = field(default_factory=dict)
    """Where several folders are read as one: each trial's store, and its id there."""
    versions: dict[str, Origin] = field(default_factory=dict)
    """Likewise, and with earlier trials: where each variant comes from, oldest first."""

    @classmethod
    def open(cls, store: Store) -> "StoredSweep":
        sweep = store.sweep()
        manifests = read_manifests(store, sweep.trials)
        for trial in sweep.trials:
            if (manifest := manifests[trial.id]).workers not in (None, trial.variant.workers):
                untimed = manifest.summary.model_copy(update=dict.fromkeys(_TIMINGS))
                manifests[trial.id] = manifest.model_copy(update={"summary": untimed})
        searched = any(variant.phase != "sweep" for variant in sweep.variants)
        search = read_search(store) if searched else None
        return cls(store, sweep, manifests, search, read_seeds(store))

    @cached_property
    def variants(self) -> dict[str, VariantRecord]:
        return {variant.name: variant for variant in self.sweep.variants}

    @cached_property
    def baselines_by_key(self) -> dict[str, dict[str, str]]:
        """By scoring key, those of all the variants that have it."""
        found: dict[str, dict[str, str]] = {}
        for variant in self.sweep.variants:
            found.setdefault(variant.scoring_key, {}).update(variant.baselines)
        return found

    @cached_property
    def swept_keys(self) -> list[str]:
        return list(dict.fromkeys(key for v in self.sweep.variants for key in v.swept))

    @cached_property
    def trials(self) -> pd.DataFrame:
        frame = pd.DataFrame([self._row(trial) for trial in self.sweep.trials])
        if any(trial.variant.test_key for trial in self.sweep.trials):
            tested = self.scores.groupby("trial")["episode_return"].mean()
            after = list(frame.columns).index("best_return") + 1
            frame.insert(after, "test_return", frame["trial"].map(tested).astype(float))
        if any(trial.variant.panel for trial in self.sweep.trials):
            games = match_frame(self._stored_games(of_trials=True))
            games = games[~games["trial"].isin(self._short_of_games)].groupby("trial")
            for name, column in (("match_points", "points"), ("match_return", "episode_return")):
                means = frame["trial"].map(games[column].mean()).astype(float)
                frame.insert(list(frame.columns).index("final_return"), name, means)
        return frame.astype(dict.fromkeys(_NUMBERS, float)) if len(frame) else frame

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each episode of a baseline, and of a trial's best policy on the test env.

        A row has either ``baseline`` or ``trial``. Rows with the same ``split``, ``env``, ``seed``
        and ``episode`` began alike, and on the validation split so did the trials' final episodes.
        A baseline that lacks a seed is left out there, as its mean would be of other episodes.
        """
        partial = {(s.baseline, s.split, s.env) for s in self.unscored if s.baseline is not None}
        episodes = {
            (score.baseline, trial, score.split, score.env, score.seed, episode): row
            for (trial, score), rows in self._scores.items()
            if (score.baseline, score.split, score.env) not in partial and not score.opponent
            for episode, row in enumerate(rows or ())
        }
        rows = [row | dict(zip(SCORE_COLUMNS, key, strict=False)) for key, row in episodes.items()]
        frame = pd.DataFrame(rows)
        frame = frame.reindex(columns=list(dict.fromkeys([*SCORE_COLUMNS, *frame.columns])))
        return frame.astype({"baseline": object, "trial": object, "episode_return": float})

    def scores_by(self, *players: str | tuple[str, str, str]) -> pd.DataFrame:
        """The rows of ``scores`` of these trials, or baselines as (name, split, env)."""
        return self.scores.iloc[[n for player in players for n in self._places.get(player, ())]]

    @cached_property
    def _places(self) -> dict[Hashable, Any]:
        by = self.scores.groupby
        return {**by("trial").indices, **by(["baseline", "split", "env"]).indices}

    @cached_property
    def matches(self) -> pd.DataFrame:
        """A row for each game of a trial against random play, a baseline or another trial."""
        games: list[dict[str, Any]] = []
        for trial in (trial for trial in self.sweep.trials if trial.variant.sides):
            if self.manifests[trial.id].summary.side_outcomes:
                rows = self.trial_rows(trial.id, "evaluations")
                final: Any = rows[rows["kind"] == "final"].to_dict("records") if len(rows) else []
                games += games_of(trial, "validation", _RANDOM, final)
        games += [*self._stored_games(of_trials=False), *self._stored_games(of_trials=True)]
        return match_frame(games)

    def _stored_games(self, of_trials: bool) -> Iterator[dict[str, Any]]:
        trials = {trial.id: trial for trial in self.sweep.trials if trial.variant.sides}
        # Where several folders are read as one, ids and names may have changed.
        moved = {(store.folder.location, old): key for key, (store, old) in self.homes.items()}
        for (key, score), rows in self._scores.items():
            other = score.opponent or _RANDOM
            if rows and key in trials and bool(other.trial) == of_trials:
                home = self.homes.get(key, (self.store,))[0].folder.location
                if now := trials.get(moved.get((home, other.trial or ""), other.trial or "")):
                    other = other._replace(name=now.variant.name, trial=now.id)
                yield from games_of(trials[key], score.split, other, rows)

    @cached_property
    def _short_of_games(self) -> set[str | None]:
        """The trials that have yet to play some of their panel."""
        unplayed = ((key, s.opponent) for (key, s), rows in self._scores.items() if rows is None)
        return {key for key, other in unplayed if other and other.trial}

    @cached_property
    def unscored(self) -> list[Score]:
        """What finished trials call for and the folder lacks: it failed, or is yet to be played."""
        return [score for (_, score), rows in self._scores.items() if rows is None]

    @cached_property
    def _scores(self) -> dict[tuple[str | None, Score], Rows | None]:
        stores: dict[tuple[str | None, Score], Store] = {}
        # Scores against different panels, of two folders or of an earlier run, do not compare.
        variants = self.variants.values()
        panels = {v.scoring_key: v.panel for v in variants if v.panel}
        for trial in self.sweep.trials:
            store, key = self.homes.get(trial.id, (self.store, trial.id))
            if trial.variant.panel not in ([], panels.get(trial.variant.scoring_key)):
                trial = replace(trial, variant=trial.variant.model_copy(update={"panel": []}))
            for score in scores_of(replace(trial, id=key), self.manifests[trial.id]):
                stores[trial.id if score.baseline is None else None, score] = store
        # Folders may differ in what a name stands for. One row must not mix two players.
        newest = {(s.baseline, s.split, s.env): s.player for _, s in stores}
        keys = [(t, s) for t, s in stores if t or newest[s.baseline, s.split, s.env] == s.player]
        return dict(zip(keys, self.score_rows([(stores[k], k[1]) for k in keys]), strict=True))

    def score_rows(self, wanted: list[tuple[Store, Score]]) -> list[Rows | None]:
        return read_scores(wanted)

    def trial_rows(self, trial: str, kind: Kind, columns: list[str] | None = None) -> pd.DataFrame:
        store, key = self.homes.get(trial, (self.store, trial))
        known = self.manifests.get(trial)
        finished = known if known and known.status == "finished" else None
        return rows_so_far(store, key, kind, columns, finished)

    def rows(self, kind: Kind) -> pd.DataFrame:
        """Every trial's records of one kind, in one frame."""
        parts = [self.trial_rows(t.id, kind).assign(trial=t.id) for t in self.sweep.trials]
        parts = [part for part in parts if len(part)]
        frame = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
        return frame.reindex(columns=list(dict.fromkeys(["trial", *COLUMNS[kind], *frame.columns])))

    def _row(self, trial: Trial[VariantRecord]) -> dict[str, Any]:
        variant, manifest = self.variants[trial.variant.name], self.manifests[trial.id]
        status, summary = manifest.status, manifest.summary
        if status == "finished" and summary.env_steps < variant.steps:
            # `steps` was raised, and the trial has not gone on yet.
            status = "interrupted"
        return {
            "trial": trial.id,
            "variant": variant.name,
            "group": variant.group,
            "seed": trial.seed,
            "status": status,
            "engine": variant.engine,
            "algorithm": variant.algorithm,
            "workers": variant.workers,
            **{key: _setting(variant, key) for key in self.swept_keys},
            "env": variant.env,
            **summary_columns(summary),
            "error": manifest.error,
        }


def read_manifests(store: Store, trials: Sequence[Trial[VariantRecord]]) -> dict[str, Manifest]:
    stored = store.manifests([trial.id for trial in trials])
    manifests = {trial.id: lifted_manifest(store, trial, stored[trial.id]) for trial in trials}
    return manifests_so_far(store, manifests)


def summary_columns(summary: Summary) -> dict[str, Any]:
    figures = summary.model_dump(exclude={"trends", "lessons", "ratings"})
    returns, at_random = figures.pop("returns"), figures.pop("random_returns")
    sides = figures.pop("side_outcomes")
    outcomes, info = figures.pop("outcomes"), figures.pop("final_info")
    return {
        **figures,
        **{f"outcome.{name}": share for name, share in outcomes.items()},
        **{f"{name}.{side}": share for side, own in sides.items() for name, share in own.items()},
        **{f"return.{name}": mean for name, mean in returns.items()},
        **{f"random_return.{name}": mean for name, mean in at_random.items()},
        **{f"info.{key}": mean for key, mean in info.items()},
    }


def _setting(variant: VariantRecord, key: str) -> Any:
    """A key that only another group sweeps still has a value here, unless it does not apply."""
    if key in variant.swept:
        return variant.swept[key]
    return lookup(variant.settings, key)
