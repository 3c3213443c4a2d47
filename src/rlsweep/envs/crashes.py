"""Names an env that ends the interpreter, and keeps it from ending the user's."""

import faulthandler
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlsweep.envs import watchdog
from rlsweep.envs.children import child_environment, end_with_this_process
from rlsweep.envs.faults import shown
from rlsweep.envs.loading.ownership import is_user_file
from rlsweep.envs.request import EnvRequest
from rlsweep.errors import InputError, RlsweepError

_EXIT_PATIENCE_S = 5.0
_POLL_S = 0.05


def run_apart(
    calls: Sequence[tuple[EnvRequest, Callable[[], Any]]], hash_seed: int = 0
) -> list[Any]:
    """The calls' results, from one child process that has this one's terminal."""
    return list(results_apart(calls, hash_seed))


def results_apart(
    calls: Sequence[tuple[EnvRequest, Callable[[], Any]]],
    hash_seed: int = 0,
    stopped: Callable[[], bool] = lambda: False,
) -> Iterator[Any]:
    """Each of them as it comes. The child is ended once ``stopped`` says so."""
    if not calls:
        return
    with tempfile.TemporaryDirectory(prefix="rlsweep-") as name:
        folder = Path(name)
        (folder / "calls").write_bytes(pickle.dumps(sys.path) + pickle.dumps([c for _, c in calls]))
        command = [sys.executable, "-P", "-m", __name__, name]
        with subprocess.Popen(command, stdout=2, env=child_environment(hash_seed)) as child:
            end_with_this_process(child.pid)
            try:
                for number, (request, _) in enumerate(calls):
                    path = folder / str(number)
                    while child.poll() is None and not path.exists():
                        if stopped():
                            return
                        with suppress(subprocess.TimeoutExpired):
                            child.wait(_POLL_S)
                    if not path.exists():
                        raise _crash(request, child.wait(), folder / "stack")
                    if isinstance(result := pickle.loads(path.read_bytes()), BaseException):
                        child.wait()
                        raise result
                    yield result
                child.wait()
            finally:
                child.kill()


def _crash(request: EnvRequest, status: int, dump: Path) -> InputError:
    stack = dump.read_text(errors="replace") if dump.exists() else ""
    frames = re.findall(r'File "(.+)", line (\d+)', stack.rpartition("Current thread")[2])
    lines = [f"{shown(file)}:{line}" for file, line in frames if is_user_file(file)]
    place = lines[0] if lines else request.place("env")
    if stack.startswith("Timeout"):
        cause = f"{request.name} did not return from native code, which cannot be interrupted."
        return InputError(place, cause, "If it is only slow, raise recovery.env_timeout.")
    how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
    remedy = "Look for a fault in native code, a call of exit, or a lack of memory."
    return InputError(place, f"{request.name} crashed the interpreter, with {how}.", remedy)


def _serve(folder: Path) -> None:
    with (folder / "calls").open("rb") as file:
        sys.path[:] = pickle.load(file)
        calls = pickle.load(file)
    stack = os.open(folder / "stack", os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(stack)
    watchdog.may_end_process(stack)
    for number, call in enumerate(calls):
        try:
            result = call()
        except (RlsweepError, KeyboardInterrupt) as error:
            result = error
        (draft := folder / "draft").write_bytes(pickle.dumps(result))
        draft.rename(folder / str(number))
        if isinstance(result, BaseException):
            break
    # A thread that the env left running would keep the user waiting.
    faulthandler.dump_traceback_later(_EXIT_PATIENCE_S, file=stack, exit=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        _serve(Path(sys.argv[1]))
