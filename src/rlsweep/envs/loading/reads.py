"""Notices which files an env reads, through Python's audit hook."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any


@dataclass
class Reads:
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    relative: set[Path] = field(default_factory=set)  # those named relative to the current folder


_active: ContextVar[Reads | None] = ContextVar("reads", default=None)


@contextmanager
def watching_reads() -> Iterator[Reads]:
    _install_hook()
    reads = Reads()
    token = _active.set(reads)
    try:
        yield reads
    finally:
        _active.reset(token)


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)  # An audit hook cannot be removed.


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event != "open" or (reads := _active.get()) is None or isinstance(args[0], int):
        return
    name = Path(os.fsdecode(args[0]))
    path = Path(os.path.normpath(name.absolute()))
    (reads.written if args[2] & (os.O_WRONLY | os.O_RDWR) else reads.read).add(path)
    if not name.is_absolute():
        reads.relative.add(path)
