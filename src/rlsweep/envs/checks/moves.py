"""Recognises an env that expects its actions as strings, such as "up"."""

import ast
import inspect
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from rlsweep.envs.faults import shown
from rlsweep.envs.loading.ownership import is_user_file

Receivers = list[tuple[CodeType, str]]


@contextmanager
def following(action: int) -> Iterator[Receivers]:
    """Collects each of the user's functions that is passed the action, and under which name."""
    receivers: Receivers = []

    def on_event(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and is_user_file(frame.f_code.co_filename):
            for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]:
                if type(value := frame.f_locals.get(name)) is int and value == action:
                    receivers.append((frame.f_code, name))

    profiler = sys.getprofile()
    if profiler is None:
        sys.setprofile(on_event)
    try:
        yield receivers
    finally:
        if profiler is None:
            sys.setprofile(None)


def string_comparison(receivers: Receivers) -> tuple[str, str] | None:
    """(line, string) in a function that does nothing with the action but compare it to strings."""
    for code, name in dict.fromkeys(receivers):
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
        for function in ast.walk(tree):
            if isinstance(function, ast.FunctionDef) and function.lineno == code.co_firstlineno:
                uses = list(_uses(function, name))
                if uses and all(text is not None for _, text in uses):
                    return f"{shown(code.co_filename)}:{uses[0][0]}", str(uses[0][1])
    return None


def _uses(node: ast.AST, name: str) -> Iterator[tuple[int, str | None]]:
    """For each use of the name outside messages: its line, and the string it is compared with."""
    if isinstance(node, ast.Raise | ast.JoinedStr):
        return
    for child in ast.iter_child_nodes(node):
        if not (isinstance(child, ast.Name) and child.id == name):
            yield from _uses(child, name)
            continue
        others: list[ast.AST] = []
        if isinstance(node, ast.Compare):
            others = [node.left, *node.comparators]
        elif isinstance(node, ast.Match):
            others = [case.pattern for case in node.cases]
        values = [n.value for o in others for n in ast.walk(o) if isinstance(n, ast.Constant)]
        texts = [value for value in values if isinstance(value, str)]
        indexed = any(isinstance(other, ast.Subscript | ast.Call) for other in others)
        yield child.lineno, texts[0] if texts and texts == values and not indexed else None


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
