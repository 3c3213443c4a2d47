"""Copies of the baselines that this user has run, so that ``evaluate`` can play them again.

A baseline may be a pickled function or model, which no results folder may make anyone load. So the
copies lie beside what the user trusts, and a folder only names them, by their identity.
"""

import hashlib
import pickle
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rlsweep.errors import StorageError
from rlsweep.evaluation.baselines import Baseline
from rlsweep.results.folder import Folder
from rlsweep.results.trust import trusted_folder


def keep(baselines: Iterable[Baseline]) -> None:
    """Training needs no copy, so a home folder that cannot be written does not stop it."""
    for identity, baseline in {each.identity: each for each in baselines}.items():
        with suppress(OSError, RuntimeError, StorageError):
            path = _path(identity)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            Folder(path.parent).write(path.name, pickle.dumps(baseline))


def kept(identity: str) -> Baseline | None:
    """None also for a copy that another release wrote and this one cannot read."""
    with suppress(Exception):
        baseline: Baseline = pickle.loads(_path(identity).read_bytes())
        return baseline
    return None


def _path(identity: str) -> Path:
    name = hashlib.sha256(identity.encode()).hexdigest()
    return trusted_folder().with_name("baselines") / f"{name}.pickle"
