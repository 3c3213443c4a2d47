"""Points at the env's own lines when it raises or hangs."""

import inspect
import signal
import traceback
from linecache import getline
from pathlib import Path
from typing import Any

from rlsweep.envs.loading.ownership import PACKAGE_DIR, is_user_file


class BuildError(Exception):
    """The env cannot be built as asked. ``key`` is the experiment key to blame, ``line`` code."""

    def __init__(self, key: str, cause: str, remedy: str, line: str | None = None) -> None:
        super().__init__(f"{cause} {remedy}")
        self.key, self.cause, self.remedy, self.line = key, cause, remedy, line


class Interruption(BaseException):
    """Raised by us inside an env's call, with a cause and a remedy.

    It is no Exception, so that the env's retry loop lets it through.
    """


class Hang(Interruption):
    """The call has outlasted its time limit."""


def _env_frames(frames: traceback.StackSummary) -> list[traceback.FrameSummary]:
    return [
        frame
        for frame in frames
        if not Path(frame.filename).is_relative_to(PACKAGE_DIR)
        and "importlib" not in frame.filename
    ]


def env_traceback(error: BaseException) -> str:
    """The traceback from the env's first frame down, without ours."""
    if text := vars(error).get("remote_traceback"):  # It was raised under env_python.
        return text
    summary = traceback.TracebackException.from_exception(error)
    frames = _env_frames(summary.stack)
    first = next((i for i, frame in enumerate(frames) if is_user_file(frame.filename)), 0)
    summary.stack = traceback.StackSummary.from_list(frames[first:])
    return "".join(summary.format()).rstrip()


def env_line(error: BaseException) -> str | None:
    """``file:line`` of the innermost frame in the user's code, if the error passed through any."""
    if line := vars(error).get("remote_line"):
        return line
    if isinstance(error, SyntaxError) and error.filename:
        return f"{shown(error.filename)}:{error.lineno}"
    frames = _env_frames(traceback.extract_tb(error.__traceback__))
    own = [frame for frame in frames if is_user_file(frame.filename)]
    return f"{shown(own[-1].filename)}:{own[-1].lineno}" if own else None


def definition_line(thing: Any) -> str | None:
    """``file:line`` where one of the user's functions or classes is defined."""
    if inspect.isclass(thing):
        # A class does not know its file once its module has left sys.modules; its methods do.
        members = [vars(thing).get("__init__"), *vars(thing).values()]
        thing = next((member for member in members if inspect.isfunction(member)), None)
    code = getattr(inspect.unwrap(thing), "__code__", None) if thing else None
    if code is None or not is_user_file(code.co_filename):
        return None
    return f"{shown(code.co_filename)}:{code.co_firstlineno}"


def return_line(method: Any) -> str | None:
    """The line of the method's ``return`` if it has just one, else that of its ``def``."""
    if (line := definition_line(method)) is None:
        return None
    code = inspect.unwrap(method).__code__
    numbers = {n for *_, n in code.co_lines() if n}
    found = [n for n in numbers if getline(code.co_filename, n).lstrip().startswith("return")]
    return f"{shown(code.co_filename)}:{found[0]}" if len(found) == 1 else line


def is_env_fault(error: BaseException) -> bool:
    """False for Ctrl-C, and for the SystemExit that a signal handler raises inside an env call."""
    if isinstance(error, SystemExit):
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        handlers = {getattr(signal.getsignal(n), "__code__", None) for n in signal.valid_signals()}
        # A library may raise it for the env, as exit() and argparse do.
        is_ours = frames[-1].f_globals.get("__name__", "").startswith(("ray.", "rlsweep."))
        return not is_ours and handlers.isdisjoint(frame.f_code for frame in frames)
    return isinstance(error, Exception | Interruption)


def one_line(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def shown(filename: str) -> str:
    path = Path(filename)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else filename
