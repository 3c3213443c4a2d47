"""A trial, and the ids that it may be stored under."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

V = TypeVar("V")


@dataclass(frozen=True)
class Trial(Generic[V]):
    """One seed of one variant: a ``PlannedVariant`` in a run, a ``VariantRecord`` in a folder."""

    id: str
    variant: V
    seed: int
    identity: str | None = None
    """Equal for trials that train alike but for their seeds."""


def possible_ids(
    identity: str | None, seed: int, name: str, steps: int
) -> tuple[str, str, str, str]:
    plain, by_name = digest([identity, seed]), digest([identity, seed, name])
    return plain, digest([plain, steps]), by_name, digest([by_name, steps])


def digest(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]
