"""Stops a trial whose env has changed since the sweep began."""

import os
from functools import cached_property
from pathlib import Path

from rlsweep.envs.faults import Interruption, shown
from rlsweep.envs.loading.credentials import holds_credentials
from rlsweep.envs.loading.reads import Reads, absolute, is_writing, listen
from rlsweep.envs.loading.replay import replay_apart, replay_here
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.loading.snapshot import LateFiles, Snapshot, file_digest
from rlsweep.envs.loading.tracking import is_too_wide, is_users_data
from rlsweep.envs.watchdog import Watch
from rlsweep.errors import TrialError

_MIXED = "has changed since the sweep began, so results would be mixed"
_RESTORE = "Restore it and run again to resume, or keep the change to train new trials."


def require_unchanged(env: ResolvedEnv, timeout_s: float | None, replay: bool = True) -> None:
    """Raises TrialError if its files have changed, or with ``replay``, its behaviour.

    A replay builds a copy of the env, and unloads its code: no other copy may step afterwards.
    """
    snapshot = env.snapshot
    # For any other file, an env gets the stored copy, or FileGuard sees it opened again.
    for name in sorted(snapshot.inputs.keys() & snapshot.unseen):
        if snapshot.has_changed(name, path := snapshot.path(name)):
            raise TrialError(f"{shown(str(path))} {_MIXED}.\n{_restore_or_exclude(name)}")
    if not replay:
        return
    if env.probe is None and not snapshot.is_staged:
        return
    try:
        found = replay_here(env, timeout_s)
    except FileNotFoundError as error:
        if snapshot.is_staged:
            raise TrialError(
                f"{env.facts.name} lacks a file: {error}\n{_unsent(snapshot)}"
            ) from None
        return  # The trial's own envs meet it too.
    if env.probe is None or found is None or not env.probe.difference(found):
        return
    if (found := replay_apart(env, timeout_s)) and (difference := env.probe.difference(found)):
        if snapshot.is_staged:
            cause = f"{env.facts.name} does not behave as it did when it was sent: {difference}."
            remedy = f"Give the nodes the same packages, variables and data. {_unsent(snapshot)}"
            raise TrialError(f"{cause}\n{remedy}")
        raise TrialError(f"{env.facts.name} {_MIXED}: {difference}.\n{_RESTORE}")


def _unsent(snapshot: Snapshot) -> str:
    names = [n for n in (*snapshot.uncounted, *snapshot.outside) if not snapshot.path(n).exists()]
    known = f" These were not sent: {', '.join(names[:5])}." if names else ""
    return f"List under `files` what the env needs on a cluster.{known}"


def _restore_or_exclude(name: str) -> str:
    return f'{_RESTORE} If the env writes it, add "!{name}" to `files`.'


class FileGuard:
    """Looks at each file that one env opens. One that loading did not see counts from then on."""

    def __init__(self, snapshot: Snapshot, watch: Watch) -> None:
        self._snapshot, self._watch, self._reads = snapshot, watch, Reads()
        self._late_digests: dict[str, str] = {}
        self._roots = list(dict.fromkeys([snapshot.locate(), snapshot.path(".")]))
        if snapshot.root or snapshot.outside or snapshot.late:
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
        late = self._snapshot.late
        if path in self._reads.written:
            return
        if is_writing(flags):
            self._reads.written.add(path)
            if late and self._is_untracked(path) and late.get(name := self._late_name(path)):
                late.set(name, "")
        elif name := self._names.get(path, ""):
            if self._snapshot.has_changed(name, path):
                raise Interruption(f"{shown(str(path))} {_MIXED}", _RESTORE)
        elif late and self._is_untracked(path):
            self._count_late(late, path, flags)

    def _count_late(self, late: LateFiles, path: Path, flags: int) -> None:
        name, found = self._late_name(path), file_digest(path)
        if found is None or self._late_digests.get(name) in (found, ""):
            return
        stored = late.get(name)
        if stored is None:
            stored = "" if self._reads.is_output(path) else found
            if stored:
                late.set(name, stored)
        elif stored not in (found, ""):
            if not flags & os.O_RDWR or not self._reads.is_output(path):
                raise Interruption(f"{shown(str(path))} {_MIXED}", _restore_or_exclude(name))
            late.set(name, stored := "")  # A database that the env adds to.
        self._late_digests[name] = stored

    def _late_name(self, path: Path) -> str:
        """From the env's first import folder if it lies near, since a project may be moved."""
        homes = [absolute(r / folder) for r in self._roots for folder in self._snapshot.folders[:1]]
        home = next((each for each in homes if path.is_relative_to(each.parent)), None)
        return Path(os.path.relpath(path, home) if home else path).as_posix()

    def _is_untracked(self, path: Path) -> bool:
        snapshot = self._snapshot
        project = [root for root in self._roots if snapshot.root and not is_too_wide(root)]
        if not (is_users_data(path, project) and os.path.isfile(path)):  # noqa: PTH113 (never raises)
            return False
        known = (*snapshot.modules.values(), *snapshot.outputs, *snapshot.uncounted)
        return not (
            any(path.is_relative_to(absolute(r / name)) for r in self._roots for name in known)
            or holds_credentials(path)
        )
