"""The errors that users see. Each names the place, the cause and the remedy."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from rlsweep.redaction import masked_text

MOST_SHOWN = 20


class RlsweepError(Exception):
    """A fault that is explained in full by its message, so no traceback of ours is shown."""

    exit_status = 1

    def __str__(self) -> str:
        return masked_text(super().__str__())


class InputError(RlsweepError):
    """Bad input. Nothing was trained."""

    exit_status = 2

    def __init__(self, place: str, cause: str, remedy: str = "") -> None:
        super().__init__(place, cause, remedy)
        self.place, self.cause, self.remedy = place, cause, remedy
        self.others: list[InputError] = []
        """The input's further errors, which the message gives too."""

    @property
    def mistake(self) -> Hashable:
        """Equal for errors that one edit would fix."""
        return self.place, self.cause

    def __str__(self) -> str:
        lines = [error._message() for error in [self, *self.others][:MOST_SHOWN]]
        if self.others:
            shown = f", of which these are the first {MOST_SHOWN}" * (
                len(self.others) >= MOST_SHOWN
            )
            lines.append(f"There are {len(self.others) + 1:,} errors{shown}.")
        return "\n".join(lines)

    def _message(self) -> str:
        head = f"{self.place}: {self.cause}" if self.place else self.cause
        return masked_text(f"{head}\n  {self.remedy}" if self.remedy else head)


class InputErrors:
    """Gathers an input's errors, each once, so that one run shows them all."""

    def __init__(self) -> None:
        self.found: dict[Hashable, InputError] = {}

    def add(self, error: InputError) -> None:
        others, error.others = error.others, []
        for each in (error, *others):
            self.found.setdefault(each.mistake, each)

    @contextmanager
    def gathered(self) -> Iterator[None]:
        """An error ends the block, and what follows the block goes on."""
        try:
            yield
        except InputError as error:
            self.add(error)

    def raise_any(self) -> None:
        if self.found:
            raise self.together()

    def together(self) -> InputError:
        """In the order of their lines. Those without a line come last."""

        def line(error: InputError) -> tuple[bool, int]:
            found = re.search(r":(\d+)$", error.place)
            return not found, int(found[1]) if found else 0

        first, *others = sorted(self.found.values(), key=line)
        first.others = others
        return first


class StorageError(InputError):
    """A results folder could not be read or written."""


class TrialError(RlsweepError):
    """A fault that a restart would only repeat: the env raised, or a number became NaN."""


class EnvTimeoutError(RlsweepError):
    """One call of the env outlasted its time limit. A restart may get past it."""


class DamagedFileError(StorageError):
    """A stored file was read, and is not what was written."""


class StorageBusyError(StorageError):
    """The storage is overloaded or out of reach for now. A restart may get past it."""


class ReplacedError(RlsweepError):
    """A later run or restart has taken over, so this process must write nothing more."""
