"""Running rlsweep as a user does, for the benchmarks."""

import json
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
    trial_peak_mb: float


@contextmanager
def measured(experiment, *flags):
    """Run an experiment (a file or a dict) into a folder that lasts as long as the block."""
    with tempfile.TemporaryDirectory() as folder:
        if isinstance(experiment, dict):
            text, experiment = json.dumps(experiment), Path(folder) / "benchmark.yaml"
            experiment.write_text(text)
        out, log = Path(folder) / "results", Path(folder) / "stderr"
        command = [sys.executable, "-m", "rlsweep", "run", experiment, "--out", out, *flags]
        started, peak = time.perf_counter(), 0
        with log.open("w") as errors:
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(process.pid).children(recursive=True):
                    if child.name().startswith("ray::Trial"):
                        peak = max(peak, child.memory_info().rss)
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
        if process.returncode:
            sys.exit(log.read_text())
        yield Measured(rlsweep.load(out), time.perf_counter() - started, peak / 1e6)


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
