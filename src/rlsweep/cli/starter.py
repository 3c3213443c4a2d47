"""``rlsweep init``."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from rlsweep import starter_files
from rlsweep.text.formats import printable


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")]) -> None:
    """Copy the starter experiments, envs and cluster files. Existing files stay as they are."""
    written = len(starter_files.init(folder))
    left = len(starter_files.starter_files()) - written
    kept = f", and left {left} that were there" if left else ""
    print(printable(f"Wrote {written} files to {folder}{kept}. Next:"), file=sys.stderr)
    print(printable(f"  cd {shlex.quote(str(folder))}"), file=sys.stderr)
    print("  rlsweep run experiments/quickstart.yaml", file=sys.stderr)
