"""The range that a figure can take, at which its interval ends."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import pandas as pd

from rlsweep.errors import StorageError
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import Kind

Limits = tuple[float, float]


def limits_of(seen: Iterable[float]) -> Limits:
    """Envs state no range for a return or a metric. It shows as a 0 or a 1 that nothing passes."""
    values = [value for value in seen if math.isfinite(value)] or [-math.inf, math.inf]
    least, most = min(values), max(values)
    unit = least >= -1 and most <= 1
    return (
        0.0 if least >= 0 else -1.0 if unit else -math.inf,
        0.0 if most <= 0 and least < 0 else 1.0 if unit else math.inf,
    )


@dataclass(frozen=True)
class Extremes:
    """The least and the most that a trial's episodes gave. Records are read only when asked for."""

    stored: StoredSweep
    _read: dict[tuple[str, Kind, str], list[float]] = field(default_factory=dict)

    def of(self, trial: str, kind: Kind, column: str) -> list[float]:
        trends = self.stored.manifests[trial].summary.trends or {}
        if (kind, column) == ("episodes", "episode_return") and "lowest_return" in trends:
            return [trends["lowest_return"], trends["highest_return"]]
        if (key := (trial, kind, column)) not in self._read:
            # Without a record there is no evidence of a limit.
            self._read[key] = [-1e300, 1e300] if column == "episode_return" else []
            with suppress(StorageError, KeyError):
                rows = self.stored.trial_rows(trial, kind, [column])
                values = pd.to_numeric(rows[column], errors="coerce").astype(float)
                self._read[key] = [values.min(), values.max()]
        return self._read[key]
