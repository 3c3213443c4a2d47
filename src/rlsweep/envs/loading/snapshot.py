"""The user's code and data behind an env, as they were when the sweep began."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Self

from rlsweep.envs.loading.importer import importing

MAX_STORED_BYTES = 8 * 2**20

_unpacked: dict[str, Path] = {}


def digest(content: bytes) -> str:
    """A hash that a change of line endings leaves alone."""
    text = content if b"\0" in content else content.replace(b"\r\n", b"\n")
    return hashlib.sha256(text).hexdigest()


def file_digest(path: Path) -> str | None:
    """None if it cannot be read. A file is read again only once it has been touched."""
    with suppress(OSError):
        status = path.stat()
        return _digest_at(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return None


@lru_cache(maxsize=100_000)
def _digest_at(path: Path, *status: int) -> str:
    return digest(path.read_bytes())


def short_names(digests: Mapping[str, str]) -> list[tuple[str, str]]:
    """With paths from the deepest folder that holds them all, so that moving it changes none."""
    top = os.path.commonpath([PurePath(path).parent for path in digests] or [PurePath()])
    return sorted((PurePath(path).relative_to(top).as_posix(), d) for path, d in digests.items())


@dataclass(frozen=True)
class Snapshot:
    """All paths are relative to ``root``, which is itself relative once staged for a cluster."""

    root: str = ""
    folders: tuple[str, ...] = ()  # where imports are looked up
    modules: Mapping[str, str] = field(default_factory=dict)  # module name to path
    data: Mapping[str, str] = field(default_factory=dict)  # path to digest
    working_dir: str | None = None  # set if the env opens files by relative name
    outside: Mapping[str, str] = field(default_factory=dict)  # absolute; never stored or shipped
    unseen: Mapping[str, str] = field(default_factory=dict)  # named by a setting, opened natively
    sources: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @classmethod
    def take(
        cls,
        folders: Iterable[Path],
        modules: Mapping[str, Path],
        data: Iterable[Path],
        working_dir: Path | None,
        outside: Iterable[Path],
        unseen: Mapping[Path, Path],
    ) -> Self:
        """``unseen`` gives each file as its setting names it."""
        folders, data = list(dict.fromkeys(folders)), sorted(data)
        places = [*folders, *(path.parent for path in data), *filter(None, [working_dir])]
        root = Path(os.path.commonpath(places or [Path()]))

        def relative(path: Path) -> str:
            return path.relative_to(root).as_posix()

        def digests(paths: Iterable[Path], name: Callable[[Path], str]) -> dict[str, str]:
            return {name(path): found for path in paths if (found := file_digest(path))}

        def as_named(path: Path) -> str:
            return relative(path) if path in data and not unseen[path].is_absolute() else str(path)

        sources = {relative(path): path.read_bytes() for path in modules.values()}
        room = MAX_STORED_BYTES
        for path in filter(file_digest, data):
            if (size := path.stat().st_size) <= room:
                sources[relative(path)], room = path.read_bytes(), room - size
        return cls(
            root=str(root) if places else "",
            folders=tuple(relative(folder) for folder in folders),
            modules={name: relative(path) for name, path in modules.items()},
            data=digests(data, relative),
            working_dir=relative(working_dir) if working_dir else None,
            outside=digests(sorted(outside), str),
            unseen=digests(unseen, as_named),
            sources=sources,
        )

    def content_hash(self) -> str:
        """Covers each file's content and relative path, but not where the project lies."""
        code = {path: digest(self.sources[path]) for path in self.modules.values()}
        named = [*short_names(code), *short_names(self.data), *short_names(self.outside)]
        return digest(repr(sorted(named)).encode())

    def locate(self) -> Path:
        """The user's real folder while it still holds the same data, else an unpacked copy."""
        root = Path(self.root).absolute()
        stored = [path for path in self.data if path in self.sources]
        if all((root / folder).is_dir() for folder in self.folders) and all(
            file_digest(root / path) == self.data[path] for path in stored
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
                elif (original / path).exists():
                    shutil.copyfile(original / path, copy / path)
        return _unpacked[key]
