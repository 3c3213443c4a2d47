"""Interrupts an env call that outlasts its limit, at the cost of two additions per call."""

import ctypes
import faulthandler
import signal
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from rlsweep.envs.faults import env_line, env_traceback

_POLL_S = 0.1
_GRACE_S = 30.0
_STDERR = 2
_SIGNAL = getattr(signal, "SIGUSR2", None)

_lock = threading.RLock()
_watches: "weakref.WeakSet[Watch]" = weakref.WeakSet()
_thread: threading.Thread | None = None


class Hang(BaseException):
    """Raised inside the hanging call. Not an Exception, so an env's retry loop lets it through."""

    def describe(self, call: str, timeout_s: float | None) -> str:
        line = env_line(self)
        stack = env_traceback(self).rpartition("\n")[0]
        where = f", and was stopped at {line}" if line else ""
        return f"{call} did not return within {timeout_s:g} s{where}.\n{stack}".rstrip()


class Watch:
    """One env's clock. Add 1 to ``ticks`` before and after each call, so odd means busy."""

    def __init__(self, timeout_s: float | None) -> None:
        self.ticks = 0
        self.timeout_s = timeout_s or 0.0
        self.thread_id = threading.get_ident()
        self.seen_ticks = 0
        self.stuck_s = 0.0
        if timeout_s:
            _start(self)

    @contextmanager
    def call(self) -> Iterator[None]:
        self.ticks += 1
        try:
            yield
        finally:
            self.ticks += 1

    @property
    def overdue(self) -> bool:
        return self.ticks == self.seen_ticks and self.stuck_s >= self.timeout_s

    def stop(self) -> None:
        with _lock:
            _watches.discard(self)
            if self.timeout_s and not _watches:
                faulthandler.cancel_dump_traceback_later()


def _start(watch: Watch) -> None:
    global _thread
    if _SIGNAL and threading.current_thread() is threading.main_thread():
        signal.signal(_SIGNAL, _raise_if_overdue)
    with _lock:
        _watches.add(watch)
        _arm_last_resort()
        if _thread is None or not _thread.is_alive():
            _thread = threading.Thread(target=_patrol, name="rlsweep-watchdog", daemon=True)
            _thread.start()


def _patrol() -> None:
    global _thread
    while True:
        time.sleep(_POLL_S)
        with _lock:
            if not _watches:
                faulthandler.cancel_dump_traceback_later()
                _thread = None
                return
            if not _interrupt_overdue():
                _arm_last_resort()


def _interrupt_overdue() -> bool:
    found = False
    for watch in _watches:
        ticks = watch.ticks
        # Polls are counted instead of reading a clock, so a suspended process is not blamed.
        stuck = ticks % 2 == 1 and ticks == watch.seen_ticks
        watch.seen_ticks, watch.stuck_s = ticks, watch.stuck_s + _POLL_S if stuck else 0.0
        if watch.overdue:
            found = True
            if _SIGNAL and watch.thread_id == threading.main_thread().ident:
                signal.pthread_kill(watch.thread_id, _SIGNAL)
            else:
                thread_id, error = ctypes.c_ulong(watch.thread_id), ctypes.py_object(Hang)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, error)
    return found


def _arm_last_resort() -> None:
    """Ends the process if native code keeps the GIL, or ignores the signal, past every limit."""
    limit_s = max((watch.timeout_s for watch in _watches), default=0.0)
    faulthandler.dump_traceback_later(limit_s + _GRACE_S, exit=True, file=_STDERR)


def _raise_if_overdue(signum: int, frame: FrameType | None) -> None:
    with _lock:
        for watch in _watches:
            if watch.overdue and watch.thread_id == threading.get_ident():
                # The env's own clean-up gets a full limit before it is interrupted in turn.
                watch.stuck_s = 0.0
                raise Hang
