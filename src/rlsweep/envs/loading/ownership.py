"""Tells the user's own files from Python's, installed packages' and ours."""

import os
import re
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import ModuleType

PACKAGE_DIR = Path(__file__).parents[2]
_LIBRARY_DIRS = {PACKAGE_DIR, Path(sysconfig.get_path("stdlib")), Path(os.__file__).parent}
# Each build of an env asks about every module, and with RLlib there are thousands.
_not_the_users: dict[str, ModuleType] = {}


def is_user_file(path: str) -> bool:
    folder, _, name = path.rpartition(os.sep)
    return (
        not path.startswith("<frozen")
        and _is_user_folder(folder)
        and name not in _installed(folder)
    )


def is_user_module(module: ModuleType | None) -> bool:
    """Whether it was loaded from a Python file of the user's, other than the running script."""
    # Lazy modules import things on attribute access, so only the namespace is read.
    namespace = getattr(module, "__dict__", {})
    path = namespace.get("__file__")
    return (
        isinstance(path, str)
        and path.endswith(".py")
        and namespace.get("__name__") not in ("__main__", "__mp_main__")
        and is_user_file(path)
        and Path(path).is_absolute()
    )


def user_modules() -> list[str]:
    """The names of those now imported, and of the packages that hold them."""
    new = {n: m for n, m in sys.modules.copy().items() if _not_the_users.get(n) is not m}
    names = [name for name, module in new.items() if is_user_module(module)]
    _not_the_users.update({name: new[name] for name in new.keys() - names})
    parents = {name.rsplit(".", n)[0] for name in names for n in range(name.count(".") + 1)}
    # A package may be a folder with no file. One with a library's file is not the user's.
    folders = [name for name in parents - {*names} if name in sys.modules]
    return [*names, *(name for name in folders if not vars(sys.modules[name]).get("__file__"))]


def user_extensions() -> list[Path]:
    """The compiled modules of the user's that are now imported."""
    files = (getattr(m, "__dict__", {}).get("__file__") for m in sys.modules.copy().values())
    compiled = (file for file in files if isinstance(file, str) and file.endswith((".so", ".pyd")))
    return [Path(file) for file in compiled if is_user_file(file)]


@cache
def _is_user_folder(name: str) -> bool:
    folder = Path(name)
    if folder in _LIBRARY_DIRS or folder.name in ("site-packages", "dist-packages"):
        return False
    return folder == folder.parent or is_user_file(str(folder))


@cache
def _installed(folder: str) -> set[str]:
    """What `pip install --target` has put in a folder, where the user's files may lie too."""
    records = Path(folder).glob("*.dist-info/RECORD") if os.path.isdir(folder) else ()  # noqa: PTH112
    lines = (line for record in records for line in record.read_text("utf-8").splitlines())
    return {re.split("[/,]", line)[0] for line in lines}
