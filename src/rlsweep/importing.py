"""Importing large libraries without paying for garbage collection."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_process_is_ours = False


def own_process() -> None:
    """Say that no user's program lives in this process: it is a command, a driver or a trial."""
    global _process_is_ours
    _process_is_ours = True


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector, since a library's objects are many and permanent.

    Walking them also stalls training at each full collection and delays the exit, so a process of
    our own keeps them out of later collections. In a user's, that would keep their garbage too.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _process_is_ours:
            gc.freeze()
        if enabled:
            gc.enable()
