"""Whole-file writes and listings on a local or mounted file system."""

import os
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

T = TypeVar("T")
DRAFT = re.compile(r"\.[0-9a-f]{8}\.draft")
# Windows can neither replace a file that a reader has open, nor open one that is being replaced.
_SHARING_WAIT_S = 10.0 if sys.platform == "win32" else 0.0


def native(name: str) -> str:
    """The name as the system takes it: in UTF-8 bytes, where the locale cannot spell it."""
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        return os.fsdecode(name.encode(errors="surrogateescape"))
    return name


def when_unshared(action: Callable[[], T]) -> T:
    deadline = time.monotonic() + _SHARING_WAIT_S
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.02)
    return action()


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        when_unshared(lambda: draft.replace(path))
    finally:
        draft.unlink(missing_ok=True)


def files_in(path: Path, *, recursive: bool) -> Iterator[os.DirEntry[str]]:
    """A link to a folder is not followed."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(path) as entries:
        for entry in entries:
            if entry.is_file():
                yield entry
            elif recursive and entry.is_dir(follow_symlinks=False):
                yield from files_in(Path(entry), recursive=True)


def modified(root: Path, under: Path) -> dict[str, float]:
    """When each file below ``under`` was written, by its name from ``root``."""
    found, prefix = {}, f"{root}{os.sep}"
    for entry in files_in(under, recursive=True):
        with suppress(FileNotFoundError):
            found[entry.path.removeprefix(prefix).replace(os.sep, "/")] = entry.stat().st_mtime
    return found
