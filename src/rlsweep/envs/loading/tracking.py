"""Decides which files count as an env's, and which of those may be stored and sent."""

import glob
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from os.path import isfile
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from rlsweep.envs.faults import BuildError
from rlsweep.envs.loading.locating import Locator, import_folder
from rlsweep.envs.loading.mentions import (
    data_in,
    is_named_like_a_log,
    mentioned_in,
    named_paths,
    without_outputs,
)
from rlsweep.envs.loading.ownership import is_user_file
from rlsweep.envs.loading.privacy import holds_credentials, is_hidden, is_too_wide, is_visible_in
from rlsweep.envs.loading.reads import Reads, absolute
from rlsweep.envs.loading.snapshot import Files, Snapshot

_SYSTEM_FOLDERS = [
    *("/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr", "/var/lib", "/var/cache"),
    *("/Library", "/System", "/private/etc", "C:/Windows", sys.prefix, sys.base_prefix),
]
_BOOKKEEPING = ("__pycache__", ".git", ".dist-info", ".egg-info")


@dataclass(frozen=True)
class Usage:
    """What an env was seen to import and read, up to some point of its play."""

    modules: Mapping[str, Path]
    read: frozenset[Path]
    build: frozenset[Path] = frozenset()
    """The files of a Unity build, which count but stay where they are."""


@dataclass(frozen=True)
class Tracker:
    """``settings`` are the env's and its wrappers'. ``listed`` is the ``files`` setting."""

    locator: Locator
    cwd: Path
    settings: Any
    listed: tuple[str, ...]
    reads: Reads

    def snapshot(self, usage: Usage, first: Usage, picked: Collection[Path] = ()) -> Snapshot:
        """``first`` is what any machine gets to see. ``picked`` was new in later episodes."""
        reads, cwd = self.reads, self.cwd
        found = (import_folder(name, file) or file.parent for name, file in usage.modules.items())
        folders = list(dict.fromkeys([*self.locator.folders, *found]))
        project = self._project(folders)
        listed = self._listed(name for name in self.listed if not name.startswith("!"))
        ignored = self._listed(name[1:] for name in self.listed if name.startswith("!"))
        wanted = {f for path in listed for f in data_in(path) if not holds_credentials(f)}
        wanted |= set(filter(isfile, listed))
        modules = {
            name: file
            for name, file in usage.modules.items()
            if name in self.locator.files or file in wanted or not holds_credentials(file)
        }

        read = {path for path in filter(isfile, usage.read) if is_users_data(path, project)}
        names = list(named_paths(without_outputs(self.settings), cwd))
        named = {absolute(cwd / name) for name in names}
        used = read | {*usage.modules.values(), *filter(isfile, named)}
        seen = {path.suffix for path in read - reads.live}
        mentioned = mentioned_in(used | wanted, project, cwd, seen)
        used |= {path for path in mentioned if is_users_data(path, project)}
        used -= {*modules.values()}
        # The folder for temporary files, and one that holds the code, are no folders of data.
        others = [Path(gettempdir()), Path.home(), *folders]
        whole = {path for path in named if path.is_dir() and is_users_data(path, project)}
        whole = {path for path in whole if not any(f.is_relative_to(path) for f in others)}
        siblings = self._siblings(picked, read, project)
        counted = used | siblings | usage.build
        counted |= {file for path in whole for file in self._inputs_in(path)}

        secret = set(filter(holds_credentials, counted - wanted))
        outputs = set(filter(reads.is_output, counted | wanted))
        outputs |= {path for path in reads.written if is_users_data(path, project)}
        counted = {
            path
            for path in (counted - secret - outputs) | (wanted - {*modules.values()})
            if not any(map(path.is_relative_to, ignored))
        }
        sent = {p for p in counted if p in wanted or (p in used and is_visible_in(p, project))}
        by_name = any(not name.is_absolute() for name in names) or bool(used & reads.relative)
        # Native code may look in the current folder, unseen.
        by_name = by_name or (cwd in project and any(p.suffix != ".py" for p in sent - read))
        unseen = {path for path in counted if path.suffix not in (*seen, ".py")}
        files = Files(
            modules=modules,
            data=sent,
            outside=counted - sent,
            unseen=counted & (unseen | reads.live | (named - read)),
            first_read=first.read & counted,
            listed={*whole, *filter(Path.is_dir, listed), *(path.parent for path in siblings)},
            outputs=outputs,
            uncounted={*secret, *ignored},
        )
        working_dir = cwd if by_name or cwd != Path.cwd() else None
        return Snapshot.take(folders, working_dir, project, files)

    def _project(self, folders: list[Path]) -> list[Path]:
        """The experiment's folder and the env's, and the one above if the env lies in that too."""
        base = absolute(self.locator.base_dir)
        beside = any(
            folder.is_relative_to(base.parent) and not folder.is_relative_to(base)
            for folder in self.locator.folders
        )
        above = [base.parent] if beside else []
        return [base, *(folder for folder in (*folders, *above) if not is_too_wide(folder))]

    def _listed(self, patterns: Iterable[str]) -> set[Path]:
        found, base = set(), self.locator.base_dir
        for pattern in patterns:
            path = base / Path(pattern).expanduser()
            names = glob.glob(str(Path(pattern).expanduser()), root_dir=base, recursive=True)  # noqa: PTH207
            matches = [path] if path.exists() else [base / name for name in names]
            if not matches and pattern in self.listed:
                remedy = "Paths are relative to the experiment file."
                raise BuildError(
                    "files", f"files lists {pattern}, and there is no such file.", remedy
                )
            found |= {absolute(p) for p in matches if p == path or not holds_credentials(p)}
        return found

    def _inputs_in(self, folder: Path) -> list[Path]:
        """Files of a kind that the env writes there are its earlier logs. Others come later."""
        files = list(data_in(folder))
        written = {(path.parent, path.suffix) for path in filter(self.reads.is_output, files)}
        others = [path for path in files if (path.parent, path.suffix) not in written]
        return [path for path in others if not is_named_like_a_log(path)]

    def _siblings(
        self, picked: Collection[Path], read: set[Path], project: list[Path]
    ) -> set[Path]:
        """An env that picks one of levels/*.txt for each episode depends on them all."""
        inputs = [path for path in read if not self.reads.is_output(path)]
        kinds = Counter((path.parent, path.suffix) for path in inputs)
        return {
            sibling
            for folder, suffix in {(path.parent, path.suffix) for path in inputs if path in picked}
            if kinds[folder, suffix] > 1 and suffix != ".py"
            if folder not in project and is_visible_in(folder, project)
            for sibling in folder.glob(f"[!.]*{suffix}")
        }


def is_users_data(path: Path, project: list[Path]) -> bool:
    """Whether it is in the project, or anywhere but among the system's and libraries' files."""
    if not is_user_file(str(path)) or any(part.endswith(_BOOKKEEPING) for part in path.parts):
        return False
    if any(map(path.is_relative_to, project)):
        return True
    return not is_hidden(path) and not any(map(path.is_relative_to, _SYSTEM_FOLDERS))
