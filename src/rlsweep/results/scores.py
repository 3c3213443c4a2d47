"""Episodes that are played after training: those of baselines, and those on the test env.

Each file holds one player's episodes on one env for one seed, and is named by a digest of just
that. So it never changes, variants share it, and whatever has no file is what is missing.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from rlsweep.results.records import Manifest, VariantRecord
from rlsweep.results.store import Store
from rlsweep.spec.trial import Trial, digest

Split = Literal["validation", "test"]
Rows = list[dict[str, Any]]
SCORES = "scores"


@dataclass(frozen=True)
class Score:
    """One player's episodes on one env, from one trial seed."""

    baseline: str | None
    """Its name, or None for a trial's best policy."""
    player: str
    """The baseline's identity, or the path of the policy's file."""
    split: Split
    env: str
    """The variant's ``scoring_key`` or ``test_key``."""
    seed: int
    episodes: int
    env_key: str = ""
    """The env's entry in the index, which also covers its mask and ``record_info``."""

    @property
    def file(self) -> str:
        key = digest([self.player, self.split, self.env, self.env_key, self.seed, self.episodes])
        return f"{SCORES}/{key}.json"


def scores_of(trial: Trial[VariantRecord], manifest: Manifest) -> Iterator[Score]:
    """Those that belong with a trial, once it has finished."""
    variant, seed = trial.variant, trial.seed
    if manifest.status != "finished" or manifest.summary.env_steps < variant.steps:
        return
    test = variant.test_key, seed, variant.test_episodes, variant.test_env_key
    validation = variant.scoring_key, seed, variant.final_episodes, variant.scoring_env_key
    if variant.test_key and (policy := manifest.policies.get("best")):
        yield Score(None, f"trials/{trial.id}/{policy}", "test", *test)
    for name, identity in variant.baselines.items():
        if variant.final_episodes:
            yield Score(name, identity, "validation", *validation)
        if variant.test_key:
            yield Score(name, identity, "test", *test)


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
