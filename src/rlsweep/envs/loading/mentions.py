"""Finds the files that an env's settings and code name, which it may open late or unseen."""

import ast
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from rlsweep.envs.loading.ownership import is_user_file
from rlsweep.envs.loading.reads import absolute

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
