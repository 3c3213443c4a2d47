"""A local or ``s3://`` folder whose files are written whole or not at all."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pyarrow import fs

from rlsweep.errors import InputError, StorageError
from rlsweep.results import s3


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
            self.path = Path(text).expanduser().absolute()
            self._fs, self._root = fs.LocalFileSystem(), self.path.as_posix()
            self.location = str(self.path)

    def __reduce__(self) -> tuple[type["Folder"], tuple[str]]:
        return Folder, (self.location,)

    def place(self, name: str) -> str:
        return f"{self.location}/{name}"

    def read(self, name: str) -> bytes | None:
        """The file's bytes, or None if there is no such file."""
        with self._explained(name, "read"):
            try:
                if self.path is None:
                    return s3.read_object(self._fs, f"{self._root}/{name}")
                return (self.path / name).read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                return None

    def open(self, name: str) -> BinaryIO | None:
        """A file that never changes and may be too large to read at once, or None."""
        with self._explained(name, "read"):
            try:
                return self._fs.open_input_file(f"{self._root}/{name}")
            except (FileNotFoundError, NotADirectoryError):
                return None

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as file:
            file.write(data)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """A file to write from start to end. It appears once the block is over."""
        self.require_lease()
        with self._explained(name, "written"):
            if self.path is not None:
                with _replacing(self.path / name) as file:
                    yield file
                return
            # An S3 object appears only once its upload is complete.
            with self._fs.open_output_stream(f"{self._root}/{name}", compression=None) as file:
                yield file

    def delete(self, name: str) -> None:
        self.require_lease()
        with self._explained(name, "deleted"), suppress(FileNotFoundError):
            self._fs.delete_file(f"{self._root}/{name}")

    def files(self, under: str = "") -> list[str]:
        """The names of all files below ``under``, relative to this folder."""
        return sorted(self.modified(under))

    def modified(self, under: str) -> dict[str, float]:
        """When each file below ``under`` was written, in seconds on the storage's own clock."""
        base = f"{self._root}/{under}".rstrip("/")
        with self._explained(under, "listed"):
            found = self._fs.get_file_info(
                fs.FileSelector(base, allow_not_found=True, recursive=True)
            )
        start = len(self._root) + 1
        return {info.path[start:]: info.mtime_ns / 1e9 for info in found if info.is_file}

    @contextmanager
    def _explained(self, name: str, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else str(error)
            remedy = (
                "What was saved before is intact. Free some space or fix the path or its "
                "permissions, then run the same command again."
            )
            raise StorageError(
                self.place(name),
                f"this could not be {verb}: {reason.rstrip('.')}.",
                remedy if self.path else s3.REMEDY,
            ) from error


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.draft")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
