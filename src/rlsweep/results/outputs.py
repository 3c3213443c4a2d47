"""Files that people read and may edit, such as the report. Only our own, unedited, are replaced.

Such a file ends with a comment that holds a hash of the rest, so the proof travels with it when
its folder is copied or fetched.
"""

import hashlib
import itertools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from rlsweep.errors import InputError
from rlsweep.results.folder import Folder
from rlsweep.results.migrations.outputs import is_unstamped_report

_STAMP = "rlsweep replaces this file unless it is edited."
_COMMENTS = {".html": "<!-- {} -->\n", ".yaml": "# {}\n"}


def write_output(
    folder: Folder, name: str, text: str, is_older: Callable[[str], bool] = is_unstamped_report
) -> str:
    """Write ``name`` or, if that is somebody's work, the likes of ``report-2.html``. Returns where.

    ``is_older`` knows a file of ours that has no hash. That one is replaced, but a copy stays,
    since an edit cannot be ruled out.
    """
    body = text.removesuffix("\n").encode(errors="replace") + b"\n"
    old = folder.read(name)
    if old and _STAMP.encode() not in old and is_older(old.decode(errors="replace")):
        path = PurePosixPath(name)
        copies = _numbered(str(path.with_stem(f"{path.stem}-old")))
        folder.write(next(copy for copy in copies if folder.read(copy) in (None, old)), old)
        folder.delete(name)
    return copy_output(folder, name, body + _stamp(name, body))


def copy_output(folder: Folder, name: str, data: bytes) -> str:
    """``write_output`` for a file from another folder, which is written as it is."""

    def is_free(option: str) -> bool:
        old = folder.read(option)
        return old is None or old == data or _is_unedited(option, old)

    free = next(filter(is_free, _numbered(name)))
    folder.write(free, data)
    if free != name:
        message = "%r is your own or was edited, so it stays as it is. The new one is %r."
        logging.getLogger("rlsweep").warning(message, name, free)
    return folder.place(free)


def _numbered(name: str) -> Iterator[str]:
    path = PurePosixPath(name)
    yield name
    yield from (str(path.with_stem(f"{path.stem}-{n}")) for n in itertools.count(2))


def _stamp(name: str, body: bytes) -> bytes:
    comment = _COMMENTS.get(PurePosixPath(name).suffix, "{}")
    return comment.format(f"{_STAMP} {hashlib.sha256(body).hexdigest()[:16]}").encode()


def _is_unedited(name: str, data: bytes) -> bool:
    body = data[: -len(_stamp(name, b""))]
    return data == body + _stamp(name, body)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Around the writing of a file at a place that the user chose."""
    try:
        yield
    except OSError as error:
        cause = f"this could not be written: {error.strerror or error}."
        raise InputError(str(path), cause, "Choose another place.") from error
