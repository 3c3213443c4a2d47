"""A local or ``s3://`` folder whose files are written whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from pyarrow import fs

from rlsweep.errors import InputError, StorageError
from rlsweep.results import disk, s3


class Folder:
    """Whole-file reads and writes, which is all that S3 offers. Pickles as its location."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        self.path: Path | None = None
        self.require_lease: Callable[[], None] = lambda: None
        """Called before each change. It raises once a run has lost its lease on the folder."""
        if text.startswith("s3://"):
            self._fs, self._root = s3.open_bucket(text)
            self.location = text.rstrip("/")
        elif "://" in text:
            # The rest may hold credentials.
            place = f"{text.partition('://')[0]}://..."
            raise InputError(place, "this is not a folder or an s3:// URI.", "Give one of those.")
        else:
            self.path = Path(disk.native(text)).expanduser().absolute()
            self.location = str(self.path)

    def __reduce__(self) -> tuple[type["Folder"], tuple[str]]:
        return Folder, (self.location,)

    def place(self, name: str) -> str:
        return f"{self.location}/{name}"

    def read(self, name: str) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        with self.explained(name, "read"), suppress(FileNotFoundError, NotADirectoryError):
            if self.path is None:
                return s3.read_object(self._fs, self._key(name))
            return disk.when_unshared(self._path(name).read_bytes)
        return None

    def open(self, name: str) -> BinaryIO | None:
        """A file that never changes and may be too large to read at once, or None."""
        with self.explained(name, "read"), suppress(FileNotFoundError, NotADirectoryError):
            if self.path is None:
                return self._fs.open_input_file(self._key(name))
            return self._path(name).open("rb")
        return None

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as file:
            file.write(data)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """A file to write from start to end. It appears once the block is over."""
        self.require_lease()
        with self.explained(name, "written"):
            if self.path is not None:
                with disk.replacing(self._path(name)) as file:
                    yield file
                return
            # An S3 object appears only once its upload is complete.
            with self._fs.open_output_stream(self._key(name), compression=None) as file:
                yield file

    def delete(self, name: str) -> None:
        self.require_lease()
        with self.explained(name, "deleted"), suppress(FileNotFoundError):
            self._path(name).unlink() if self.path else self._fs.delete_file(self._key(name))

    def children(self, under: str) -> list[str]:
        """The bare names of the files directly in ``under``."""
        with self.explained(under, "listed"):
            if self.path is None:
                return [info.base_name for info in self._objects(under, recursive=False)]
            return [entry.name for entry in disk.files_in(self._path(under), recursive=False)]

    def folders(self, under: str) -> set[str]:
        """The bare names of the folders directly in ``under``, on S3."""
        with self.explained(under, "listed"):
            wanted = fs.FileSelector(self._key(under), allow_not_found=True)
            return {info.base_name for info in self._fs.get_file_info(wanted) if not info.is_file}

    def files(self, under: str = "") -> list[str]:
        """The names of all files below ``under``, relative to this folder."""
        return sorted(self.modified(under))

    def modified(self, under: str) -> dict[str, float]:
        """When each file below ``under`` was written, in seconds on the storage's clock."""
        with self.explained(under, "listed"):
            if self.path is not None:
                return disk.modified(self.path, self._path(under))
            found = self._objects(under, recursive=True)
        return {info.path[len(self._root) + 1 :]: info.mtime_ns / 1e9 for info in found}

    @contextmanager
    def explained(self, name: str, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else str(error)
            cause = f"this could not be {verb}: {reason.rstrip('.')}."
            if self.path is None:
                raise s3.failure(self.place(name), cause) from error
            remedy = (
                "What was saved before is intact. Free some space or fix the path or its "
                "permissions, then run the same command again."
            )
            raise StorageError(self.place(name), cause, remedy) from error

    def _objects(self, under: str, *, recursive: bool) -> list[fs.FileInfo]:
        wanted = fs.FileSelector(self._key(under), allow_not_found=True, recursive=recursive)
        return [info for info in self._fs.get_file_info(wanted) if info.is_file]

    def _key(self, name: str) -> str:
        return f"{self._root}/{self._inside(name)}".rstrip("/")

    def _path(self, name: str) -> Path:
        return Path(self.location, disk.native(self._inside(name)))

    def _inside(self, name: str) -> str:
        """Names come from stored documents too, which anyone may have written."""
        if not is_inside(name):
            cause = f"a stored record names {name!r}, which is outside this folder."
            raise StorageError(self.location, cause, "Restore the folder from a copy.")
        return name


def is_inside(name: str) -> bool:
    """On any system, so a name is read as Windows would, with either slash."""
    path = PureWindowsPath(name)
    return not path.anchor and ".." not in path.parts and "\0" not in name
