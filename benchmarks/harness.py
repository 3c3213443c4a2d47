"""Running rlsweep as a user does, for the benchmarks."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import rlsweep

ROOT = Path(__file__).parents[1]


class Measured(NamedTuple):
    results: rlsweep.Results
    seconds: float
    table_s: float
    """When its table had been printed."""
    peak_mb: float


@contextmanager
def measured(experiment, *flags, whole_memory=False, **variables):
    """Run an experiment (a file or a dict) into a folder that lasts as long as the block.

    The peak is a trial's process's, or with ``whole_memory`` the proportional set size of all.
    """
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(experiment, dict):
            text, experiment = json.dumps(experiment), Path(folder) / "benchmark.yaml"
            experiment.write_text(text)
        out, log, table = (Path(folder) / name for name in ("results", "stderr", "stdout"))
        command = [sys.executable, "-m", "rlsweep", "run", experiment, "--out", out, *flags]
        started, peak = time.time(), 0
        with log.open("w") as errors, table.open("w") as output:
            process = subprocess.Popen(
                command, stdout=output, stderr=errors, env=os.environ | variables
            )
        while process.poll() is None:
            with suppress(psutil.Error):
                children = psutil.Process(process.pid).children(recursive=True)
                if whole_memory:
                    peak = max(peak, sum(child.memory_full_info().pss for child in children))
                else:
                    trials = [child for child in children if child.name().startswith("ray::Trial")]
                    peak = max([peak, *(trial.memory_info().rss for trial in trials)])
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
        seconds = time.time() - started
        if process.returncode:
            sys.exit(log.read_text())
        if keep := os.environ.get("KEEP_RESULTS"):
            shutil.copytree(out, Path(keep) / Path(experiment).stem, dirs_exist_ok=True)
        yield Measured(rlsweep.load(out), seconds, table.stat().st_mtime - started, peak / 1e6)


def verdict(work, measure, target, met):
    print(f"| {work} | {measure} | {target} | {'met' if met else 'MISSED'} |", flush=True)


def run_chosen(benchmarks):
    """Those named on the command line, or all."""
    names = sys.argv[1:] or list(benchmarks)
    if unknown := set(names) - set(benchmarks):
        sys.exit(f"No benchmark {', '.join(unknown)}. Choose from {', '.join(benchmarks)}.")
    print("| work | measured | target | |\n|---|---|---|---|")
    for name in names:
        benchmarks[name]()
