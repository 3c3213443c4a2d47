"""A process for each tracker, beside the run.

Ray Tune's callbacks do not serve. They need Tune, so they cannot run in process; they would make
a run of each restart and each stop of a search; and an error in one ends every trial. A process
that only reads the results folder can hang or crash, and training never knows.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

from rlsweep.errors import InputError
from rlsweep.redaction import masked_text
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.processes import Descendants
from rlsweep.sweep.progress import Display
from rlsweep.sweep.tracking import FAILED, SENT

# How long a tracker may go without sending a trial, once the run is over.
PATIENCE_S = 60.0
# Each library reads its switch on import, or when it starts its own helper process.
_NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_ERROR_REPORTING": "false"}


def require_trackers(plan: Plan) -> None:
    for planned in plan.variants:
        for name in planned.settings.track:
            if find_spec(name) is None:
                cause, remedy = f"{name} is not installed.", f"Install it: pip install {name}"
                raise InputError(planned.place("track"), cause, remedy)


@contextmanager
def tracking(
    plan: Plan, location: str, display: Display, cwd: Path | None = None
) -> Iterator[None]:
    with ExitStack() as stack:
        for name in sorted({name for planned in plan.variants for name in planned.settings.track}):
            stack.enter_context(_follower(name, location, display, cwd))
        yield


@contextmanager
def _follower(name: str, location: str, display: Display, cwd: Path | None) -> Iterator[None]:
    command = [sys.executable, "-P", "-m", "rlsweep.sweep.tracking.follow", name, location]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        with (log := Path(scratch, "log")).open("wb") as file:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=file,
                stderr=file,
                cwd=cwd,
                env=os.environ | _NO_TELEMETRY,
                start_new_session=True,
            )
        try:
            yield
        except Exception:
            # The trials that ended before the fault are results too. Only Ctrl-C does not wait.
            _finish(name, process, log, display)
            raise
        else:
            _finish(name, process, log, display)
        finally:
            if process.poll() is None:
                Descendants(process.pid).kill()
                process.kill()
                process.wait()


def _finish(name: str, process: "subprocess.Popen[bytes]", log: Path, display: Display) -> None:
    assert process.stdin
    process.stdin.close()
    display.note(f"Sending the results to {name}.")
    if failure := _failure(process, log):
        display.note(
            f"Warning: {name} did not get everything: {masked_text(failure)}\n"
            "  The results are whole, and the same command sends the rest."
        )


def _failure(process: "subprocess.Popen[bytes]", log: Path) -> str | None:
    sent, heard_at = 0, time.monotonic()
    while process.poll() is None:
        if (now := log.read_bytes().count(SENT.encode())) != sent:
            sent, heard_at = now, time.monotonic()
        elif time.monotonic() - heard_at > PATIENCE_S:
            return f"it took nothing for {PATIENCE_S:g} s."
        time.sleep(0.05)
    if process.returncode == 0:
        return None
    lines = log.read_text(errors="replace").splitlines()
    causes = [line.removeprefix(FAILED) for line in lines if line.startswith(FAILED)]
    return (causes or lines or [f"its process ended with status {process.returncode}."])[-1]
