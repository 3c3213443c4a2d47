"""Importing large libraries without paying for garbage collection."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, then keep what exists out of later collections.

    A library's objects are many and permanent. Walking them slows its import, stalls training at
    each full collection, and delays the exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
