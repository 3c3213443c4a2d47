"""Reads the env's code to find the line behind a symptom."""

import dis
import inspect
import re
from pathlib import Path
from typing import Any

from rlsweep.envs.faults import definition_line, shown
from rlsweep.envs.loading.snapshot import Snapshot

_UNSEEDED = re.compile(
    r"(\b(np|numpy)\.|(?<![\w.]))random\.(?!seed|default_rng|Random|Generator)\w+\("
    r"|\b(default_rng|RandomState|Random)\(\s*\d*\s*\)"
)


def return_line(method: Any) -> str | None:
    """The line of the method's ``return`` if it has just one, else that of its ``def``."""
    line = definition_line(method)
    if line is None:
        return None
    instructions = dis.get_instructions(inspect.unwrap(method))
    lines = {i.positions.lineno for i in instructions if i.positions and "RETURN_" in i.opname}
    return f"{line.rpartition(':')[0]}:{lines.pop()}" if len(lines) == 1 else line


def unseeded_line(snapshot: Snapshot) -> str | None:
    """The first line that draws random numbers from anything but the seed of ``reset``."""
    for path in snapshot.modules.values():
        text = snapshot.sources[path].decode(errors="replace")
        for number, line in enumerate(text.splitlines(), 1):
            if _UNSEEDED.search(line.partition("#")[0]):
                return f"{shown(str(Path(snapshot.root, path)))}:{number}"
    return None
