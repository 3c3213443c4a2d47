"""Running the rlsweep command as a user does."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import psutil
from typer.testing import CliRunner

from rlsweep.cli.main import app

RLSWEEP = [sys.executable, "-m", "rlsweep"]


def rlsweep_command(*arguments, status=0, **options):
    command = [*RLSWEEP, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == status, done.stderr
    assert "rlsweep failed with" not in done.stderr
    return done


def command_here(*arguments, status=0):
    """In the test's own process, which has already paid for the imports."""
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def write_experiment(path, **settings):
    path.write_text(json.dumps(settings, indent=1))
    return path


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found
