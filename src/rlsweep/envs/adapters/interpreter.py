"""Another Python that holds envs for this process. Its side is in ``envs/subprocess_env``."""

import itertools
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

from rlsweep.envs import subprocess_env
from rlsweep.envs.children import child_environment, end_with_this_process
from rlsweep.envs.faults import BuildError, Interruption, shown
from rlsweep.envs.instances import instance_index
from rlsweep.envs.loading.importer import loaded_code
from rlsweep.envs.subprocess_env import wire
from rlsweep.envs.subprocess_env.gym_compat import UnsupportedEnvError
from rlsweep.envs.watchdog import busy_watch

# Loads subprocess_env by its folder, since that interpreter cannot import rlsweep.
_START = """\
import sys, types
if sys.version_info < (3, 8): sys.exit("env_python needs Python 3.8 or later.")
sys.modules["_subprocess_env"] = types.ModuleType("_subprocess_env")
sys.modules["_subprocess_env"].__path__ = [sys.argv.pop()]
from _subprocess_env.server import Server
Server().serve()
"""
_PATIENCE_S = 5.0

Answer = tuple[bool, Any]


class Interpreter:
    """The envs of one code and one working folder share one, which ends with the last of them."""

    _running: ClassVar[dict[Any, "Interpreter"]] = {}

    @classmethod
    def for_env(cls, python: str) -> tuple["Interpreter", int]:
        """One that runs the code now being imported, and a key to ``release`` afterwards."""
        folders, files = loaded_code()
        name = python, Path.cwd(), tuple(folders), tuple(files.items())
        found = cls._running.get(name)
        if found is None or found._process.poll() is not None or not found._users:
            cls._running = {key: each for key, each in cls._running.items() if each._users}
            found = cls._running[name] = cls(python, folders, files)
        found._users.add(key := next(found._keys))
        return found, key

    def __init__(self, python: str, folders: list[str], files: Any) -> None:
        self.python, self._keys = python, itertools.count()
        self._users: set[int] = set()
        self._process: Any
        folder = str(Path(subprocess_env.__file__).parent)
        command, pipe = [python, "-c", _START, folder], subprocess.PIPE
        try:
            # In a session of its own, Ctrl-C reaches it through us, and its envs get closed.
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, env=child_environment(), start_new_session=True
            )
        except OSError as error:
            remedy = "Give the path of a Python executable, which every node must have."
            cause = f"{shown(python)} cannot be run: {error.strerror}."
            raise BuildError("env_python", cause, remedy) from None
        end_with_this_process(self._process.pid)
        with suppress(BrokenPipeError):  # The first exchange says so.
            self._send((folders, files))

    def ask(self, *call: Any) -> Any:
        return self.result(self.exchange([call])[0])

    def exchange(self, calls: list[Any]) -> list[Answer]:
        """An answer for each call, up to the first that fails."""
        try:
            self._send(calls)
            answers, opened = self._answers()
        except (EOFError, BrokenPipeError):
            raise Interruption(
                f"{shown(self.python)} ended with status {self._end()}",
                "It needs NumPy and the env's packages. What it printed last says more.",
            ) from None
        except BaseException as error:
            self._interrupt(error)
            raise
        if opened and (watch := busy_watch()) and (on_open := watch.on_open):
            watch.on_open = None  # It may open files itself.
            try:
                for name, flags in opened:
                    on_open(Path(name), flags)
            finally:
                watch.on_open = on_open
        return answers

    def result(self, answer: Answer) -> Any:
        """Raises what the env raised, under the same name."""
        worked, found = answer
        if worked:
            return found
        if found["refusal"]:
            raise UnsupportedEnvError(*found["refusal"])
        if found["type"] == "ModuleNotFoundError":
            cause = f"the env needs a package that is not installed. {found['text']}"
            raise BuildError("env", cause, f"Install it in {shown(self.python)}.", _line(found))
        error: Exception = type(found["type"], (Exception,), {})(found["text"])
        if found["type"] == "FileNotFoundError" and found["filename"]:
            error = FileNotFoundError(2, "No such file or directory", found["filename"])
        vars(error).update(remote_line=_line(found), remote_traceback=found["traceback"])
        raise error

    def release(self, key: int) -> None:
        self._users.discard(key)
        if not self._users:
            self._end()

    def _send(self, message: Any) -> None:
        wire.send(self._process.stdin, message)

    def _answers(self) -> Any:
        while True:
            kind, *content = wire.receive(self._process.stdout)
            if kind == "answers":
                return content
            if kind == "print":
                sys.stdout.write(content[0])
            else:
                self._send(instance_index())

    def _interrupt(self, error: BaseException) -> None:
        """Stops the call that we have given up on, and notes in ``error`` where it stood."""
        deadline = threading.Timer(_PATIENCE_S, self._process.kill)
        deadline.start()
        try:
            with suppress(Exception):
                self._process.send_signal(signal.SIGINT)
                vars(error)["remote_line"] = _line(self._answers()[0][-1][1])
        finally:
            deadline.cancel()

    def _end(self) -> int:
        with suppress(BrokenPipeError):
            self._process.stdin.close()
        try:
            self._process.wait(_PATIENCE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
        return self._process.wait()


def _line(fault: dict[str, Any]) -> str | None:
    return f"{shown(fault['line'][0])}:{fault['line'][1]}" if fault["line"] else None
