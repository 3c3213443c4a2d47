"""Stops a trial whose env has changed since the sweep began."""

import os
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from rlsweep.envs.faults import Interruption, shown
from rlsweep.envs.loading.privacy import holds_credentials
from rlsweep.envs.loading.reads import Reads, absolute, is_writing, listen
from rlsweep.envs.loading.replay import replay_apart, replay_here
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.loading.snapshot import Snapshot
from rlsweep.envs.loading.tracking import is_users_data
from rlsweep.envs.watchdog import Watch
from rlsweep.errors import TrialError

UNTRACKED = "Untracked file: "
_MIXED = "has changed since the sweep began, so results would be mixed"
_RESTORE = "Restore it and run again to resume, or keep the change to train new trials."

_said: set[str] = set()


def require_unchanged(env: ResolvedEnv, timeout_s: float | None, replay: bool = True) -> None:
    """Raises TrialError if its files have changed, or with ``replay``, its behaviour.

    A replay builds a copy of the env, and unloads its code: no other copy may step afterwards.
    """
    snapshot = env.snapshot
    # For any other file, an env gets the stored copy, or FileGuard sees it opened again.
    for name in sorted(snapshot.inputs.keys() & snapshot.unseen):
        if snapshot.has_changed(name, path := snapshot.path(name)):
            remedy = f'{_RESTORE} If the env writes it, add "!{name}" to `files`.'
            raise TrialError(f"{shown(str(path))} {_MIXED}.\n{remedy}")
    if not replay:
        return
    is_sent = bool(snapshot.root) and not Path(snapshot.root).is_absolute()
    if env.probe is None and not is_sent:
        return
    try:
        found = replay_here(env, timeout_s)
    except FileNotFoundError as error:
        if is_sent:
            raise TrialError(
                f"{env.facts.name} lacks a file: {error}\n{_unsent(snapshot)}"
            ) from None
        return  # The trial's own envs meet it too.
    if env.probe is None or found is None or not env.probe.difference(found):
        return
    if (found := replay_apart(env, timeout_s)) and (difference := env.probe.difference(found)):
        if is_sent:
            cause = f"{env.facts.name} does not behave as it did when it was sent: {difference}."
            remedy = f"Give the nodes the same packages, variables and data. {_unsent(snapshot)}"
            raise TrialError(f"{cause}\n{remedy}")
        raise TrialError(f"{env.facts.name} {_MIXED}: {difference}.\n{_RESTORE}")


def _unsent(snapshot: Snapshot) -> str:
    names = [n for n in (*snapshot.uncounted, *snapshot.outside) if not snapshot.path(n).exists()]
    known = f" These were not sent: {', '.join(names[:5])}." if names else ""
    return f"List under `files` what the env needs on a cluster.{known}"


def _say_once(text: str) -> None:
    if text not in _said:
        _said.add(text)
        print(text, file=sys.stderr)


class FileGuard:
    """Looks at each file that one env opens. ``say`` is told of the first that does not count."""

    def __init__(
        self, snapshot: Snapshot, watch: Watch, say: Callable[[str], None] = _say_once
    ) -> None:
        self._snapshot, self._watch, self._reads = snapshot, watch, Reads()
        self._say: Callable[[str], None] | None = say
        self._roots = list(dict.fromkeys([snapshot.locate(), snapshot.path(".")]))
        if snapshot.root or snapshot.outside:
            listen(watch, self._on_open)

    @cached_property
    def _names(self) -> dict[Path, str]:
        return {absolute(r / name): name for r in self._roots for name in self._snapshot.inputs}

    def _on_open(self, name: Path, flags: int) -> None:
        self._watch.on_open = None  # What follows opens files itself.
        try:
            self._inspect(absolute(name), flags)
        finally:
            self._watch.on_open = self._on_open

    def _inspect(self, path: Path, flags: int) -> None:
        if is_writing(flags) or path in self._reads.written:
            self._reads.written.add(path)
        elif name := self._names.get(path):
            if self._snapshot.has_changed(name, path):
                raise Interruption(f"{shown(str(path))} {_MIXED}", _RESTORE)
        elif self._say and self._is_untracked(path):
            self._say(
                f"{UNTRACKED}the env first used {shown(str(path))} late in its play. List it "
                "under `files`, so that it counts in the trials' ids and is sent to a cluster."
            )
            self._say = None

    def _is_untracked(self, path: Path) -> bool:
        snapshot = self._snapshot
        if not (is_users_data(path, []) and os.path.isfile(path)):  # noqa: PTH113 (never raises)
            return False
        known = (*snapshot.modules.values(), *snapshot.outputs, *snapshot.uncounted)
        return not (
            any(path.is_relative_to(absolute(r / name)) for r in self._roots for name in known)
            or self._reads.is_output(path)
            or holds_credentials(path)
        )
