"""One run at a time on a results folder: by file locks, or on S3 by a claim that expires."""

import math
import os
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from rlsweep.errors import InputError, ReplacedError
from rlsweep.results.folder import Folder
from rlsweep.results.s3_lease import S3Lease, is_claimed

LOCK_FILE = ".lock"
_WRITER_LOCK_FILE = ".writer.lock"
# Longer than the processes of a killed run take to save and end.
_SAVING_S = 6.0


@contextmanager
def lease(folder: Folder) -> Iterator[str]:
    """Hold the folder, or refuse. Yields the token under which the Ray driver shares the lease."""
    token = uuid.uuid4().hex
    with _locked(folder, folder.path) if folder.path else _claimed(folder, token):
        yield token


@contextmanager
def writing(folder: Folder, token: str, on_loss: Callable[[ReplacedError], None]) -> Iterator[None]:
    """Held by the Ray driver, which outlives a killed run while its trials save."""
    if folder.path:
        with ExitStack() as stack:
            # The lock only makes the next run wait. A frozen driver may have it, and is fenced off.
            with suppress(Timeout):
                lock = FileLock(folder.path / _WRITER_LOCK_FILE, thread_local=False)
                stack.enter_context(lock.acquire(timeout=0))
            yield
        return
    claim, run = S3Lease(folder.location, token), os.getppid()
    claim.renew()
    try:
        with claim.renewed(on_loss):
            yield
    finally:
        # Windows keeps naming a parent that has died.
        if os.getppid() != run or not psutil.pid_exists(run):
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
    lock = FileLock(path / LOCK_FILE)
    with folder.explained("", "written to"):
        path.mkdir(parents=True, exist_ok=True)
        try:
            # A reader in `in_use` may hold the lock for an instant.
            lock.acquire(timeout=0.5)
        except Timeout:
            raise busy(folder) from None
    try:
        # The trials of a run that was just killed may still be saving.
        saving = FileLock(path / _WRITER_LOCK_FILE, timeout=_SAVING_S)
        with folder.explained("", "written to"), suppress(Timeout), saving:
            pass
        yield
    finally:
        lock.release()


@contextmanager
def _claimed(folder: Folder, token: str) -> Iterator[None]:
    claim = S3Lease(folder.location, token)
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
