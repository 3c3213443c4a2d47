"""Copies envs' code and data into a folder that travels to a cluster."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.loading.snapshot import Snapshot

_SKIPPED_NAMES = {"__pycache__", "node_modules"}
_SKIPPED_IF_HOLDING = ("pyvenv.cfg", "conda-meta", "sweep.json", "CACHEDIR.TAG")


def stage(
    envs: Iterable[ResolvedEnv],
    folder: Path,
    leave_out: Iterable[Path] = (),
    copy: Callable[[Path, Path], object] = shutil.copy,
) -> list[ResolvedEnv]:
    """Recipes that find their files once ``folder`` is the current directory."""
    skipped = {Path(path).resolve() for path in (*leave_out, folder)}
    homes: dict[str, str] = {}
    staged = []
    for resolved in envs:
        snapshot = resolved.snapshot
        if snapshot.root:
            home = homes.setdefault(snapshot.root, f"env-files-{len(homes)}")
            _copy(snapshot, Path(folder) / home, skipped, copy)
            snapshot = replace(snapshot, root=home)
        staged.append(replace(resolved, snapshot=snapshot))
    return staged


def _copy(
    snapshot: Snapshot, target: Path, skipped: set[Path], copy: Callable[[Path, Path], object]
) -> None:
    root = Path(snapshot.root)
    files = {root / path for path in snapshot.data}
    for code_folder in _code_folders(snapshot):
        files.update(_walk(root / code_folder, skipped))
    for folder in (*snapshot.folders, snapshot.working_dir or "."):
        (target / folder).mkdir(parents=True, exist_ok=True)
    for file in files:
        twin = target / file.relative_to(root)
        if not twin.exists():
            twin.parent.mkdir(parents=True, exist_ok=True)
            copy(file, twin)


def _code_folders(snapshot: Snapshot) -> set[Path]:
    """The folders that hold the env's modules; for a package, not what lies around it."""
    return {Path(path).parent for path in snapshot.modules.values()}


def _walk(top: Path, skipped: set[Path]) -> Iterator[Path]:
    def is_wanted(path: Path) -> bool:
        # Hidden names are version control, caches and credentials.
        hidden = path.name.startswith(".")
        return not hidden and path.name not in _SKIPPED_NAMES and path.resolve() not in skipped

    visited = {top.resolve()}
    for name, folders, files in os.walk(top, followlinks=True):
        here = Path(name)
        folders[:] = [
            folder
            for folder in folders
            if is_wanted(here / folder)
            and (here / folder).resolve() not in visited
            and not any((here / folder / marker).exists() for marker in _SKIPPED_IF_HOLDING)
        ]
        visited.update((here / folder).resolve() for folder in folders)
        yield from (here / f for f in files if is_wanted(here / f) and (here / f).is_file())
