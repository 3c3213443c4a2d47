"""Notices which files an env's calls open. Only an audit hook sees every way of doing so."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from rlsweep.envs.loading.ownership import is_user_file
from rlsweep.envs.watchdog import Watch, busy_watch

_SYSTEM_FOLDERS = [
    *("/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr", "/var/lib", "/var/cache"),
    *("/Library", "/System", "/private/etc", "C:/Windows", sys.prefix, sys.base_prefix),
]


@dataclass
class Reads:
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    relative: set[Path] = field(default_factory=set)  # those named relative to the current folder
    began_ns: int = field(default_factory=time.time_ns)

    def note(self, name: Path, writing: bool) -> None:
        path = absolute(name)
        (self.written if writing else self.read).add(path)
        if not name.is_absolute():
            self.relative.add(path)

    def is_input(self, path: Path) -> bool:
        """False for what the env has written, or a simulator that it talks to through files."""
        if path in self.written or not os.path.isfile(path):  # noqa: PTH113 (it never raises)
            return False
        return not self.began_ns <= path.stat().st_mtime_ns <= time.time_ns()


def absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def is_hidden(path: Path) -> bool:
    """Such names are version control, caches and credentials."""
    return any(part.startswith(".") for part in path.parts)


def is_users_data(path: Path, folders: list[Path]) -> bool:
    """Whether it is in one of ``folders``, or anywhere but among the system's and libraries'."""
    if not is_user_file(str(path)):
        return False
    if inside := [path.relative_to(f) for f in folders if path.is_relative_to(f)]:
        return not all(map(is_hidden, inside))
    return not is_hidden(path) and not any(map(path.is_relative_to, _SYSTEM_FOLDERS))


def listen(watch: Watch, on_open: Callable[[Path, bool], None]) -> None:
    _install_hook()
    watch.on_open = on_open


@cache
def _install_hook() -> None:
    sys.addaudithook(_on_event)  # An audit hook cannot be removed.


def _on_event(event: str, args: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(args[0], int) or not (watch := busy_watch()):
        return
    name = os.fsdecode(args[0])
    # An import tries the cached file first. The source itself is also opened for a traceback.
    if (on_open := watch.on_open) is None or name.endswith(".py"):
        return
    with suppress(ValueError):
        name = source_from_cache(name) if name.endswith(".pyc") else name
    watch.on_open = None  # It may open files itself.
    try:
        on_open(Path(name), bool(args[2] & (os.O_WRONLY | os.O_RDWR)))
    finally:
        watch.on_open = on_open
