"""The user's code and data behind an env, as they were when the sweep began."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from rlsweep.envs.loading.importer import importing

MAX_STORED_BYTES = 8 * 2**20

_unpacked: dict[str, Path] = {}


def digest(content: bytes) -> str:
    """A hash that a change of line endings leaves alone."""
    text = content if b"\0" in content else content.replace(b"\r\n", b"\n")
    return hashlib.sha256(text).hexdigest()


@dataclass(frozen=True)
class Snapshot:
    """All paths are relative to ``root``, which is itself relative once staged for a cluster."""

    root: str = ""
    folders: tuple[str, ...] = ()  # where imports are looked up
    modules: Mapping[str, str] = field(default_factory=dict)  # module name to path
    data: Mapping[str, str] = field(default_factory=dict)  # path to digest
    working_dir: str | None = None  # set if the env opens files by relative name
    sources: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @classmethod
    def take(
        cls,
        folders: Iterable[Path],
        modules: Mapping[str, tuple[Path, bytes]],
        data: Iterable[Path],
        working_dir: Path | None,
    ) -> Self:
        folders, data = list(dict.fromkeys(folders)), sorted(data)
        places = [*folders, *(path.parent for path in data), *filter(None, [working_dir])]
        if not places:
            return cls()
        root = Path(os.path.commonpath(places))

        def relative(path: Path) -> str:
            return path.relative_to(root).as_posix()

        sources = {relative(path): source for path, source in modules.values()}
        digests, room = {}, MAX_STORED_BYTES
        for path in data:
            content = path.read_bytes()
            digests[relative(path)] = digest(content)
            if len(content) <= room:
                sources[relative(path)] = content
                room -= len(content)
        return cls(
            root=str(root),
            folders=tuple(relative(folder) for folder in folders),
            modules={name: relative(path) for name, (path, _) in modules.items()},
            data=digests,
            working_dir=relative(working_dir) if working_dir else None,
            sources=sources,
        )

    def content_hash(self) -> str:
        """Covers each file's name and content, but not the folder it lies in."""
        digests = {path: digest(self.sources[path]) for path in self.modules.values()}
        named = sorted((Path(path).name, d) for path, d in {**digests, **self.data}.items())
        return digest(repr(named).encode())

    def locate(self) -> Path:
        """The user's real folder while it still holds the same data, else an unpacked copy."""
        root = Path(self.root).absolute()
        stored = [path for path in self.data if path in self.sources]
        if all((root / folder).is_dir() for folder in self.folders) and all(
            (root / path).is_file() and digest((root / path).read_bytes()) == self.data[path]
            for path in stored
        ):
            return root
        return self._unpack(root)

    def importing(self, root: Path) -> AbstractContextManager[object]:
        files = {name: (root / path, self.sources[path]) for name, path in self.modules.items()}
        return importing([root / folder for folder in self.folders], files)

    def _unpack(self, original: Path) -> Path:
        key = repr((sorted(self.sources), self.content_hash()))
        if key not in _unpacked:
            copy = _unpacked[key] = Path(tempfile.mkdtemp(prefix="rlsweep-env-"))
            atexit.register(shutil.rmtree, copy, ignore_errors=True)
            for folder in (*self.folders, self.working_dir or "."):
                (copy / folder).mkdir(parents=True, exist_ok=True)
            for path in {*self.sources, *self.data}:
                (copy / path).parent.mkdir(parents=True, exist_ok=True)
                if path in self.sources:
                    (copy / path).write_bytes(self.sources[path])
                else:
                    (copy / path).symlink_to(original / path)
        return _unpacked[key]
