"""Episodes that are played after training: those of baselines, on the test env, and matches.

Each file holds one player's episodes on one env for one seed, and is named by a digest of just
that. So it never changes, variants share it, and whatever has no file is what is missing.
"""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from rlsweep.results.records import Manifest, Opponent, VariantRecord
from rlsweep.results.store import Store
from rlsweep.spec.settings import RANDOM
from rlsweep.spec.trial import Trial, digest

Split = Literal["validation", "test"]
Rows = list[dict[str, Any]]
SCORES = "scores"
PANEL_DIVISOR = 4


@dataclass(frozen=True)
class Score:
    """One player's episodes on one env, from one trial seed."""

    baseline: str | None
    """Its name, or None for a trial's policy."""
    player: str
    """The baseline's identity, or the path of the policy's file."""
    split: Split
    env: str
    """The variant's ``scoring_key`` or ``test_key``."""
    seed: int
    episodes: int
    env_key: str = ""
    """The env's entry in the index, which also covers its mask and ``record_info``."""
    opponent: Opponent | None = None
    """In a game, whoever plays the other sides in place of random play."""

    @property
    def file(self) -> str:
        parts = [self.player, self.split, self.env, self.env_key, self.seed, self.episodes]
        parts += [self.opponent.player] if self.opponent else []
        return f"{SCORES}/{digest(parts)}.json"


def is_finished(trial: Trial[VariantRecord], manifest: Manifest) -> bool:
    return manifest.status == "finished" and manifest.summary.env_steps >= trial.variant.steps


def policy_path(trial: str, manifest: Manifest, which: str) -> str:
    return f"trials/{trial}/{manifest.policies[which]}"


def scores_of(trial: Trial[VariantRecord], manifest: Manifest) -> Iterator[Score]:
    """Those that belong with a trial, once it has finished."""
    variant, seed = trial.variant, trial.seed
    if not is_finished(trial, manifest):
        return
    test = variant.test_key, seed, variant.test_episodes, variant.test_env_key
    validation = variant.scoring_key, seed, variant.final_episodes, variant.scoring_env_key
    rules = [Opponent(*each) for each in variant.baselines.items() if each[0] != RANDOM]
    rules = rules if variant.sides else []
    if variant.test_key and "best" in manifest.policies:
        yield (tested := Score(None, policy_path(trial.id, manifest, "best"), "test", *test))
        yield from (replace(tested, opponent=rule) for rule in rules)
    if variant.final_episodes and "last" in manifest.policies:
        last = Score(None, policy_path(trial.id, manifest, "last"), "validation", *validation)
        yield from (replace(last, opponent=rule) for rule in rules)
        for other in (other for other in variant.panel if other.trial != trial.id):
            yield replace(last, opponent=other, episodes=_panel_games(variant))
    for name, identity in variant.baselines.items():
        if variant.final_episodes:
            yield Score(name, identity, "validation", *validation)
        if variant.test_key:
            yield Score(name, identity, "test", *test)


def _panel_games(variant: VariantRecord) -> int:
    """Against each member: a quarter of the final episodes, as many on each side."""
    sides = len(variant.sides)
    return sides * math.ceil(variant.final_episodes / PANEL_DIVISOR / sides)


def write_score(store: Store, score: Score, rows: Iterable[Mapping[str, Any]]) -> None:
    store.folder.write(score.file, json.dumps(list(rows), default=_plain).encode())


def read_scores(wanted: Iterable[tuple[Store, Score]]) -> list[Rows | None]:
    """None for one that is missing or damaged: the next run plays it."""

    def read(pair: tuple[Store, Score]) -> Rows | None:
        store, score = pair
        with suppress(ValueError, TypeError, KeyError):
            rows = json.loads(store.folder.read(score.file) or b"")
            if len(rows) == score.episodes:
                return [row | {"episode_return": float(row["episode_return"])} for row in rows]
        return None

    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(read, wanted))


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
