"""One run at a time on a results folder: by file locks, or on S3 by a claim that expires."""

import math
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from rlsweep.errors import InputError
from rlsweep.results.claims import Claim, LeaseLostError, is_claimed
from rlsweep.results.folder import Folder

LOCK_FILE = ".lock"
_WRITER_LOCK_FILE = ".writer.lock"


@contextmanager
def lease(folder: Folder) -> Iterator[str]:
    """Hold the folder, or refuse. Yields the token under which the Ray driver shares the lease."""
    token = uuid.uuid4().hex
    with _locked(folder, folder.path) if folder.path else _claimed(folder, token):
        yield token


@contextmanager
def writing(
    folder: Folder, token: str, on_loss: Callable[[LeaseLostError], None]
) -> Iterator[None]:
    """Held by the Ray driver, which outlives a killed run while its trials save."""
    if folder.path:
        with FileLock(folder.path / _WRITER_LOCK_FILE):
            yield
        return
    claim, run = Claim(folder.location, token), os.getppid()
    claim.renew()
    try:
        with claim.renewed(on_loss):
            yield
    finally:
        if os.getppid() != run:
            claim.release()


def in_use(folder: Folder) -> bool:
    """Whether a run holds the folder now. It writes nothing, so read access is enough."""
    if folder.path is None:
        return is_claimed(folder)
    try:
        with (folder.path / LOCK_FILE).open("rb") as file:
            return _is_locked(file.fileno())
    except OSError:
        return False


def busy(folder: Folder, more: str = "") -> InputError:
    return InputError(
        folder.location,
        "another run is using this folder.",
        f"Wait for it or stop it, or give this run another --out.{more}",
    )


@contextmanager
def _locked(folder: Folder, path: Path) -> Iterator[None]:
    """The system frees the lock however its holder ends."""
    if folder.read(LOCK_FILE) is None:
        folder.write(".writable", b"")
        folder.delete(".writable")
    lock = FileLock(path / LOCK_FILE)
    try:
        # A reader in `in_use` may hold the lock for an instant.
        lock.acquire(timeout=0.5)
    except Timeout:
        raise busy(folder) from None
    try:
        # The trials of a run that was just killed may still be saving.
        with FileLock(path / _WRITER_LOCK_FILE):
            pass
        yield
    finally:
        lock.release()


@contextmanager
def _claimed(folder: Folder, token: str) -> Iterator[None]:
    claim = Claim(folder.location, token)
    if (left := claim.take()) is not None:
        raise busy(folder, f" If it was killed, its lease expires in {math.ceil(left)} s.")
    unguarded, folder.require_lease = folder.require_lease, claim.require
    try:
        with claim.renewed(on_loss=lambda error: None):
            yield
    finally:
        folder.require_lease = unguarded
        claim.release()


def _is_locked(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            os.read(descriptor, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return True
    return False
