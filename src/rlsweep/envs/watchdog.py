"""Interrupts an env call that outlasts its limit or would end the process."""

import ctypes
import faulthandler
import logging
import os
import signal
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

from rlsweep.envs.faults import Hang, Interruption, is_env_fault, shown
from rlsweep.envs.loading.ownership import is_user_file

_POLL_S = 0.1
_GRACE_S = 15.0
_SIGNAL = getattr(signal, "SIGUSR2", None)
_DEBUGGERS = {"bdb", "pdb", "pydevd"}

_lock = threading.RLock()
_watches: "weakref.WeakSet[Watch]" = weakref.WeakSet()
_thread: threading.Thread | None = None
_users_handler: Any = None
_last_resort: dict[str, Any] = {"file": 2, "exit": False}


class Watch:
    """One env's clock. Add 1 to ``ticks`` before and after each call, so odd means busy."""

    def __init__(self, timeout_s: float | None) -> None:
        self.ticks = self.seen_ticks = 0
        self.timeout_s = timeout_s or 0.0
        self.thread_id = threading.get_ident()
        self.stuck_s = 0.0
        self.on_open: Callable[[Path, int], None] | None = None
        """Told of each file that a call opens, and of the flags. See loading/reads.py."""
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
        return self.ticks == self.seen_ticks and 0 < self.timeout_s <= self.stuck_s

    def stop(self) -> None:
        with _lock:
            _watches.discard(self)
            if not _watches:
                faulthandler.cancel_dump_traceback_later()
                if _SIGNAL and _in_main_thread() and signal.getsignal(_SIGNAL) is _on_signal:
                    signal.signal(_SIGNAL, _users_handler or signal.SIG_DFL)


def may_end_process(file: int = 2) -> None:
    """This process is ours, so native code that cannot be interrupted may cost its life.

    The user's own process only gets the traceback.
    """
    _last_resort.update(file=file, exit=True)
    guard_exit()


@cache
def guard_exit() -> None:
    """From now on an env's ``os._exit`` is a fault, and a segfault shows its line.

    Only for a process of ours, since it replaces ``os._exit``: that raises no audit event.
    """
    real_exit, pid = os._exit, os.getpid()

    def guarded_exit(status: int) -> NoReturn:
        caller = sys._getframe(1)
        # A process that the env forks ends in this way, and so may an exit handler.
        is_running = os.getpid() == pid and threading.main_thread().is_alive()
        if is_running and is_user_file(file := caller.f_code.co_filename):
            cause, remedy = f"the env called os._exit({status})", "Raise an exception instead."
            if busy_watch():
                raise Interruption(cause, remedy)
            # In a thread of its own, where nothing of ours could catch an exception.
            os.write(2, f"{shown(file)}:{caller.f_lineno}: {cause}.\n  {remedy}\n".encode())
            status = 1
        real_exit(status)

    os._exit = guarded_exit
    if not faulthandler.is_enabled():
        faulthandler.enable(2)


def close_env(env: Any, watch: Watch | None = None) -> None:
    """An env's work is done by then, so no fault of its own is raised, not even ``sys.exit``."""
    try:
        with watch.call() if watch else nullcontext():
            env.close()
    except BaseException as error:
        if not is_env_fault(error):
            raise
        logging.getLogger(__name__).info("an env failed to close", exc_info=True)


def busy_watch() -> Watch | None:
    """That of the env whose call this thread is in."""
    thread_id = threading.get_ident()
    # No lock: the env may have forked while another thread held it.
    return next((w for w in list(_watches) if w.ticks % 2 and w.thread_id == thread_id), None)


def in_debugger(frame: FrameType | None) -> bool:
    stack = traceback.walk_stack(frame) if frame else ()
    return any(each.f_globals.get("__name__") in _DEBUGGERS for each, _ in stack)


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def _start(watch: Watch) -> None:
    global _thread, _users_handler
    with _lock:
        _watches.add(watch)
        if not watch.timeout_s:
            return
        if _SIGNAL and _in_main_thread() and signal.getsignal(_SIGNAL) is not _on_signal:
            _users_handler = signal.signal(_SIGNAL, _on_signal)
        _arm_last_resort()
        if _thread is None or not _thread.is_alive():
            _thread = threading.Thread(target=_patrol, name="rlsweep-watchdog", daemon=True)
            _thread.start()


def _patrol() -> None:
    global _thread
    while True:
        time.sleep(_POLL_S)
        with _lock:
            if not any(watch.timeout_s for watch in _watches):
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
        stuck = stuck and not in_debugger(sys._current_frames().get(watch.thread_id))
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
    """For native code that keeps the GIL, or ignores the signal, past every limit."""
    limit_s = max(watch.timeout_s for watch in _watches)
    faulthandler.dump_traceback_later(limit_s + _GRACE_S, **_last_resort)


def _on_signal(signum: int, frame: FrameType | None) -> None:
    if (watch := busy_watch()) and watch.overdue:
        watch.stuck_s = 0.0  # The env's own clean-up gets a full limit in turn.
        raise Hang
    if callable(_users_handler):
        _users_handler(signum, frame)
