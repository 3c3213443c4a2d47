"""Copying a results folder to this machine, also while its sweep runs."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from rlsweep.cluster.submitted import JOB_FILE
from rlsweep.errors import InputError, StorageError
from rlsweep.results.lease import lease
from rlsweep.results.store import SWEEP_FILE, Store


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
    trials = {name.split("/")[1] for name in names if name.startswith("trials/")}
    others = [name for name in names if not name.startswith("trials/")]
    with lease(target.folder), ThreadPoolExecutor(8) as pool:
        present = defaultdict(set)
        for name in filter(_is_wanted, target.folder.files("trials")):
            present[name.split("/")[1]].add(name.rpartition("/")[2])
        copied = sum(pool.map(lambda t: _copy_trial(source, target, t, present[t]), trials))
        copied += sum(pool.map(lambda name: _copy(source, target, name), others))
        target.write_sweep(sweep)
    return copied + 1


def _is_wanted(name: str) -> bool:
    """No lock, lease or draft, and no key that would lead out of the folder."""
    parts = name.split("/")
    hidden = parts[0].startswith(".") or name.endswith(".draft")
    return not hidden and _stays_inside(name) and name not in (SWEEP_FILE, JOB_FILE)


def _stays_inside(name: str) -> bool:
    return not {"", ".."} & set(name.replace("\\", "/").split("/"))


def _copy(source: Store, target: Store, name: str) -> bool:
    data = source.folder.read(name)
    if data is not None:
        target.folder.write(name, data)
    return data is not None


def _copy_trial(source: Store, target: Store, trial: str, present: set[str]) -> int:
    """The files that one manifest names, then that manifest. A file's name fixes its content."""
    manifest, copied = source.manifest(trial), 0
    while missing := sorted(set(manifest.files()) - present):
        if not all(map(_stays_inside, missing)):
            raise source.damaged_trial_file(trial, "manifest.json")
        try:
            for name in missing:
                target.folder.write(f"trials/{trial}/{name}", source.trial_file(trial, name))
                present.add(name)
                copied += 1
        except StorageError:
            # A running trial may have pruned the file since.
            stale, manifest = manifest, source.manifest(trial)
            if manifest == stale:
                raise
    target.write_manifest(trial, manifest)
    for name in present - {*manifest.files(), "manifest.json"}:
        target.folder.delete(f"trials/{trial}/{name}")
    return copied + 1
