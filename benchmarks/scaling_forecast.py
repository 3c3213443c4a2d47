"""Checks the scaling forecast: predict 12 waiting workers from 1, 2 and 4, then run 12.

python benchmarks/scaling_forecast.py [--out DIR]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import rlsweep

EXPERIMENT = Path(__file__).parent.parent / "experiments" / "throughput.yaml"
WORKERS = 12
TOLERANCE = 0.2


def check(out: str) -> bool:
    known = rlsweep.run(EXPERIMENT, out=f"{out}/known").scaling(forecast=[WORKERS])
    forecast = known.loc[known["forecast"], "steps_per_s"].item()
    run = rlsweep.run(EXPERIMENT, out=f"{out}/check", overrides={"workers": WORKERS})
    measured = run.table()["steps_per_s"].item()
    error = forecast / measured - 1
    print(known[["workers", "forecast", "steps_per_s", "speedup"]].to_string(index=False))
    print(f"{WORKERS} workers: forecast {forecast:,.0f}, measured {measured:,.0f} steps/s")
    print(f"error {error:+.1%}; the limit is {TOLERANCE:.0%}")
    return abs(error) <= TOLERANCE


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", help="keep the results here")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if check(parser.parse_args().out or scratch) else 1)
