"""``seeds: auto``: how many seeds a variant may get, and what decides."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from rlsweep import values
from rlsweep.errors import InputError
from rlsweep.spec.document import Document, KeyPath
from rlsweep.spec.metrics import Metric
from rlsweep.spec.settings import MAX_TRIALS
from rlsweep.spec.validation import validated
from rlsweep.spelling import closest
from rlsweep.values import Count, Model, Number

SeedCount = Annotated[Count, Field(ge=2, le=MAX_TRIALS)]


class _Written(Model):
    min: SeedCount = 4
    max: SeedCount = 30
    by: Metric | None = None
    margin: Annotated[Number, Field(ge=0)] = 0.0


@dataclass(frozen=True)
class AutoSeeds:
    min: int
    max: int
    by: str | None
    """None for what ranks the table by default."""
    margin: float
    place: str

    @property
    def waves(self) -> list[int]:
        """A variant's seeds after each wave. Raising ``max`` moves only the last."""
        counts = [self.min]
        while counts[-1] < self.max:
            counts.append(min(self.max, counts[-1] + (counts[-1] + 1) // 2))
        return counts


def is_auto(value: object) -> bool:
    return isinstance(value, Mapping) or values.word(value) == "auto"


def read_auto_seeds(document: Document, *path: str) -> AutoSeeds:
    """``document`` holds a value for which ``is_auto`` is true, and stands at ``path``."""
    data = document.data if isinstance(document.data, Mapping) else {}
    places = {(*path, *inner): place for inner, place in document.places.items()}

    def unknown(key: KeyPath) -> tuple[str, str]:
        return "is not a setting.", closest(str(key[-1]), _Written.model_fields)

    written = validated(_Written, data, Document({}, document.origin, places), unknown, path)
    # A bound that was left out gives way to the one that was written.
    least = written.min if "min" in data else min(written.min, written.max)
    most = written.max if "max" in data else max(written.min, written.max)
    if least > most:
        cause = f"{'.'.join(path)}.min is {least}, which is above max, {most}."
        raise InputError(document.place("min"), cause, "Lower min or raise max.")
    return AutoSeeds(least, most, written.by, written.margin, document.place("by"))
