"""The errors that users see. Each names the place, the cause and the remedy."""

from rlsweep.redaction import masked_text


class RlsweepError(Exception):
    """A fault that is explained in full by its message, so no traceback of ours is shown."""

    def __str__(self) -> str:
        return masked_text(super().__str__())


class InputError(RlsweepError):
    """Bad input. Nothing was trained, and the command exits with status 2."""

    def __init__(self, place: str, cause: str, remedy: str = "") -> None:
        super().__init__(place, cause, remedy)
        self.place, self.cause, self.remedy = place, cause, remedy

    def __str__(self) -> str:
        head = f"{self.place}: {self.cause}" if self.place else self.cause
        return masked_text(f"{head}\n  {self.remedy}" if self.remedy else head)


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
