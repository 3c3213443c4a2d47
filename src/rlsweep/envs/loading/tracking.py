"""Decides which of the files that an env used, or that its settings name, are its data."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rlsweep.envs.faults import shown
from rlsweep.envs.loading.locating import Locator, import_folder
from rlsweep.envs.loading.ownership import is_user_file
from rlsweep.envs.loading.reads import Reads, absolute, is_hidden, is_users_data
from rlsweep.envs.loading.snapshot import Snapshot


def named_paths(settings: Any, folder: Path) -> Iterator[Path]:
    """Each text in ``settings``, at any depth, that is the path of something seen from a folder."""
    if isinstance(settings, Mapping | list | tuple):
        for value in settings.values() if isinstance(settings, Mapping) else settings:
            yield from named_paths(value, folder)
    elif isinstance(settings, str | Path):
        # Unlike Path's methods, these take any text without raising.
        name = os.path.expanduser(settings)  # noqa: PTH111
        is_folder = "/" in name and os.path.isdir(folder / name)  # noqa: PTH112
        if is_folder or os.path.isfile(folder / name):  # noqa: PTH113
            yield Path(name)


def take_snapshot(
    modules: Mapping[str, Path], reads: Reads, named: Iterable[Path], locator: Locator, cwd: Path
) -> Snapshot:
    folders, nearby = _places(modules, locator)
    files = {absolute(cwd / name): name for name in named}
    files = {path: name for path, name in files.items() if reads.is_input(path)}
    used = {path for path in reads.read - {*modules.values()} if reads.is_input(path)}
    data = _near(used, reads, nearby, cwd)
    relative = {path for path, name in files.items() if not name.is_absolute()}
    data |= {path for path in relative if not is_hidden(Path(path.name))}
    outside = {*files, *(path for path in used if is_users_data(path, nearby))} - data
    working_dir = cwd if relative or data & reads.relative or cwd != Path.cwd() else None
    unseen = {path: name for path, name in files.items() if path not in reads.read}
    return Snapshot.take(folders, modules, data, working_dir, outside, unseen)


def format_1_data(
    modules: Mapping[str, Path], reads: Reads, locator: Locator, cwd: Path
) -> set[Path]:
    """What format 1 counted, given the modules and the reads up to the first step."""
    used = {path for path in reads.read - reads.written if path.suffix != ".py"}
    return _near(used, reads, _places(modules, locator)[1], cwd)


def unseen_folders(named: Iterable[Path], reads: Reads, cwd: Path) -> Iterator[str]:
    """A warning for each folder that a setting names, and of which we saw nothing opened."""
    for folder in dict.fromkeys(absolute(cwd / name) for name in named):
        opened = any(path.is_relative_to(folder) for path in reads.read | reads.written)
        if not opened and any(reads.is_input(path) for path in folder.glob("*")):
            yield (
                f"{shown(str(folder))}: the env was not seen to read from this folder, so a change "
                "in it will not be noticed.\n  If its files are inputs, name them in env_config."
            )


def _places(modules: Mapping[str, Path], locator: Locator) -> tuple[list[Path], list[Path]]:
    """Where imports are looked up, and where data counts as lying near the env."""
    found = (import_folder(name, file) or file.parent for name, file in modules.items())
    folders = [*locator.folders, *found]
    return folders, [locator.base_dir, *folders, *(f.parent for f in folders if f.parent.name)]


def _near(used: set[Path], reads: Reads, nearby: list[Path], cwd: Path) -> set[Path]:
    def is_data(path: Path) -> bool:
        inside = [path.relative_to(f) for f in nearby if path.is_relative_to(f)]
        visible = not all(map(is_hidden, inside)) or path in reads.relative
        return visible and path.suffix != ".pyc" and is_user_file(str(path)) and path.is_file()

    data = set(filter(is_data, used))
    # An env that picks one of levels/*.txt for each episode depends on them all.
    for folder, suffix in {(path.parent, path.suffix) for path in data}:
        if folder not in (*nearby, cwd) and not any(folder.glob("*.py")):
            data.update(p for p in folder.glob(f"*{suffix}") if is_data(p) and reads.is_input(p))
    return data
