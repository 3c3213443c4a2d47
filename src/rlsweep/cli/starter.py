"""``rlsweep init``."""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from rlsweep.errors import InputError
from rlsweep.text.formats import printable

_STARTER = ("experiments", "envs", "cluster.yaml")


def init(folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")]) -> None:
    """Copy the starter experiments, envs and cluster file. Existing files are left as they are."""
    package = Path(__file__).parents[1]
    # A wheel carries the files inside the package. In a checkout they are at its top.
    source = package / "starter" if (package / "starter").is_dir() else package.parents[1]
    files = [
        path
        for name in _STARTER
        for path in (source / name, *sorted((source / name).rglob("*")))
        if path.is_file() and not {"__pycache__", "results"} & set(path.relative_to(source).parts)
    ]
    missing = [path for path in files if not (folder / path.relative_to(source)).exists()]
    try:
        for path in missing:
            target = folder / path.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
    except OSError as error:
        cause = f"this cannot be written: {error.strerror}."
        raise InputError(str(folder), cause, "Give a folder that you may write to.") from None
    kept = f", and left {len(files) - len(missing)} that were there" if missing != files else ""
    print(printable(f"Wrote {len(missing)} files to {folder}{kept}. Next:"), file=sys.stderr)
    print(printable(f"  cd {shlex.quote(str(folder))}"), file=sys.stderr)
    print("  rlsweep run experiments/quickstart.yaml", file=sys.stderr)
