"""Confirming that another machine reaches the same results folder."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rlsweep.errors import StorageError
from rlsweep.results.folder import Folder


def leave_marker(folder: Folder) -> str:
    """A new name, so that no network file system has cached its absence."""
    marker = f".shared-{uuid.uuid4().hex}"
    folder.write(marker, b"")
    return marker


@contextmanager
def marked(folder: Folder) -> Iterator[str]:
    marker = leave_marker(folder)
    try:
        yield marker
    finally:
        with suppress(StorageError):
            folder.delete(marker)


def require_shared(location: str, marker: str) -> None:
    """The cause in the error reads on from the name of a machine."""
    remedy = (
        "Give each node its own access to the bucket: an instance role, or the AWS variables in "
        "the environment of `ray start`. rlsweep never sends yours."
        if location.startswith("s3://")
        else "Give --out a folder that this machine and every node mount, writable, at the same "
        "path, or an s3:// URI."
    )
    try:
        folder = Folder(location)
        if folder.read(marker) is not None:
            with marked(folder):
                return
    except StorageError as error:
        cause = f"cannot use the results folder: {error.cause}"
        raise StorageError(location, cause, remedy) from error
    raise StorageError(location, "does not see the results folder, so it is not shared.", remedy)
