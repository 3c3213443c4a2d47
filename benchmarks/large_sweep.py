"""Times `table` and `report` on a made-up sweep of 1,000 trials and 5 million episodes,
and `report` on one of 12 trials.

python benchmarks/large_sweep.py [--out DIR]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

RLSWEEP = Path(sys.executable).with_name("rlsweep")
LIMITS = {
    "table (s)": 3,
    "report (s)": 8,
    "report (MB of memory)": 2000,
    "report (MB of HTML)": 10,
    "small report (s)": 1.5,
}


def write(out: Path) -> None:
    from synthetic import grid, write_sweep

    rates = [float(f"{10 ** (-5 + n / 6):.2g}") for n in range(20)]
    shape = {"steps": 500_000, "episodes": 5000, "pace": 80_000, "outcomes": ("goal", "miss")}
    write_sweep(out, grid(rates, range(1, 11), health=True, **shape))


def small_report_s() -> float:
    """The median of three. The first report on a machine also bundles the chart library."""
    from synthetic import grid, write_sweep

    with tempfile.TemporaryDirectory() as out:
        write_sweep(out, grid([1e-4, 1e-3], [1, 4], seeds=(0, 1, 2), health=True))
        return statistics.median(timed("report", out)[0] for _ in range(3))


def timed(*arguments: object) -> tuple[float, float]:
    """A command's seconds, imports included, and its peak megabytes."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen([RLSWEEP, *arguments], **quiet).pid, 0)
    if status:
        sys.exit(f"rlsweep {arguments[0]} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def measure(out: Path) -> bool:
    if not (out / "sweep.json").exists():
        write(out)
    small = small_report_s()
    figures = [
        timed("table", out)[0],
        *timed("report", out),
        (out / "report.html").stat().st_size / 1e6,
        small,
    ]
    for (name, limit), figure in zip(LIMITS.items(), figures, strict=True):
        print(f"{name:24}{figure:8.1f}   limit {limit}")
    return all(figure < limit for figure, limit in zip(figures, LIMITS.values(), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", help="keep the made-up sweep here, and reuse it")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(Path(parser.parse_args().out or scratch)) else 1)
