"""Games between trials: who plays whom, and the games as a frame.

Every trial on an env meets the same panel of trials, whatever their variant. So its score is one
sample of its own variant, as a return is, and the usual tests over seeds hold. If variants met only
each other, one's scores would mirror the other's, and each gap would count twice.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from rlsweep.results.records import Manifest, Opponent, SweepRecord, VariantRecord
from rlsweep.results.scores import Rows, is_finished, policy_path
from rlsweep.spec.trial import Trial

PANEL_SIZE = 12
POINTS = {"win": 1.0, "draw": 0.5, "loss": 0.0}
MATCH_COLUMNS = [
    *("trial", "variant", "seed", "split", "opponent", "opponent_trial", "opponent_seed"),
    *("episode", "side", "outcome", "points", "episode_return", "margin", "episode_length"),
    *("opening", "repeated"),
]
_NUMBERS = ["opponent_seed", "points", "episode_return", "margin"]


def with_panels(sweep: SweepRecord, manifests: Mapping[str, Manifest]) -> SweepRecord:
    """With a panel for the variants of each game that has several."""
    by_env: dict[str, list[Trial[VariantRecord]]] = defaultdict(list)
    for trial in sweep.trials:
        variant = trial.variant
        plays = variant.sides and variant.final_episodes and variant.phase != "search"
        if plays and is_finished(trial, manifests[trial.id]):
            by_env[variant.scoring_key].append(trial)
    variants = {variant.name: variant for variant in sweep.variants}
    for trials in by_env.values():
        names = {trial.variant.name for trial in trials}
        if len(names) > 1 and _see_alike(sweep, (variants[name] for name in names)):
            panel = [
                Opponent(t.variant.name, policy_path(t.id, manifests[t.id], "last"), t.id, t.seed)
                for t in _panel(trials)
            ]
            variants |= {name: variants[name].model_copy(update={"panel": panel}) for name in names}
    trials = [replace(trial, variant=variants[trial.variant.name]) for trial in sweep.trials]
    return sweep.model_copy(update={"variants": list(variants.values()), "trials": trials})


def _panel(trials: list[Trial[VariantRecord]]) -> list[Trial[VariantRecord]]:
    """Each variant's first seed, then each one's second. An id is a hash, so it favours none."""
    return sorted(trials, key=lambda trial: (trial.seed, trial.id))[:PANEL_SIZE]


def _see_alike(sweep: SweepRecord, variants: Iterable[VariantRecord]) -> bool:
    """A policy that was trained without the action mask cannot read a row that has it."""
    first, *others = (sweep.envs[v.scoring_env_key].recipe.get("observations") for v in variants)
    return all(other == first for other in others)


def games_of(
    trial: Trial[VariantRecord], split: str, opponent: Opponent, rows: Rows
) -> Iterator[dict[str, Any]]:
    """Rows of ``results.matches``, for one set of games."""
    sides = len({row["side"] for row in rows})
    # Chance may bring a game up twice. Only where it plays no part are they all one.
    repeats = len({(row["side"], row["trajectory"], row["margin"]) for row in rows}) == sides
    who = trial.id, trial.variant.name, trial.seed, split, opponent.name, *opponent[2:]
    for episode, row in enumerate(rows):
        yield {"opening": 0, **row, **dict(zip(MATCH_COLUMNS, who, strict=False))} | {
            "episode": episode,
            "points": POINTS[row["outcome"]],
            "repeated": repeats and episode >= sides,
        }


def match_frame(games: Iterable[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(games).reindex(columns=MATCH_COLUMNS)
    return frame.astype({**dict.fromkeys(_NUMBERS, float), "repeated": bool})
