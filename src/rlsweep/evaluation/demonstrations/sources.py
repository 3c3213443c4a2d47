"""Finding what ``demonstrations`` names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlsweep.errors import InputError
from rlsweep.evaluation.baselines.sources import StoredPolicy, load_baseline
from rlsweep.evaluation.demonstrations import Demonstrations
from rlsweep.evaluation.demonstrations.played import PlayedDemonstrations, as_demonstrator
from rlsweep.evaluation.demonstrations.recorded import dataset_folder, read_dataset

_KINDS = "Name a function, as in rules.py:expert, a saved policy, or a Minari dataset."


def load_demonstrations(
    source: Any,
    base_dir: Path,
    place: str,
    files: Sequence[str] = (),
    stored_policy: StoredPolicy | None = None,
) -> Demonstrations:
    """Imports the user's code or reads the dataset, but builds no env."""
    if folder := dataset_of(source, base_dir):
        return read_dataset(os.fspath(source), folder, place)
    try:
        player = load_baseline(label_of(source), source, base_dir, place, files, stored_policy)
    except InputError as error:
        if "is no function, saved policy" not in error.cause or str(source).endswith(".py"):
            raise as_demonstrator(error) from error
        cause = f"{source} is no function, saved policy or Minari dataset on this machine."
        is_id = re.search(r"-v\d+$", str(source))
        remedy = f"If it is published, fetch it first: minari download {source}"
        raise InputError(place, cause, remedy if is_id else _KINDS) from None
    return PlayedDemonstrations(place, player.identity, player)


def dataset_of(source: Any, base_dir: Path) -> Path | None:
    is_text = isinstance(source, str | os.PathLike)
    return dataset_folder(os.fspath(source), base_dir) if is_text else None


def label_of(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return Path(source).name
    return str(getattr(source, "label", getattr(source, "__name__", type(source).__name__)))
