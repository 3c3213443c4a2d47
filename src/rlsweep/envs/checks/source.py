"""Reads the env's code to find the line behind a symptom."""

import ast
import dis
import inspect
import re
import textwrap
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlsweep.envs.faults import definition_line, shown
from rlsweep.envs.ownership import is_user_file
from rlsweep.envs.snapshot import Snapshot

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


def string_comparison(step: Any) -> tuple[str, str] | None:
    """(line, string) where ``step`` compares its action, as it was given, with a string."""
    line = definition_line(step)
    try:
        function = ast.parse(textwrap.dedent(inspect.getsource(step))).body[0]
    except (OSError, TypeError, SyntaxError):
        return None
    if line is None or not isinstance(function, ast.FunctionDef) or len(function.args.args) < 2:
        return None
    action = function.args.args[1].arg
    names = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
    if any(name.id == action and isinstance(name.ctx, ast.Store) for name in names):
        return None
    file, _, first = line.rpartition(":")
    for node in ast.walk(function):
        if isinstance(node, ast.Compare | ast.Match):
            subject = node.left if isinstance(node, ast.Compare) else node.subject
            rest = node.comparators if isinstance(node, ast.Compare) else node.cases
            if isinstance(subject, ast.Name) and subject.id == action:
                for part in ast.walk(getattr(rest[0], "pattern", rest[0])):
                    if isinstance(part, ast.Constant) and isinstance(part.value, str):
                        return f"{file}:{int(first) + node.lineno - 1}", part.value
    return None


def wants_string_moves(error: BaseException, choices: int) -> bool:
    """Whether the error came from treating a number as text, or beside a list of named moves."""
    if isinstance(error, AttributeError):
        return isinstance(error.obj, int) and hasattr(str, error.name or "")
    return isinstance(error, KeyError | ValueError | AssertionError) and any(
        isinstance(value, list | tuple | set | frozenset | dict)
        and len(value) == choices
        and all(isinstance(move, str) for move in value)
        for value in _values_in_reach(error)
    )


def _values_in_reach(error: BaseException) -> Iterator[Any]:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if is_user_file(frame.f_code.co_filename):
            yield from frame.f_code.co_consts
            yield from frame.f_locals.values()
            for name in frame.f_code.co_names:
                yield frame.f_globals.get(name)
                yield inspect.getattr_static(frame.f_locals.get("self"), name, None)
