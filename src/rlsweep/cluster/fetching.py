"""Copying a results folder to this machine, also while its sweep runs."""

import re
from concurrent.futures import ThreadPoolExecutor

from rlsweep.cluster.submitted import JOB_FILE
from rlsweep.errors import InputError
from rlsweep.results.clips import CLIPS
from rlsweep.results.fencing import FencedFile
from rlsweep.results.folder import is_inside
from rlsweep.results.lease import lease
from rlsweep.results.outputs import copy_output
from rlsweep.results.scores import SCORES
from rlsweep.results.search import SEARCH_FILE
from rlsweep.results.seeds import SEEDS_FILE
from rlsweep.results.store import SWEEP_FILE, Store
from rlsweep.results.writer import copy_trial

# What only a run writes. Any other file of the copy may be the user's own, or edited.
_RECORDS = {SEARCH_FILE, SEEDS_FILE, SCORES, CLIPS, "source", "tensorboard", "logs", "tracking"}


def fetch(source: Store, target: Store) -> int:
    """Returns how many files were copied. What is already there is not copied again."""
    sweep, before = source.sweep(), target.find_sweep()
    if source.folder.location == target.folder.location:
        cause = "the results are already in this folder."
        raise InputError(target.folder.location, cause, "Give another with --out.")
    if before and before.runs != sweep.runs[: len(before.runs)]:
        cause = "this folder holds results that the other does not, and they would be overwritten."
        raise InputError(target.folder.location, cause, "Give another folder with --out.")
    names = [name for name in source.folder.files() if _is_wanted(name)]
    trials = {name.split("/")[1] for name in names if re.fullmatch("trials/.+/.+", name)}
    others = [name for name in names if not name.startswith("trials/")]
    with lease(target.folder), ThreadPoolExecutor(8) as pool:
        copied = sum(pool.map(lambda trial: copy_trial(source, trial, target, trial), trials))
        copied += sum(pool.map(lambda name: _copy(source, target, name), others))
        target.write_sweep(sweep)
    return copied + 1


def _is_wanted(name: str) -> bool:
    """No lock, lease or draft, and no key that would lead out of the folder."""
    hidden = name.startswith(".") or name.endswith(".draft")
    return not hidden and is_inside(name) and name not in (SWEEP_FILE, JOB_FILE)


def _copy(source: Store, target: Store, name: str) -> bool:
    data = source.folder.read(name) if "/" in name else FencedFile(source.folder, name).read()
    if data is None:
        return False
    if name.partition("/")[0] in _RECORDS:
        target.folder.write(name, data)
    else:
        copy_output(target.folder, name, data)
    return True
