"""Imports the user's modules from a snapshot, and keeps different envs' modules apart.

One importer is current in a process. Making another current forgets the first one's modules and
Gymnasium ids, so two env files may share a module name or an id. Live envs are unaffected, since
they hold their classes. What the user's own script imported or registered is put back after each
visit.
"""

import linecache
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from gymnasium.envs.registration import EnvSpec, registry

from rlsweep.envs.loading.ownership import is_user_file, is_user_module

_current: "Importer | None" = None


class _FrozenLoader(SourceLoader):
    def __init__(self, path: Path, source: bytes) -> None:
        self.path, self.source = str(path), source

    def get_filename(self, fullname: str) -> str:
        return self.path

    def get_data(self, path: str) -> bytes:
        return self.source if path == self.path else Path(path).read_bytes()

    def exec_module(self, module: ModuleType) -> None:
        # Tracebacks quote the code that ran. An entry with no time stamp is never refreshed.
        lines = decode_source(self.source).splitlines(keepends=True)
        linecache.cache[self.path] = (len(self.source), None, lines, self.path)
        super().exec_module(module)


class Importer(MetaPathFinder):
    """Serves ``files`` (module name to path and source), and adds each user module it meets."""

    def __init__(
        self, folders: Sequence[Path] = (), files: Mapping[str, tuple[Path, bytes]] | None = None
    ) -> None:
        self.folders = [str(folder) for folder in folders]
        self.files = dict(files or {})
        self.imported: set[str] = set()
        self._modules: dict[str, ModuleType] = {}
        self._specs: dict[str, EnvSpec] = {}
        self._added_folders: list[str] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.files:
            return None
        file, source = self.files[name]
        self.imported.add(name)
        return spec_from_file_location(name, file, loader=_FrozenLoader(file, source))

    @contextmanager
    def visit(self) -> Iterator[None]:
        """Inside, ``import`` and Gymnasium's registry see this env's code and no other user's."""
        self._become_current()
        hidden = {
            name: sys.modules.pop(name)
            for name, module in list(sys.modules.items())
            if module is not self._modules.get(name) and self._hides(name, module)
        }
        specs_before, modules_before = dict(registry), set(sys.modules) - set(self._modules)
        sys.modules.update(self._modules)
        registry.update(self._specs)
        sys.path[:0] = self.folders
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Overriding environment")
                yield
        finally:
            for folder in self.folders:
                sys.path.remove(folder)
            self._collect(specs_before, modules_before)
            sys.modules.update(hidden)
            registry.update(specs_before)

    def _hides(self, name: str, module: ModuleType) -> bool:
        return name in self.files

    def _collect(self, specs_before: Mapping[str, EnvSpec], modules_before: set[str]) -> None:
        packages = {name.rpartition(".")[0] for name in self.files}
        for name in set(sys.modules) - modules_before:
            if name in self.files or name in packages or is_user_module(sys.modules[name]):
                self._modules[name] = sys.modules[name]
        for env_id, spec in registry.items():
            # An installed package registers its ids once only, so those have to stay.
            if spec is not specs_before.get(env_id) and (
                env_id in specs_before or entry_module(spec) in self._modules
            ):
                self._specs[env_id] = spec

    def _become_current(self) -> None:
        global _current
        if _current is self:
            return
        forget_current()
        _current = self
        sys.meta_path.insert(0, self)
        # For imports inside step() or render(). Last, so that they shadow no library.
        self._added_folders = [folder for folder in self.folders if folder not in sys.path]
        sys.path.extend(self._added_folders)
        invalidate_caches()

    def _retire(self) -> None:
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]
        sys.path[:] = [folder for folder in sys.path if folder not in self._added_folders]
        for name, module in list(sys.modules.items()):
            served = name in self.imported and isinstance(module.__loader__, _FrozenLoader)
            if served or module is self._modules.get(name, self):
                del sys.modules[name]
        for env_id, spec in self._specs.items():
            if registry.get(env_id) is spec:
                del registry[env_id]


class RecordingImporter(Importer):
    """Imports every user module afresh from disk, to learn which ones an env needs."""

    recording = True

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if self.recording and name not in self.files:
            others = (finder for finder in sys.meta_path if finder is not self)
            spec = next(filter(None, (f.find_spec(name, path, target) for f in others)), None)
            if not (spec and spec.origin and spec.origin.endswith(".py")):
                return spec
            if not is_user_file(spec.origin):
                return spec
            file = Path(spec.origin).absolute()
            self.files[name] = (file, file.read_bytes())
        return super().find_spec(name, path, target)

    def _hides(self, name: str, module: ModuleType) -> bool:
        return name in self.files or is_user_module(module)


def forget_current() -> None:
    global _current
    if _current is not None:
        _current._retire()
    _current = None


def entry_module(spec: EnvSpec) -> str:
    entry = spec.entry_point
    return entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
