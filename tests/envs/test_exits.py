"""An env that would end the process."""

import os
import subprocess
import sys

import pytest

from rlsweep.envs.checks.check import check_env
from rlsweep.envs.loading.resolve import resolve
from rlsweep.errors import InputError


@pytest.mark.parametrize("place", ["top", "init", "reset"])
@pytest.mark.parametrize("call", ["sys.exit(0)", "argparse.ArgumentParser().exit(0)"])
def test_an_exit_is_a_fault_with_its_line(project, place, call):
    request = project.walk(**{place: f"import argparse; {call}"})
    with pytest.raises(InputError, match=project.line(call)):
        check_env(request)


def test_an_exit_in_close_ends_nothing(project):
    assert check_env(project.walk(close="sys.exit(0)")).obeys_seed


def test_the_users_process_keeps_its_own_exit(project):
    resolve(project.walk())
    assert os._exit.__module__ == os.name


@pytest.mark.parametrize(
    ("call", "status"),
    [("os._exit(0)", 2), ("(t := Thread(target=lambda: os._exit(0))).start(); t.join()", 1)],
)
@pytest.mark.slow
def test_os_exit_is_named_in_a_process_of_ours(project, call, status):
    project.walk(top="import os; from threading import Thread", reset=call)
    project.write("experiment.yaml", "env: walk.py:Walk\nalgorithm: ppo\nsteps: 64")
    command = [sys.executable, "-m", "rlsweep", "run", "experiment.yaml", "--in-process"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=120)
    assert done.returncode == status
    assert f"{project.line('os._exit')}: the env called os._exit(0)" in done.stderr
