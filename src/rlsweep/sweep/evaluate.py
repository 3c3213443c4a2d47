"""What scoring stored policies again finds: the figures, and the notes to read them with."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlsweep.errors import RlsweepError
from rlsweep.evaluation.video import check_video_path, film, render_modes
from rlsweep.networks.policy import Policy
from rlsweep.redaction import masked_text
from rlsweep.results.frames import StoredSweep
from rlsweep.results.matches import with_panels
from rlsweep.results.outputs import writing
from rlsweep.results.records import Kind, VariantRecord
from rlsweep.results.scores import Score, scores_of
from rlsweep.results.store import Store
from rlsweep.results.summary import score_figures
from rlsweep.spec.settings import RANDOM
from rlsweep.spec.trial import Trial
from rlsweep.sweep.rescoring import Rescoring, Rows, are_identical
from rlsweep.sweep.stored_policies import WHICH, find_trial, policy_of

_CHOSEN = (
    "was chosen on this evaluation env, so its data is not held out, and it may score too high."
)
_USE_LAST = "`--checkpoint last` gives a policy that it did not choose."
_ONE_EPISODE = "so they count as one. Randomise the env's reset, or try --sample."


@dataclass(frozen=True)
class Rescored(StoredSweep):
    """Results whose final episodes, of trials and baselines, are new ones and not the folder's."""

    finals: dict[str, Rows] = field(default_factory=dict)
    baselines: dict[Score, Rows | None] = field(default_factory=dict)

    @property
    def ranked_by(self) -> str:
        return "match_return" if all(v.panel for v in self.sweep.variants) else "final_return"

    def score_rows(self, wanted: list[tuple[Store, Score]]) -> list[Rows | None]:
        return [self.baselines.get(score) for _, score in wanted]

    def trial_rows(self, trial: str, kind: Kind, columns: list[str] | None = None) -> pd.DataFrame:
        if kind != "evaluations" or trial not in self.finals:
            return super().trial_rows(trial, kind, columns)
        stored, steps = super().trial_rows(trial, kind), self.manifests[trial].summary.env_steps
        earlier = [stored[~stored["kind"].isin(["final", "best"])]] if len(stored) else []
        final = pd.DataFrame(self.finals[trial]).assign(kind="final", env_steps=steps)
        rows = pd.concat([*earlier, final], ignore_index=True)
        return rows if columns is None else rows.filter(columns)


def evaluate_trial(
    scoring: Rescoring, trial_id: str | None, checkpoint: str
) -> tuple[Rows, list[str]]:
    """A row for a trial, by default the top one, then one per baseline; and the notes.

    In a game every row is the trial's, against random play and then against each baseline.
    """
    store, sets = scoring.store, scoring.changes
    trial = find_trial(store, trial_id, checkpoint)
    variant, policy = trial.variant, scoring.policy(trial, checkpoint)
    rows, summary = scoring.play(trial, policy), store.manifest(trial.id).summary
    recorded = summary.best_return if checkpoint == "best" else summary.final_return
    if sets or (
        scoring.sample and variant.greedy and policy_of(store, trial.id, checkpoint).greedy
    ):
        recorded = None  # It is a score of another kind.
    names = {
        "trial": trial.id,
        "variant": masked_text(variant.name),
        "seed": trial.seed,
        "checkpoint": checkpoint,
    }
    record_info = scoring.env(variant).record_info
    how = "greedy actions (no exploration)" if policy.greedy else "sampled actions"
    where = variant.scoring_env.removesuffix(" (sampled)")
    where += f", changed by {', '.join(sets)}" if sets else ""
    notes = [f"This is the {checkpoint} policy, with {how}, on {where}. {WHICH[checkpoint]}"]
    if scoring.chose(trial, checkpoint):
        notes.append(f"This policy {_CHOSEN} {_USE_LAST}")
    elif trial_id is None and len(store.sweep().trials) > 1 and scoring.is_held_out(variant):
        notes.append(f"This trial {_CHOSEN} `--all` scores every trial.")
    if are_identical(rows):
        notes.append(f"All {scoring.episodes} episodes are identical, {_ONE_EPISODE}")
    if variant.sides:
        games, left_out = _against_baselines(scoring, trial, policy)
        notes.append("Against each opponent, it takes each side in turn.")
        return [
            names | {"opponent": name} | _game_figures(played, record_info)
            for name, played in {RANDOM: rows, **games}.items()
        ], [*notes, *left_out]
    row = names | _figures(rows, recorded, record_info)
    baselines, left_out = scoring.play_baselines(trial)
    others = [
        {**dict.fromkeys(row), "variant": name, "seed": trial.seed}
        | _figures(played, None, record_info)
        for name, played in baselines.items()
    ]
    if others:
        notes.append("The rows without a trial are baselines, which played the same episodes.")
    return [row, *others], [*notes, *left_out]


def _against_baselines(
    scoring: Rescoring, trial: Trial[VariantRecord], policy: Policy
) -> tuple[dict[str, Rows], list[str]]:
    """A game's episodes against each, and a note on each that could not play."""
    games, notes = {}, []
    for name in (name for name in trial.variant.baselines if name != RANDOM):
        try:
            games[name] = scoring.play_against(trial, policy, name)
        except RlsweepError as error:
            notes.append(f"The baseline {name} is left out. {error}")
    return games, notes


def evaluate_all(scoring: Rescoring, checkpoint: str) -> tuple[Rescored, list[str]]:
    """The results with every finished trial's new scores, and their notes."""
    stored, played = scoring.play_all(checkpoint)
    trials = (trial for trial in scoring.store.sweep().trials if trial.id in played)
    how = ", ".join(
        [f"{scoring.episodes} episodes", *["sampling"] * scoring.sample, *scoring.changes]
    )
    notes = [
        f"These final scores are of each trial's {checkpoint} policy, on {how}. "
        "The folder is not changed."
    ]
    if chosen := sum(scoring.chose(trial, checkpoint) for trial in trials):
        notes.append(f"In {chosen} of {len(played)} trials the policy {_CHOSEN} {_USE_LAST}")
    if same := sum(map(are_identical, played.values())):
        notes.append(
            f"In {same} of {len(played)} trials all episodes are identical, {_ONE_EPISODE}"
        )
    rescored, left_out = _with_baselines(scoring, stored, played, checkpoint)
    return _with_matches(scoring, rescored, checkpoint), [*notes, *left_out]


def _with_matches(scoring: Rescoring, rescored: Rescored, checkpoint: str) -> Rescored:
    """A game's trials play their panel anew."""
    recorded = {trial.id: trial for trial in scoring.store.sweep().trials}
    policy = cache(lambda key: scoring.policy(recorded[key], checkpoint))
    sweep, games = with_panels(rescored.sweep, rescored.manifests), dict(rescored.baselines)
    for trial in sweep.trials:
        for score in scores_of(trial, rescored.manifests[trial.id]):
            if score.opponent and (other := score.opponent.trial):
                players = policy(trial.id), policy(other)
                games[score] = scoring.play_match(recorded[trial.id], *players, score.episodes)
    return replace(rescored, sweep=sweep, baselines=games)


def _with_baselines(
    scoring: Rescoring, stored: StoredSweep, played: dict[str, Rows], checkpoint: str
) -> tuple[Rescored, list[str]]:
    """Each plays once for each env and seed. Returns the notes on those that could not."""
    recorded = {trial.id: trial for trial in scoring.store.sweep().trials}
    variants, failed = dict(stored.variants), set[tuple[str | None, str]]()
    scores: dict[Score, Rows | None] = {}
    notes: list[str] = []
    for trial in (trial for trial in stored.sweep.trials if trial.id in played):
        own = _asking(trial.variant, recorded[trial.id].variant.baselines, scoring.episodes)
        wanted = list(scores_of(replace(trial, variant=own), stored.manifests[trial.id]))
        if opposed := {score: score.opponent.name for score in wanted if score.opponent}:
            policy = scoring.policy(recorded[trial.id], checkpoint)
            games, left_out = _against_baselines(scoring, recorded[trial.id], policy)
            scores |= {score: games.get(name) for score, name in opposed.items()}
            failed |= {(name, score.env) for score, name in opposed.items() if name not in games}
            wanted, notes = [score for score in wanted if not score.opponent], notes + left_out
        if any(score not in scores for score in wanted):
            found, left_out = scoring.play_baselines(recorded[trial.id])
            scores |= {score: found.get(str(score.baseline)) for score in wanted}
            failed |= {(score.baseline, score.env) for score in wanted if not scores[score]}
            notes += left_out
        variants[own.name] = own
    for name, own in variants.items():
        kept = {b: each for b, each in own.baselines.items() if (b, own.scoring_key) not in failed}
        variants[name] = own.model_copy(update={"baselines": kept})
    trials = [replace(trial, variant=variants[trial.variant.name]) for trial in stored.sweep.trials]
    sweep = stored.sweep.model_copy(update={"variants": [*variants.values()], "trials": trials})
    rescored = Rescored(stored.store, sweep, stored.manifests, finals=played, baselines=scores)
    return rescored, list(dict.fromkeys(notes))


def _asking(variant: VariantRecord, baselines: dict[str, str], episodes: int) -> VariantRecord:
    """``variant``, calling for this many episodes of each baseline."""
    if not baselines and not variant.sides:
        return variant
    evaluation = {**(variant.settings.get("evaluation") or {}), "final_episodes": episodes}
    settings = {**variant.settings, "evaluation": evaluation}
    return variant.model_copy(update={"baselines": baselines, "settings": settings})


def record_video(
    scoring: Rescoring, trial_id: str | None, checkpoint: str, path: Path, episodes: int
) -> int:
    """Of the first episodes that ``evaluate_trial`` plays. Returns the number of frames."""
    check_video_path(path)
    trial = find_trial(scoring.store, trial_id, checkpoint)
    policy, first = scoring.policy(trial, checkpoint), range(min(episodes, scoring.episodes))
    with scoring.opened(trial) as env:
        mode = next(iter(render_modes(env)), "rgb_array")
    with scoring.opened(trial, mode) as env, writing(path):
        return film(policy, env, first, path, sample=not policy.greedy)


def _game_figures(rows: Rows, record_info: tuple[str, ...]) -> dict[str, Any]:
    figures = score_figures(rows, record_info)
    return {
        "episodes": len(rows),
        **{f"{name}_rate": share for name, share in figures["outcomes"].items()},
        **{f"win_rate.{side}": own["win"] for side, own in figures["side_outcomes"].items()},
        "mean_return": figures["final_return"],
        **{f"info.{key}": mean for key, mean in figures["final_info"].items()},
    }


def _figures(
    rows: list[dict[str, Any]], recorded: float | None, record_info: tuple[str, ...]
) -> dict[str, Any]:
    returns = np.array([row["episode_return"] for row in rows])
    figures = score_figures(rows, record_info)
    return {
        "episodes": len(rows),
        "mean_return": figures["final_return"],
        "std_return": float(returns.std(ddof=1)) if len(rows) > 1 else None,
        "min_return": float(returns.min()),
        "max_return": float(returns.max()),
        "recorded_return": recorded,
        "mean_length": float(np.mean([row["episode_length"] for row in rows])),
        "success_rate": figures.get("success_rate"),
        **{key: _mean(rows, key) for key in rows[0] if key.startswith("return.")},
        **{f"outcome.{name}": share for name, share in figures["outcomes"].items()},
        **{f"info.{key}": mean for key, mean in figures["final_info"].items()},
    }


def _mean(rows: Rows, key: str) -> float:
    return float(np.mean([row[key] for row in rows if key in row]))
