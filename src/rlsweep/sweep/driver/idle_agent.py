"""Stands in for Ray's dashboard agent (workarounds.py), and ends with the raylet."""

import os
import time

if __name__ == "__main__":
    raylet = os.getppid()
    while os.getppid() == raylet:
        time.sleep(1)
