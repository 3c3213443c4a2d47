"""``seeds.json``: what ``seeds: auto`` has decided, wave by wave."""

from typing import Literal

from pydantic import Field

from rlsweep.results.records import Record
from rlsweep.results.store import Store

SEEDS_FILE = "seeds.json"
REBUILD = "Delete it and run the experiment again: it is rebuilt from the stored trials."


class Drop(Record):
    seeds: int
    by: str | None
    """The column on which it was shown to be worse. None if too few of its seeds had a score."""


class SequentialTest(Record):
    """The variants of one env, compared after each wave."""

    by: str
    variants: list[str]
    left: list[str]
    """Those still in, best first, with bit-identical ones counted once."""
    dropped: dict[str, Drop] = Field(default_factory=dict)
    looks: int = 0
    seeds: int = 0
    """What each variant that is left had at the last look."""
    maximum: float | None = None
    """The env's maximum, once several variants have reached it. Then ``auc`` decides too."""
    gap: float | None = None
    """How far apart those left can still be: on ``auc`` if there is a ``maximum``."""
    ending: Literal["winner", "close", "max", "unscored"] | None = None


class SeedsRecord(Record):
    races: list[SequentialTest]
    level: float
    """The significance level of the latest look, for comparisons that no sequential test made."""


def read_seeds(store: Store) -> SeedsRecord | None:
    record = store.read_document(SEEDS_FILE, SeedsRecord, REBUILD)
    return record if record and record.races else None


def clear_seeds(store: Store) -> None:
    """For a run with other seeds than those that the stored verdicts are of."""
    if record := read_seeds(store):
        write_seeds(store, record.model_copy(update={"races": []}))


def write_seeds(store: Store, record: SeedsRecord) -> None:
    store.write_document(SEEDS_FILE, record)
