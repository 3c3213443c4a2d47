"""Messages between two interpreters, whose Python, NumPy and other packages may all differ."""

from __future__ import annotations

import enum
import io
import pickle
from collections.abc import Mapping
from typing import IO, Any

import numpy as np


class _Plain(pickle.Pickler):
    """Writes built-in values and arrays. Anything else is turned into the nearest of those."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return list, (value.ravel().tolist(),)
            # NumPy's own pickles name modules that its other releases lack.
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if isinstance(value, type) and value in (np.ndarray, bool, int, float, str, list, dict):
            return NotImplemented
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, enum.Enum):
            return str, (value.name,)
        for kind in (bool, int, float):
            if isinstance(value, kind):
                return kind, (kind(value),)
        if isinstance(value, Mapping):
            return dict, (dict(value),)
        if isinstance(value, (tuple, list)):
            return list, (list(value),)
        if hasattr(value, "__array__") and not isinstance(value, type):
            return self.reducer_override(np.asarray(value))
        return str, (str(value),)


def send(file: IO[bytes], message: Any) -> None:
    buffer = io.BytesIO()
    _Plain(buffer, 5).dump(message)
    file.write(buffer.tell().to_bytes(8, "little") + buffer.getvalue())
    file.flush()


def receive(file: IO[bytes]) -> Any:
    """Raises EOFError once the other side has gone."""
    size = int.from_bytes(file.read(8), "little")
    if not size or len(data := file.read(size)) < size:
        raise EOFError
    return pickle.loads(data)
