"""A local or ``s3://`` folder whose files are written whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyarrow import fs

from rlsweep.errors import InputError, StorageError


class Folder:
    """Whole-file reads and writes, which is all that S3 offers. Pickles as its location."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        self.path: Path | None = None
        if text.startswith("s3://"):
            self._fs, self._root = fs.FileSystem.from_uri(text)
            self.location = text.rstrip("/")
        elif "://" in text:
            raise InputError(text, "this is not a folder or an s3:// URI.", "Give one of those.")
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
                with self._fs.open_input_stream(f"{self._root}/{name}", compression=None) as file:
                    return bytes(file.read())
            except FileNotFoundError:
                return None

    def write(self, name: str, data: bytes) -> None:
        with self._explained(name, "written"):
            if self.path is not None:
                _replace(self.path / name, data)
                return
            # An S3 object appears only once its upload is complete.
            with self._fs.open_output_stream(f"{self._root}/{name}", compression=None) as file:
                file.write(data)

    def delete(self, name: str) -> None:
        with self._explained(name, "deleted"), suppress(FileNotFoundError):
            self._fs.delete_file(f"{self._root}/{name}")

    def files(self, under: str = "") -> list[str]:
        """The names of all files below ``under``, relative to this folder."""
        base = f"{self._root}/{under}".rstrip("/")
        with self._explained(under, "listed"):
            found = self._fs.get_file_info(
                fs.FileSelector(base, allow_not_found=True, recursive=True)
            )
        return sorted(info.path[len(self._root) + 1 :] for info in found if info.is_file)

    @contextmanager
    def _explained(self, name: str, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else str(error)
            raise StorageError(
                self.place(name),
                f"this could not be {verb}: {reason}.",
                "What was saved before is intact. Free some space or fix the path or its "
                "permissions, then run the same command again.",
            ) from error


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
