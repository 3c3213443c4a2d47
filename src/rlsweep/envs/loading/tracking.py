"""Decides which files count as an env's, and which of those may be stored and sent."""

import ast
import glob
import os
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from os.path import isfile
from pathlib import Path, PurePath
from tempfile import gettempdir
from typing import Any

from rlsweep.envs.faults import BuildError
from rlsweep.envs.loading.credentials import holds_credentials
from rlsweep.envs.loading.lookup import Locator, import_folder
from rlsweep.envs.loading.ownership import is_user_file
from rlsweep.envs.loading.reads import Reads, absolute
from rlsweep.envs.loading.snapshot import Files, Snapshot

_SYSTEM_FOLDERS = [
    *("/dev", "/etc", "/lib", "/proc", "/run", "/sys", "/usr", "/var/lib", "/var/cache"),
    *("/Library", "/System", "/private/etc", "C:/Windows", sys.prefix, sys.base_prefix),
]
_BOOKKEEPING = ("__pycache__", ".git", ".dist-info", ".egg-info")
_MODELS = ("xml", "mjcf", "urdf", "sdf")
_NATIVE = (
    *(*_MODELS, "stl", "obj", "msh", "dae", "fmu", "onnx", "safetensors", "so", "dll", "dylib"),
    *("parquet", "feather", "arrow", "h5", "hdf5", "nc", "duckdb", "db", "sqlite", "sqlite3"),
)
_IN_CODE = re.compile(rf"""["']([\w./ -]+\.(?:{"|".join(_NATIVE)}))["']""")
_IN_MODEL = re.compile(r"""\bfile\w*\s*=\s*["']([\w./ -]+)["']""")
_OUTPUT_KEY = re.compile(
    r"(^|_)(log|out|output|save|cache|tmp|temp|scratch|work|checkpoint|video|result|plot)s?"
    r"(_|dir|$)",
    re.I,
)
_OUTPUT_NAME = re.compile(
    r"(\b|_)(log|episode|metric|stat|monitor|progress|result|output|cache|trace)s?(\b|[_\d])"
    r".*(?<=\.)(csv|tsv|txt|jsonl?)$",
    re.I,
)
_SKIPPED_IF_HOLDING = ("pyvenv.cfg", "conda-meta", "sweep.json", "CACHEDIR.TAG")
_NO_DATA = re.compile(r"\.(log|out|err|tmp|lock|pyc|md)$|-(wal|shm|journal)$|~$|^Thumbs\.db$")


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


def named_paths(settings: Any, folder: Path) -> Iterator[Path]:
    """Each text in ``settings``, at any depth, that is the path of something seen from a folder."""
    if isinstance(settings, Mapping | list | tuple):
        for value in settings.values() if isinstance(settings, Mapping) else settings:
            yield from named_paths(value, folder)
    elif isinstance(settings, str | Path):
        # Unlike Path's methods, these take any text without raising.
        name = os.path.expanduser(settings)  # noqa: PTH111
        if name.strip("./") and os.path.exists(folder / name):  # noqa: PTH110
            yield Path(name)


def without_outputs(settings: Any) -> Any:
    """Without such keys as ``log_dir``, since an env may first write there late in a trial."""
    if isinstance(settings, Mapping):
        return [without_outputs(v) for k, v in settings.items() if not _OUTPUT_KEY.search(str(k))]
    return list(map(without_outputs, settings)) if isinstance(settings, list | tuple) else settings


def is_named_like_a_log(path: Path) -> bool:
    return bool(_OUTPUT_NAME.search(path.name))


def data_in(top: Path) -> Iterator[Path]:
    """All below a folder but hidden files, logs, virtual environments and results."""
    for name, folders, files in os.walk(top):
        if {*folders, *files}.isdisjoint(_SKIPPED_IF_HOLDING):
            folders[:] = [folder for folder in folders if not folder.startswith(".")]
            yield from (Path(name, f) for f in files if f[0] != "." and not _NO_DATA.search(f))
        else:
            folders.clear()


def mentioned_in(
    files: Iterable[Path], project: Collection[Path], cwd: Path, seen_suffixes: Collection[str]
) -> set[Path]:
    """The modules that functions import, and what code and models name for native code to open.

    A kind of file that Python was seen to open needs no such guess.
    """
    given = set(files)
    found: set[Path] = set()
    waiting = list(given)
    while waiting:
        file = waiting.pop()
        new: list[Path] = []
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            if file.suffix == ".py":
                text = file.read_text(errors="replace")
                new += _imported(ast.parse(text), file, project, file not in given)
                names = [n for n in _IN_CODE.findall(text) if Path(n).suffix not in seen_suffixes]
            else:
                is_model = file.suffix[1:] in _MODELS
                names = _IN_MODEL.findall(file.read_text(errors="replace")) if is_model else []
            new += [
                path for name in set(names) for path in _nearest(name, [file.parent, *project], cwd)
            ]
        new = [path for path in {*new} - found - given if is_user_file(str(path))]
        found.update(new)
        waiting += new
    return found


def _nearest(name: str, folders: list[Path], cwd: Path) -> list[Path]:
    """The rest of its path may be joined on by the code, or be a model's ``meshdir``."""
    for path in (folders[0] / name, cwd / name):
        if path.is_file():
            return [absolute(path)]
    for depth, folder in product(range(3), dict.fromkeys(folders)):
        if found := list(filter(Path.is_file, folder.glob("*/" * depth + name.lstrip("/")))):
            return list(map(absolute, found))
    return []


def _imported(node: ast.AST, file: Path, folders: Collection[Path], late: bool) -> Iterator[Path]:
    if late and isinstance(node, ast.Import | ast.ImportFrom):
        level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
        for alias in node.names:
            for path in file.parents[level - 1 : level] if level else folders:
                for part in filter(None, f"{module}.{alias.name}".split(".")):
                    path = path / part
                    yield from filter(Path.is_file, (path.with_suffix(".py"), path / "__init__.py"))
    for child in ast.iter_child_nodes(node):
        yield from _imported(child, file, folders, late or isinstance(node, ast.FunctionDef))


def is_hidden(path: PurePath) -> bool:
    return any(part.startswith(".") for part in path.parts)


def is_visible_in(path: Path, folders: Iterable[Path]) -> bool:
    """Whether it lies in one of the folders under no hidden name, as does what it links to."""
    pairs = [(folder, folder.resolve()) for folder in folders]
    return all(
        any(p.is_relative_to(f[n]) and not is_hidden(p.relative_to(f[n])) for f in pairs)
        for n, p in enumerate((path, path.resolve()))
    )


def is_too_wide(folder: Path) -> bool:
    """A folder that holds the user's home is no project."""
    return Path.home().is_relative_to(folder) or folder == folder.parent
