"""``rlsweep.init``: the experiments, envs and cluster files to start from."""

import os
import shutil
from pathlib import Path

from rlsweep.errors import InputError

_STARTER = ("experiments", "envs", "cluster.yaml", "kuberay.yaml")


def init(folder: str | os.PathLike[str]) -> list[Path]:
    """Copy the starter files into a folder, and return those written. Existing files stay."""
    target = Path(folder).expanduser()
    missing = {name: path for name, path in starter_files().items() if not (target / name).exists()}
    try:
        for name, path in missing.items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / name)
    except OSError as error:
        cause = f"this cannot be written: {error.strerror}."
        raise InputError(str(target), cause, "Give a folder that you may write to.") from None
    return [target / name for name in missing]


def starter_files() -> dict[Path, Path]:
    """Each file's name in a new folder, and where it is copied from."""
    package = Path(__file__).parent
    # A wheel carries the files inside the package. In a checkout they are at its top.
    source = package / "starter" if (package / "starter").is_dir() else package.parents[1]
    return {
        path.relative_to(source): path
        for name in _STARTER
        for path in (source / name, *sorted((source / name).rglob("*")))
        if path.is_file() and not {"__pycache__", "results"} & set(path.relative_to(source).parts)
    }
