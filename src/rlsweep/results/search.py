"""``search.json``: the course of a hyperparameter search."""

from typing import Any, Literal

from pydantic import ValidationError

from rlsweep.errors import StorageError
from rlsweep.results.folder import Folder
from rlsweep.results.records import Record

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
    objective: Literal["final_return", "auc", "steps_to_target", "time_to_target_s"]
    """A column of the trials. The two that count up to the target are minimised."""
    space: dict[str, dict[str, Any]]
    """For each dotted key, its range as written, such as ``{"log_uniform": [1e-5, 0.01]}``."""
    rungs: list[int]
    candidates: list[CandidateRecord] = []
    finalists: list[Finalist] = []
    winner: str | None = None
    """The candidate's variant with the best confirmed score, once all are confirmed."""
    importance: dict[str, float] = {}


def read_search(folder: Folder) -> SearchRecord | None:
    data = folder.read(SEARCH_FILE)
    try:
        return None if data is None else SearchRecord.model_validate_json(data)
    except ValidationError as error:
        remedy = "Delete it and run the experiment again: it is rebuilt from the stored trials."
        cause = "this file is cut off or damaged."
        raise StorageError(folder.place(SEARCH_FILE), cause, remedy) from error


def write_search(folder: Folder, search: SearchRecord) -> None:
    folder.write(SEARCH_FILE, search.model_dump_json(indent=1).encode())
