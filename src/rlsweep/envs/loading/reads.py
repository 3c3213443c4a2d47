"""Notices which files an env's calls open. Only an audit hook sees every way of doing so."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from rlsweep.envs.subprocess_env.server import OPENING, opened_file
from rlsweep.envs.watchdog import Watch, busy_watch

OWN_THREAD = "rlsweep-own"
"""The name for a thread of ours that may start, and open files, while an env is being loaded."""
_WRITING = os.O_WRONLY | os.O_APPEND | os.O_TRUNC | os.O_EXCL

# While an env is being loaded: its watch, and the threads that are not the env's.
_loading: list[tuple[Watch, set[threading.Thread]]] = []


@dataclass
class Reads:
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    relative: set[Path] = field(default_factory=set)  # those named relative to the current folder
    live: set[Path] = field(default_factory=set)  # such as databases: an edit shows with no open
    began_ns: int = field(default_factory=time.time_ns)

    def note(self, name: Path, flags: int) -> None:
        path = absolute(name)
        (self.written if is_writing(flags) else self.read).add(path)
        if flags & os.O_RDWR:
            self.live.add(path)
        if not name.is_absolute():
            self.relative.add(path)

    def include(self, other: "Reads") -> None:
        for name in ("read", "written", "relative", "live"):
            getattr(self, name).update(getattr(other, name))

    def is_output(self, path: Path) -> bool:
        """Whether the env has written it, or a simulator that it talks to through files."""
        with suppress(OSError, ValueError):
            return (
                path in self.written or self.began_ns <= path.stat().st_mtime_ns <= time.time_ns()
            )
        return False


def is_writing(flags: int) -> bool:
    """A file that is opened to be read and written is taken to be read, until it changes."""
    return bool(flags & _WRITING)


def absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def listen(watch: Watch, on_open: Callable[[Path, int], None]) -> None:
    _install_hook()
    watch.on_open = on_open


@contextmanager
def recording(watch: Watch) -> Iterator[Reads]:
    """What the calls under ``watch`` open, and any thread that starts in the meantime."""
    listen(watch, (reads := Reads()).note)
    _loading.append((watch, set(threading.enumerate())))
    try:
        yield reads
    finally:
        _loading.pop()


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)  # An audit hook cannot be removed.


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event not in OPENING or (thread := threading.current_thread()).name == OWN_THREAD:
        return
    watch = busy_watch() or next((w for w, earlier in _loading if thread not in earlier), None)
    if watch and watch.on_open and (opened := opened_file(event, args)):
        watch.on_open(Path(opened[0]), opened[1])
