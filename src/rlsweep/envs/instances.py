"""Gives each live copy of an env on this machine a number of its own."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Not TMPDIR, which can differ between two processes that compete for the same ports.
_FOLDER = Path("/tmp" if os.name == "posix" else tempfile.gettempdir())


@dataclass
class Claim:
    """An index, held as a file lock so that the system frees it when the process dies."""

    index: int | None = None
    lock: Any = None

    def take(self) -> int:
        from filelock import FileLock, Timeout

        candidates = itertools.count()
        while self.index is None:
            index = next(candidates)
            path = _FOLDER / f"rlsweep-instance-{index}.lock"
            lock = FileLock(path, mode=0o666, thread_local=False)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                continue
            except PermissionError:
                if not path.exists():
                    raise
                continue  # another user's
            self.index, self.lock = index, lock
        return self.index

    def release(self) -> None:
        if self.lock is not None:
            self.lock.release()
        self.index = self.lock = None


_building: ContextVar[Claim | None] = ContextVar("building", default=None)
_held_until_exit: list[Claim] = []


def instance_index() -> int:
    """The lowest number from 0 up that no other live env on this machine holds.

    Call it while the env is being constructed, for example to choose a simulator's port. The
    number is free again once rlsweep has closed that env. A call at any other time takes a new
    number, which is held until the process ends.
    """
    claim = _building.get()
    if claim is None:
        claim = Claim()
        _held_until_exit.append(claim)
    return claim.take()


@contextmanager
def claiming() -> Iterator[Claim]:
    """Collects the index that an env under construction asks for, and frees it if that fails."""
    claim = Claim()
    token = _building.set(claim)
    try:
        yield claim
    except BaseException:
        claim.release()
        raise
    finally:
        _building.reset(token)
