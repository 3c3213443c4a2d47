"""Keeping the shell's locale and pipes from stopping a command."""

import io
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any


class _BestEffort(io.FileIO):
    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or 0
        return len(data)


def restart_if_needed() -> None:
    """With the variables that Python reads only as it starts."""
    wanted = {}
    if sys.getfilesystemencoding() == "ascii":
        # Under an ASCII locale, Python can name no file that has another character.
        wanted["PYTHONUTF8"] = "1"
    if "--in-process" in sys.argv:
        # As in Ray's workers, so that an env iterates over a set of strings in the same order.
        wanted["PYTHONHASHSEED"] = "0"
    if any(os.environ.get(name) != value for name, value in wanted.items()):
        command, variables = [sys.executable, *sys.orig_argv[1:]], os.environ | wanted
        if sys.platform != "win32":
            os.execve(sys.executable, command, variables)
        # There `execve` would hand the terminal back to the shell. Ctrl-C is the child's to handle.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call(command, env=variables))


def harden_streams() -> None:
    """Any text can be printed, and progress that nobody reads any more is dropped."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stderr is None:
        sys.stderr = io.TextIOWrapper(_BestEffort(os.devnull, "w"), "utf-8", "backslashreplace")
    elif (
        isinstance(sys.stderr, io.TextIOWrapper)
        and sys.stderr is sys.__stderr__
        and not os.isatty(2)
    ):
        raw = _BestEffort(2, "w", closefd=False)
        sys.stderr = io.TextIOWrapper(
            io.BufferedWriter(raw), sys.stderr.encoding, "backslashreplace", line_buffering=True
        )
