"""Lets an env print while it is loaded and checked, up to a point."""

import sys
from contextlib import redirect_stdout
from typing import Any

from rlsweep.envs.watchdog import in_debugger


def cut_short(lines: int = 20) -> "redirect_stdout[Any]":
    """Inside, the first lines that are printed go to standard error: the output is for results."""
    return redirect_stdout(_FirstLines(lines))


class _FirstLines:
    def __init__(self, lines: int) -> None:
        # Characters count too, since a progress bar never ends its line.
        self._lines, self._characters, self._cut = lines, 500 * lines, not lines

    def write(self, text: str) -> int:
        if not self._cut and min(self._lines, self._characters) <= 0:
            self._cut = True
            sys.stderr.write("(The env prints more. `rlsweep run --in-process` shows it all.)\n")
        if in_debugger(sys._getframe()):
            sys.stderr.write(text)
        elif not self._cut:
            sys.stderr.write(text)
            self._lines -= text.count("\n")
            self._characters -= len(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)
