"""Writing a value that keeps changing, now and then, without holding up whoever changes it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from rlsweep.errors import ReplacedError, StorageError

T = TypeVar("T")


class Throttle(Generic[T]):
    """Writes the latest value in a thread, ``delay_s`` after the first that is not yet written.

    A write that fails is left to the next. The writes that matter report what is wrong.
    """

    def __init__(self, write: Callable[[T], None], delay_s: float) -> None:
        self._write, self._delay_s = write, delay_s
        self._lock, self._closed = threading.Lock(), False
        self._timer: threading.Timer | None = None
        self._latest: T

    def offer(self, value: T) -> None:
        self._latest = value
        if self._timer is None and not self._closed:
            self._timer = timer = threading.Timer(self._delay_s, self._write_latest)
            timer.daemon = True
            timer.start()

    def close(self) -> None:
        """Waits for a write that has begun. No other will."""
        self._closed = True
        with self._lock:
            if self._timer:
                self._timer.cancel()

    def _write_latest(self) -> None:
        with self._lock, suppress(StorageError, ReplacedError):
            self._timer = None
            if not self._closed:
                self._write(self._latest)
