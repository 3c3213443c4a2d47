"""A checkpoint: a tar of ``.npy`` arrays and the ``state.json`` that places them.

A state is any nesting of dicts, lists, plain values, bytes and arrays. An iterator of arrays comes
back as one too, so that a replay buffer passes through a block at a time.
"""

import io
import json
import tarfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from rlsweep.errors import StorageError

FORMAT_VERSION = 2
_STATE = "state.json"


def write_checkpoint(state: dict[str, Any]) -> Iterator[bytes]:
    """The file, in blocks."""
    streams: list[Iterator[np.ndarray]] = []

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, bytes):
            kind, value = "$bytes", np.frombuffer(value, np.uint8)
        else:
            kind = "$array" if isinstance(value, np.ndarray) else "$arrays"
        streams.append(iter([value] if isinstance(value, np.ndarray) else value))
        return {kind: len(streams) - 1}

    text = json.dumps({"format_version": FORMAT_VERSION, **state}, default=plain)
    yield from _member(_STATE, text.encode())
    for number, stream in enumerate(streams):
        for block, array in enumerate(stream):
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            yield from _member(f"{number}-{block}.npy", buffer.getvalue())
    yield bytes(2 * tarfile.BLOCKSIZE)


def read_checkpoint(file: BinaryIO, place: str) -> dict[str, Any]:
    """``file`` must stay open until the state's iterators have been read."""
    archive = tarfile.TarFile(fileobj=file)
    members = {member.name: member for member in archive}

    def read(name: str) -> bytes:
        file.seek(members[name].offset_data)
        return file.read(members[name].size)

    def arrays(number: int) -> Iterator[np.ndarray]:
        block = 0
        while (name := f"{number}-{block}.npy") in members:
            yield np.load(io.BytesIO(read(name)), allow_pickle=False)
            block += 1

    def loaded(value: dict[str, Any]) -> Any:
        match value:
            case {"$array": number}:
                return next(arrays(number))
            case {"$bytes": number}:
                return next(arrays(number)).tobytes()
            case {"$arrays": number}:
                return arrays(number)
        return value

    state: dict[str, Any] = json.loads(read(_STATE), object_hook=loaded)
    if (version := state["format_version"]) > FORMAT_VERSION:
        cause = f"the checkpoint has format {version}, and this rlsweep reads {FORMAT_VERSION}."
        raise StorageError(place, cause, "Upgrade rlsweep.")
    return state


def _member(name: str, data: bytes) -> Iterator[bytes]:
    header = tarfile.TarInfo(name)
    header.size = len(data)
    yield from (header.tobuf(), data, bytes(-len(data) % tarfile.BLOCKSIZE))
