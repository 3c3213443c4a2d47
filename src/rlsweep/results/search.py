"""``search.json``: the course of a hyperparameter search."""

from typing import Any, Literal

from pydantic import Field

from rlsweep.results.records import Record
from rlsweep.results.seeds import REBUILD
from rlsweep.results.store import Store

SEARCH_FILE = "search.json"


class CandidateRecord(Record):
    number: int
    variant: str | None
    """None for a candidate whose settings were invalid."""
    settings: dict[str, Any]
    status: Literal["running", "finished", "pruned", "failed", "invalid"]
    env_steps: int = 0
    """The steps a seed at which ``score`` was taken."""
    score: float | None = None
    """The objective, averaged over the search's seeds."""
    error: str | None = None


class Finalist(Record):
    """A variant that is run again on fresh seeds. ``candidate`` is None for the baseline."""

    variant: str
    candidate: int | None
    settings: dict[str, Any]


class SearchRecord(Record):
    method: str
    objective: str
    """A column of the trials, as ``--rank-by`` takes it."""
    space: dict[str, dict[str, Any]]
    """For each dotted key, its range as written, such as ``{"log_uniform": [1e-5, 0.01]}``."""
    rungs: list[int]
    candidates: list[CandidateRecord] = Field(default_factory=list)
    finalists: list[Finalist] = Field(default_factory=list)
    winner: str | None = None
    """The finalist with the best confirmed score, which may be the baseline."""
    seed: int | None = None
    """Of the proposals."""
    proposed: list[dict[str, Any]] = Field(default_factory=list)
    """Each candidate's values, kept even while the search has not reached it again."""
    wait_for_signal: bool = False
    """Without it, two in three candidates stop at each rung, whatever their scores."""
    blind_stops: list[int] = Field(default_factory=list)
    """The rungs at which candidates were stopped although none had begun to learn."""
    winner_learned: bool = True
    """Whether the winner's training curve rose."""


def read_search(store: Store) -> SearchRecord | None:
    return store.read_document(SEARCH_FILE, SearchRecord, REBUILD)


def write_search(store: Store, search: SearchRecord) -> None:
    store.write_document(SEARCH_FILE, search)
