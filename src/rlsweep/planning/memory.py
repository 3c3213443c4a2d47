"""How much memory a trial will take, and how large its checkpoint will be."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Use:
    """One use of memory, in bytes, and the setting that lowers it."""

    what: str
    setting: str
    learner: int
    worker: int = 0
    count: int = 0
    """The setting's value, where the bytes are in proportion to it."""


@dataclass(frozen=True)
class TrialMemory:
    """Peak bytes of the learner's process and of each worker's."""

    uses: tuple[Use, ...] = ()
    workers: int = 0
    checkpoint: int = 0
    allocated: int = 0
    """A replay buffer's whole size, which the system must grant even if little is ever filled."""

    @property
    def learner(self) -> int:
        return sum(use.learner for use in self.uses)

    @property
    def worker(self) -> int:
        return sum(use.worker for use in self.uses)

    @property
    def total(self) -> int:
        return sum(map(self.bytes_of, self.uses))

    @property
    def largest(self) -> Use:
        """Of the uses that a setting can lower."""
        return max((use for use in self.uses if use.setting), key=self.bytes_of)

    def bytes_of(self, use: Use) -> int:
        return use.learner + self.workers * use.worker

    def describe(self) -> str:
        use = self.largest
        if use.setting == "resources.memory":
            return f"{size_text(self.total)} of memory, as resources.memory says"
        part = f"{size_text(self.bytes_of(use))} for {use.what}"
        return f"about {size_text(self.total)} of memory ({part})"


def size_text(size: float) -> str:
    for unit, name in (1e12, "TB"), (1e9, "GB"), (1e6, "MB"):
        if size >= 0.9995 * unit:
            return f"{size / unit:,.{1 if size < 99.95 * unit and unit > 1e6 else 0}f} {name}"
    return f"{math.ceil(size / 1e3)} kB"
