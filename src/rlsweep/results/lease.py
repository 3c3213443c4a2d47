"""One run at a time on a results folder."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from filelock import FileLock, Timeout

from rlsweep.errors import InputError
from rlsweep.results.folder import Folder

LOCK_FILE = ".lock"
_WRITER_LOCK_FILE = ".writer.lock"


@contextmanager
def lease(folder: Folder) -> Iterator[None]:
    """Hold the folder, or refuse. The system frees the lock however its holder ends."""
    assert folder.path is not None
    if folder.read(LOCK_FILE) is None:
        folder.write(".writable", b"")
        folder.delete(".writable")
    lock = FileLock(folder.path / LOCK_FILE)
    try:
        # A reader in `in_use` may hold the lock for an instant.
        lock.acquire(timeout=0.5)
    except Timeout:
        raise InputError(
            folder.location,
            "another run is using this folder.",
            "Wait for it or stop it, or give this run another --out.",
        ) from None
    try:
        # The trials of a run that was just killed may still be saving.
        with writing(folder):
            pass
        yield
    finally:
        lock.release()


@contextmanager
def writing(folder: Folder) -> Iterator[None]:
    """Held by the Ray driver, which outlives a killed run for as long as its trials take to save."""
    with FileLock(folder.path / _WRITER_LOCK_FILE) if folder.path else nullcontext():
        yield


def in_use(folder: Folder) -> bool:
    """Whether a run holds the folder now."""
    assert folder.path is not None
    try:
        with FileLock(folder.path / LOCK_FILE, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        return False
