"""The user's code and data behind an env, as they were when the sweep began."""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path, PurePath
from typing import Any, Protocol, Self

from rlsweep.envs.loading.importer import importing
from rlsweep.envs.loading.reads import absolute

MAX_STORED_BYTES = 8 * 2**20
_PIECE_BYTES = 2**20

_unpacked: dict[str, Path] = {}


def digest(content: bytes) -> str:
    """A hash that a change of line endings leaves alone."""
    text = content if b"\0" in content else content.replace(b"\r\n", b"\n")
    return hashlib.sha256(text).hexdigest()


def file_digest(path: Path) -> str | None:
    """None if it cannot be read. A file is read again only once it has been touched."""
    with suppress(OSError):
        return _digest_at(path, stamp(path))
    return None


def stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


@lru_cache(maxsize=100_000)
def _digest_at(path: Path, stamp: tuple[int, ...]) -> str:
    """As ``digest``, a piece at a time. Only the last piece settles whether it is text."""
    binary, text, is_text, held = hashlib.sha256(), hashlib.sha256(), True, b""
    with path.open("rb") as file:
        for piece in iter(partial(file.read, _PIECE_BYTES), b""):
            binary.update(piece)
            if is_text := is_text and b"\0" not in piece:
                joined, held = held + piece, b"\r" if piece.endswith(b"\r") else b""
                text.update(joined.removesuffix(held).replace(b"\r\n", b"\n"))
    text.update(held)
    return (text if is_text else binary).hexdigest()


def short_names(digests: Mapping[str, str]) -> list[tuple[str, str]]:
    """With paths from the deepest folder that holds them all, so that moving it changes none."""
    top = os.path.commonpath([PurePath(path).parent for path in digests] or [PurePath()])
    return sorted((PurePath(path).relative_to(top).as_posix(), d) for path, d in digests.items())


class LateFiles(Protocol):
    """The digests of files that an env first read in a trial. One that it writes has ``""``."""

    def get(self, name: str) -> str | None: ...

    def set(self, name: str, digest: str) -> None: ...


@dataclass(frozen=True)
class Files:
    """The absolute paths for the fields of a Snapshot that have the same names."""

    modules: Mapping[str, Path]
    data: Collection[Path]
    outside: Collection[Path]
    unseen: Collection[Path]
    first_read: Collection[Path]
    listed: Collection[Path]
    outputs: Collection[Path]
    uncounted: Collection[Path]


@dataclass(frozen=True)
class Snapshot:
    """Paths in the project are relative to ``root``, itself relative once staged for a cluster."""

    root: str = ""
    folders: Sequence[str] = ()  # where imports are looked up
    modules: Mapping[str, str] = field(default_factory=dict)  # module name to path
    data: Mapping[str, str] = field(default_factory=dict)  # path to digest; stored and sent
    working_dir: str | None = None  # set if the env opens files by relative name
    outside: Mapping[str, str] = field(default_factory=dict)  # as data, but never stored or sent
    unseen: Sequence[str] = ()  # those of both that the env may read with no open that we see
    first_read: Sequence[str] = ()  # those that it read as it was built, or in its first steps
    listed: Sequence[str] = ()  # folders in which a new file counts
    outputs: Sequence[str] = ()  # what the env writes, which never counts
    uncounted: Sequence[str] = field(default=(), compare=False)  # credentials, and `files: !...`
    stamps: Mapping[str, tuple[int, ...]] = field(default_factory=dict, compare=False, repr=False)
    sources: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    late: LateFiles | None = field(default=None, compare=False, repr=False)  # set for a trial

    @classmethod
    def take(
        cls, folders: list[Path], working_dir: Path | None, project: list[Path], files: Files
    ) -> Self:
        places = [*folders, *(path.parent for path in sorted(files.data))]
        places += filter(None, [working_dir])
        # Windows' drives have no folder in common. What lies on another stays where it is.
        places = [place for place in places if place.anchor == places[0].anchor]
        root = Path(os.path.commonpath(places or [Path()]))

        def name(path: Path) -> str:
            near = any(map(path.is_relative_to, [*project, *places])) and path.anchor == root.anchor
            return Path(os.path.relpath(path, root) if near else path).as_posix()

        def names(paths: Iterable[Path]) -> tuple[str, ...]:
            return tuple(sorted(map(name, paths)))

        def digests(paths: Iterable[Path]) -> dict[str, str]:
            return {name(path): found for path in sorted(paths) if (found := file_digest(path))}

        far = {p for p in (*files.modules.values(), *files.data) if p.anchor != root.anchor}
        modules = {module: name(path) for module, path in files.modules.items() if path not in far}
        data, outside = digests({*files.data} - far), digests({*files.outside} | far)
        sources, room = (
            {path: (root / path).read_bytes() for path in modules.values()},
            MAX_STORED_BYTES,
        )
        for path in data:
            if (size := (root / path).stat().st_size) <= room:
                sources[path], room = (root / path).read_bytes(), room - size
        return cls(
            root=str(root) if places else "",
            folders=tuple(map(name, folders)),
            modules=modules,
            data=data,
            working_dir=name(working_dir) if working_dir else None,
            outside=outside,
            unseen=names(files.unseen),
            first_read=names(files.first_read),
            listed=names(files.listed),
            outputs=names(files.outputs),
            uncounted=names(files.uncounted),
            stamps={path: stamp(root / path) for path in (*data, *outside)},
            sources=sources,
        )

    @classmethod
    def from_json(cls, data: Mapping[str, Any], sources: Mapping[str, bytes]) -> Self:
        frozen: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
        return cls(**frozen, sources=dict(sources))

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("sources", "stamps", "late")}

    @property
    def code(self) -> dict[str, str]:
        """The digest of each module, by its name."""
        return {name: digest(self.sources[path]) for name, path in self.modules.items()}

    @property
    def inputs(self) -> dict[str, str]:
        """The digest of each data file that counts."""
        outputs = set(self.outputs)
        return {path: d for path, d in {**self.data, **self.outside}.items() if path not in outputs}

    @property
    def is_here(self) -> bool:
        return all(Path(self.root, folder).is_dir() for folder in self.folders)

    @property
    def is_staged(self) -> bool:
        """Whether it has been sent to a cluster."""
        return bool(self.root) and not Path(self.root).is_absolute()

    def path(self, name: str) -> Path:
        return absolute(Path(self.root, name))

    def content_hash(self) -> str:
        """Covers each file's content and relative path, but not where the project lies."""
        inputs = self.inputs
        code = {path: digest(self.sources[path]) for path in self.modules.values()}
        data = {path: d for path, d in inputs.items() if path in self.data}
        others = [(PurePath(path).name, d) for path, d in inputs.items() if path not in data]
        return digest(repr(sorted([*short_names(code), *short_names(data), *others])).encode())

    def has_changed(self, name: str, path: Path) -> bool:
        """Whether ``path`` is there, and holds something else than the file ``name`` did."""
        with suppress(OSError):
            expected = self.data.get(name) or self.outside[name]
            return stamp(path) != self.stamps.get(name) and file_digest(path) != expected
        return False

    def locate(self) -> Path:
        """The user's real folder while it still holds the same data, else an unpacked copy."""
        stored = {name: self.path(name) for name in self.inputs if name in self.sources}
        if self.is_here and all(
            p.exists() and not self.has_changed(n, p) for n, p in stored.items()
        ):
            return self.path(".")
        return self._unpack()

    def importing(self, root: Path) -> AbstractContextManager[object]:
        files = {name: (root / path, self.sources[path]) for name, path in self.modules.items()}
        return importing([root / folder for folder in self.folders], files)

    def _unpack(self) -> Path:
        """The copy lies as deep as the original, with links to the files that are not stored."""
        key = repr((self.root, sorted(self.sources), self.content_hash()))
        if key not in _unpacked:
            top = Path(tempfile.mkdtemp(prefix="rlsweep-env-"))
            atexit.register(shutil.rmtree, top, ignore_errors=True)

            def twin(name: str) -> Path:
                return top.joinpath(*self.path(name).parts[1:])

            for folder in (*self.folders, self.working_dir or "."):
                twin(folder).mkdir(parents=True, exist_ok=True)
            for name in (*self.outputs, *self.sources, *self.data, *self.outside, *self.uncounted):
                twin(name).parent.mkdir(parents=True, exist_ok=True)
            for name, content in self.sources.items():
                twin(name).write_bytes(content)
            for name in self.data.keys() - self.sources.keys():
                if self.path(name).exists():
                    shutil.copyfile(self.path(name), twin(name))
            for name in (*self.outside, *self.uncounted):
                with suppress(OSError):
                    twin(name).symlink_to(self.path(name))
            _unpacked[key] = twin(".")
        return _unpacked[key]
