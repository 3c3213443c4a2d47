"""Keeping the shell's locale and pipes from stopping a command."""

import io
import os
import sys
from contextlib import suppress
from typing import Any


class _BestEffort(io.FileIO):
    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data) or 0
        return len(data)


def restart_in_utf8() -> None:
    """Under an ASCII locale, Python can name no file that has another character.

    Its UTF-8 mode can, and the variable reaches every process of a run, but only as each starts.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(
            sys.executable, [sys.executable, *sys.orig_argv[1:]], {**os.environ, "PYTHONUTF8": "1"}
        )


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
