"""Stops an env from reading a file that has changed since the sweep began."""

import sys
from collections.abc import Callable
from pathlib import Path

from rlsweep.envs.faults import Interruption, shown
from rlsweep.envs.loading.reads import Reads, absolute, is_users_data, listen
from rlsweep.envs.loading.snapshot import Snapshot, file_digest
from rlsweep.envs.watchdog import Watch

UNTRACKED = "Untracked file: "

_said: set[str] = set()


def _say_once(text: str) -> None:
    if text not in _said:
        _said.add(text)
        print(text, file=sys.stderr)


class FileGuard:
    """Looks at each file that one env opens. ``say`` is told of the first that is in no id."""

    def __init__(
        self, snapshot: Snapshot, watch: Watch, say: Callable[[str], None] = _say_once
    ) -> None:
        self._snapshot, self._reads = snapshot, Reads()
        self._say: Callable[[str], None] | None = say
        self._root = snapshot.locate()
        self._roots = list(dict.fromkeys([self._root, Path(snapshot.root).absolute()]))
        if snapshot.root or snapshot.outside:
            listen(watch, self._on_open)

    def check_unseen(self) -> None:
        """Native code may read a file that a setting names at any time, and we would not see."""
        for name, expected in self._snapshot.unseen.items():
            _require_unchanged(self._root / name, expected)

    def _on_open(self, name: Path, writing: bool) -> None:
        path, snapshot = absolute(name), self._snapshot
        if writing or path in self._reads.written:
            self._reads.written.add(path)
            return
        names = [path.relative_to(r).as_posix() for r in self._roots if path.is_relative_to(r)]
        digests = [snapshot.outside.get(str(path)), *map(snapshot.data.get, names)]
        if expected := next(filter(None, digests), None):
            _require_unchanged(path, expected)
        elif self._say and is_users_data(path, self._roots) and self._reads.is_input(path):
            remedy = "Import it at the top" if path.suffix == ".py" else "Read it in __init__"
            self._say(
                f"{UNTRACKED}the env first used {shown(str(path))} after its first episode began, "
                f"so an edit of it will not be noticed. {remedy} to have it tracked."
            )
            self._say = None


def _require_unchanged(path: Path, expected: str) -> None:
    if file_digest(path) not in (expected, None):
        raise Interruption(
            f"{shown(str(path))} has changed since the sweep began, so results would be mixed",
            "Restore the file and run again to resume, or keep the change to train new trials.",
        )
