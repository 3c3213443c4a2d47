"""Turns the files and modules that an experiment names into importable module names."""

import os
import sys
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path

from rlsweep.envs.faults import BuildError, shown
from rlsweep.envs.loading.creators import suggestion
from rlsweep.envs.loading.ownership import is_user_file


@dataclass
class Locator:
    """Collects the folders to import from, and the modules that were named by their file."""

    base_dir: Path
    folders: list[Path] = field(default_factory=list)
    files: dict[str, tuple[Path, bytes]] = field(default_factory=dict)

    def module(self, name: str, key: str) -> str:
        """The module name for a file, a package folder or a module name under ``key``."""
        path = Path(os.path.normpath((self.base_dir / Path(name).expanduser()).absolute()))
        if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
            return self._from_path(path, key)
        top = self.base_dir / name.partition(".")[0]
        if (top.is_dir() or top.with_suffix(".py").is_file()) and not _is_library(top.name):
            self.folders.append(Path(os.path.normpath(self.base_dir.absolute())))
        return name

    def loaded_module(self, name: str) -> bool:
        """Makes one of the user's imported modules importable afresh; False if it cannot be."""
        file = Path(sys.modules[name].__file__ or "")
        folder = import_folder(name, file)
        if folder is not None:
            self.folders.append(folder)
        return folder is not None

    def _from_path(self, path: Path, key: str) -> str:
        file = path / "__init__.py" if path.is_dir() else path
        if path.is_dir() and not file.is_file():
            remedy = "Name a .py file in it, or add an __init__.py that registers the envs."
            raise BuildError(key, f"{shown(str(path))} is a folder but not a package.", remedy)
        if not file.is_file() or file.suffix != ".py":
            neighbours = [neighbour.name for neighbour in path.parent.glob("*.py")]
            remedy = suggestion(path.name, neighbours, "Paths are relative to the experiment file.")
            raise BuildError(key, f"there is no Python file {shown(str(path))}.", remedy)
        names = [] if file.name == "__init__.py" else [file.stem.replace(".", "_")]
        folder = file.parent
        while (folder / "__init__.py").is_file():
            names.insert(0, folder.name)
            folder = folder.parent
        if len(names) == 1 and _is_library(names[0]):
            names[0] += "_env"  # An env file may be called queue.py without replacing Python's.
        name = ".".join(names)
        if name in self.files and self.files[name][0] != file:
            cause = f"{shown(str(file))} and {shown(str(self.files[name][0]))} share a name."
            raise BuildError(key, cause, "Rename one of them.")
        self.files[name] = (file, file.read_bytes())
        self.folders += [folder, file.parent]
        return name


def import_folder(name: str, file: Path) -> Path | None:
    """The ``sys.path`` entry under which the module ``name`` is ``file``."""
    parts = file.parent.parts if file.name == "__init__.py" else file.with_suffix("").parts
    names = tuple(name.split("."))
    return Path(*parts[: -len(names)]) if parts[-len(names) :] == names else None


def _is_library(name: str) -> bool:
    if name in sys.stdlib_module_names:
        return True
    spec = PathFinder.find_spec(name)
    return bool(spec and spec.origin and not is_user_file(spec.origin))
