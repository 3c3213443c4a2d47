"""The env's own interpreter: it holds envs, and answers rlsweep over standard input and output."""

from __future__ import annotations

import faulthandler
import io
import os
import platform
import signal
import sys
import threading
import time
import traceback
import types
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from . import wire
from .attributes import attribute_names, set_attributes
from .building import FrozenCode, build, registered_kwargs
from .goal_methods import GoalMethods
from .gym_compat import UnsupportedEnvError
from .state import state_of

OPENING = ("open", "sqlite3.connect", "ctypes.dlopen")
_NOT_THE_USERS = tuple(f"{p}{os.sep}" for p in (sys.prefix, sys.base_prefix, Path(__file__).parent))


def _is_users(path: str) -> bool:
    return not path.startswith((*_NOT_THE_USERS, "<")) and "-packages" not in path


def opened_file(event: str, arguments: Any) -> tuple[str, int] | None:
    """For an audit hook to call: the name and the flags, if the event opens a file."""
    if event not in OPENING or not isinstance(arguments[0], (str, bytes, os.PathLike)):
        return None
    # Tracebacks and warnings read source files through tokenize.
    if sys._getframe(2).f_globals.get("__name__") == "tokenize":
        return None
    name = os.fsdecode(arguments[0])
    with suppress(ValueError):  # An import tries the cached file first.
        name = source_from_cache(name) if name.endswith(".pyc") else name
    if event == "sqlite3.connect" and name.startswith("file:"):
        name = unquote(urlsplit(name).path)
    return name, arguments[2] if event == "open" else os.O_RDWR


class _Printed(io.TextIOBase):
    def __init__(self, server: Server) -> None:
        self._server = server

    def write(self, text: str) -> int:
        self._server.send("print", text)
        return len(text)

    def fileno(self) -> int:
        return 1


class Server:
    def __init__(self) -> None:
        # Nothing that the env prints or reads may touch the pipes.
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._lock, self._busy = threading.RLock(), False
        self._opened: list[tuple[str, int]] = []
        self._envs: dict[int, Any] = {}

    def send(self, *message: Any) -> None:
        with self._lock:
            wire.send(self._out, message)

    def serve(self) -> None:
        folders, files = wire.receive(self._in)
        sys.path[:1], sys.dont_write_bytecode = folders, True
        sys.meta_path.insert(0, FrozenCode(files))
        sys.modules["rlsweep"] = ours = types.ModuleType("rlsweep")
        vars(ours)["instance_index"] = self._instance_index
        sys.stdout = _Printed(self)
        sys.addaudithook(self._on_event)
        signal.signal(signal.SIGINT, self._on_interrupt)
        faulthandler.enable(2)
        threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
        try:
            while True:
                answers = []
                for method, *arguments in wire.receive(self._in):
                    answers.append(self._answer(method, arguments))
                    if not answers[-1][0]:
                        break
                opened, self._opened = self._opened, []
                self.send("answers", answers, opened)
        except (EOFError, BrokenPipeError):
            sys.stdout = sys.stderr
            for env in self._envs.values():
                with suppress(Exception, SystemExit):
                    env.close()

    def open(self, key: int, *request: Any) -> dict[str, Any]:
        env, spec = build(*request)
        self._envs[key] = env
        wrappers = [(w.entry_point, w.kwargs) for w in getattr(spec, "additional_wrappers", ())]
        return {
            "many_agents": env.many_agents,
            "metadata": env.metadata,
            "max_episode_steps": getattr(spec, "max_episode_steps", None),
            "reward_threshold": getattr(spec, "reward_threshold", None),
            "identity": repr(spec and (spec.id, registered_kwargs(spec), *wrappers)),
        }

    def call(self, key: int, method: str, *arguments: Any) -> Any:
        env = self._envs.pop(key) if method == "close" else self._envs[key]
        return getattr(env, method)(*arguments)

    def goals(self, key: int, method: str, *arguments: Any) -> Any:
        return getattr(GoalMethods(self._envs[key]), method)(*arguments)

    def state(self, key: int) -> dict[str, Any]:
        return state_of(self._envs[key], _is_users)

    def set_attributes(self, key: int, values: dict[str, Any]) -> dict[str, bool]:
        return set_attributes(self._envs[key], values)

    def names(self, key: int) -> list[str]:
        return attribute_names(self._envs[key])

    def modules(self) -> dict[str, str]:
        files = {
            n: getattr(m, "__dict__", {}).get("__file__") for n, m in list(sys.modules.items())
        }
        return {n: str(f) for n, f in files.items() if str(f).endswith(".py") and _is_users(str(f))}

    def versions(self) -> dict[str, str]:
        """Of Python, and of each package that the env has imported and that states one."""
        top = {n: getattr(m, "__dict__", {}) for n, m in list(sys.modules.items()) if "." not in n}
        found = {
            name: str(names["__version__"])
            for name, names in sorted(top.items())
            if "__version__" in names and "-packages" in str(names.get("__file__"))
        }
        return {"python": platform.python_version(), **found}

    def _answer(self, method: str, arguments: list[Any]) -> tuple[bool, Any]:
        try:
            self._busy = True
            return True, getattr(self, method)(*arguments)
        except BaseException as error:
            self._busy = False
            return False, _described(error)
        finally:
            self._busy = False

    def _instance_index(self) -> int:
        self.send("instance_index")
        return wire.receive(self._in)

    def _on_interrupt(self, *_: Any) -> None:
        if self._busy:
            raise KeyboardInterrupt

    def _on_event(self, event: str, arguments: Any) -> None:
        if self._busy and (opened := opened_file(event, arguments)) and _is_users(opened[0]):
            self._opened.append(opened)


def _described(error: BaseException) -> dict[str, Any]:
    summary = traceback.TracebackException.from_exception(error)
    own = [n for n, frame in enumerate(summary.stack) if _is_users(frame.filename)]
    line = own and (summary.stack[own[-1]].filename, summary.stack[own[-1]].lineno)
    frames = [f for f in summary.stack[own[0] if own else 0 :] if "importlib" not in f.filename]
    summary.stack = traceback.StackSummary.from_list(frames)
    return {
        "type": type(error).__name__,
        "text": str(error),
        "refusal": error.args if isinstance(error, UnsupportedEnvError) else None,
        "filename": getattr(error, "filename", None),
        "line": (error.filename, error.lineno) if isinstance(error, SyntaxError) else line,
        "traceback": "".join(summary.format()).rstrip(),
    }


def _end_with_parent(parent: int) -> None:
    """A closed pipe ends an idle server. This ends one whose env hangs."""
    while os.getppid() == parent:
        time.sleep(1)
    time.sleep(5)
    os._exit(1)
