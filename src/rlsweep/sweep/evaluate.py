"""What scoring stored policies again finds: the figures, and the notes to read them with."""

from collections.abc import Collection
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from rlsweep.analysis.wording import number
from rlsweep.evaluation.video import check_video_path, film
from rlsweep.redaction import masked_text
from rlsweep.results.frames import StoredSweep
from rlsweep.results.outputs import writing
from rlsweep.results.summary import score_figures
from rlsweep.sweep.rescoring import Rescoring, Rows, are_identical
from rlsweep.sweep.stored_policies import WHICH, find_trial, policy_of

_CHOSEN = (
    "was chosen on this evaluation env, so its data is not held out, and it may score too high."
)
_USE_LAST = "`--checkpoint last` gives a policy that it did not choose."
_ONE_EPISODE = "so they count as one. Randomise the env's reset, or try --sample."


def evaluate_trial(
    scoring: Rescoring, trial_id: str | None, checkpoint: str
) -> tuple[Rows, list[str]]:
    """A row for a trial, by default the top one, then one per baseline; and the notes."""
    store, sets = scoring.store, scoring.changes
    trial = find_trial(store, trial_id, checkpoint)
    variant, policy = trial.variant, scoring.policy(trial, checkpoint)
    rows, summary = scoring.play(trial, policy), store.manifest(trial.id).summary
    recorded = summary.best_return if checkpoint == "best" else summary.final_return
    if sets or (
        scoring.sample and variant.greedy and policy_of(store, trial.id, checkpoint).greedy
    ):
        recorded = None  # It is a score of another kind.
    row = {
        "trial": trial.id,
        "variant": masked_text(variant.name),
        "seed": trial.seed,
        "checkpoint": checkpoint,
        **_figures(rows, recorded, scoring.env(variant).record_info),
    }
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
    baselines, left_out = scoring.play_baselines(trial)
    others = [
        {**dict.fromkeys(row), "variant": name, "seed": trial.seed}
        | _figures(played, None, scoring.env(variant).record_info)
        for name, played in baselines.items()
    ]
    if others:
        notes.append("The rows without a trial are baselines, which played the same episodes.")
    return [row, *others], [*notes, *left_out]


def evaluate_all(scoring: Rescoring, checkpoint: str) -> tuple[StoredSweep, list[str]]:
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
    return stored, [*notes, *_baseline_notes(scoring, stored, played)]


def _baseline_notes(scoring: Rescoring, stored: StoredSweep, played: Collection[str]) -> list[str]:
    """Their mean returns on each env, over the episodes of every seed that played there."""
    envs = {trial.id: trial.variant.scoring_env for trial in stored.sweep.trials}
    distinct = {
        (envs[trial.id].removesuffix(" (sampled)"), trial.seed, *trial.variant.baselines): trial
        for trial in scoring.store.sweep().trials
        if trial.id in played
    }
    returns: dict[str, dict[str, dict[int, float]]] = {}
    notes = []
    for (env, *_), trial in distinct.items():
        baselines, left_out = scoring.play_baselines(trial)
        notes += left_out
        for name, rows in baselines.items():
            mean = float(np.mean([row["episode_return"] for row in rows]))
            returns.setdefault(str(env), {}).setdefault(name, {})[trial.seed] = mean
    for env, found in returns.items():
        means = (f"{name} {number(fmean(seeds.values()))}" for name, seeds in found.items())
        notes.append(f"On the same episodes of {env}, the baselines get: {', '.join(means)}.")
    return list(dict.fromkeys(notes))


def record_video(
    scoring: Rescoring, trial_id: str | None, checkpoint: str, path: Path, episodes: int
) -> int:
    """Of the first episodes that ``evaluate_trial`` plays. Returns the number of frames."""
    check_video_path(path)
    trial = find_trial(scoring.store, trial_id, checkpoint)
    policy, first = scoring.policy(trial, checkpoint), range(min(episodes, scoring.episodes))
    with scoring.opened(trial, "rgb_array") as env, writing(path):
        return film(policy, env, first, path, sample=not policy.greedy)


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
        **{f"outcome.{name}": share for name, share in figures["outcomes"].items()},
        **{f"info.{key}": mean for key, mean in figures["final_info"].items()},
    }
