"""Baselines in a results folder, beside the envs' source, so that ``evaluate`` can play them.

Playing one runs its code or unpickles it, so the way back from the files leads through trust.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from rlsweep.envs.loading.objects import PythonObject
from rlsweep.envs.loading.snapshot import MAX_STORED_BYTES, Snapshot
from rlsweep.envs.user_code import UserCode
from rlsweep.errors import InputError
from rlsweep.evaluation.baselines import RANDOM, Baseline, PolicyBaseline
from rlsweep.evaluation.baselines.rules import FunctionBaseline
from rlsweep.evaluation.baselines.sb3 import SB3Baseline
from rlsweep.results.store import Store
from rlsweep.results.trust import is_trusted, trust_command, trust_own

Files = dict[str, bytes]
_INDEX, _CODE = "baseline.json", "code/"
_MODEL, _STATISTICS, _OBJECT = "model.zip", "vec_normalize.pkl", "object.pkl"


def baseline_folder(identity: str) -> str:
    return f"source/baselines/{identity}"


def trust_own_baselines(baselines: Iterable[Baseline]) -> None:
    """For those that were loaded from the user's own experiment, never from a results folder."""
    for files in _as_files(baselines).values():
        trust_own(baseline_content(files))


def write_baselines(store: Store, baselines: Iterable[Baseline]) -> None:
    """They are the user's own, and so are trusted."""
    for identity, files in _as_files(baselines).items():
        trust_own(baseline_content(files))
        for name, data in files.items():
            if store.folder.read(path := f"{baseline_folder(identity)}/{name}") != data:
                store.folder.write(path, data)


def read_files(store: Store, identity: str) -> Files | None:
    """None if one is missing, or their list is damaged."""
    under = baseline_folder(identity)
    with suppress(ValueError, TypeError, KeyError):
        index = store.folder.read(f"{under}/{_INDEX}") or b""
        read = {name: store.folder.read(f"{under}/{name}") for name in json.loads(index)["files"]}
        files = {name: data for name, data in read.items() if data is not None}
        return files | {_INDEX: index} if len(files) == len(read) else None
    return None


def baseline_content(files: Files) -> Any:
    """All that decides what playing it runs."""
    return ["baseline", {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}]


def trusted_baseline(store: Store, name: str, identity: str) -> Baseline:
    """The only way from a stored baseline to one that can play."""
    if identity == RANDOM.identity:
        return replace(RANDOM, name=name)
    place = store.folder.place(baseline_folder(identity))
    again = "Run the experiment again, which trains only what is missing."
    if (files := read_files(store, identity)) is None:
        raise InputError(place, "its files are missing or damaged.", again)
    if not is_trusted(baseline_content(files)):
        command = trust_command(store.folder.location)
        cause = "this would run its code, which you have not run from this account."
        remedy = f"If the folder is yours, or you trust who made it: {command}"
        raise InputError(place, cause, remedy)
    index = json.loads(files[_INDEX])
    named = name, index["source"], place, identity
    if index["kind"] == PolicyBaseline.kind:
        return PolicyBaseline(*named, files[_MODEL])
    if index["kind"] == SB3Baseline.kind:
        return SB3Baseline(*named, files[_MODEL], files.get(_STATISTICS))
    sources = {n.removeprefix(_CODE): data for n, data in files.items() if n.startswith(_CODE)}
    snapshot = Snapshot.from_json(index["snapshot"], sources)
    for file in sorted(snapshot.inputs.keys() - sources.keys()):
        if snapshot.has_changed(file, path := snapshot.path(file)):
            raise InputError(place, f"it reads {path}, which is not stored and has changed.", again)
    packed = PythonObject(index["target"], identity, files[_OBJECT]) if _OBJECT in files else None
    return FunctionBaseline(*named, UserCode(index["target"], identity, snapshot, packed))


def _as_files(baselines: Iterable[Baseline]) -> dict[str, Files]:
    """By identity. The list of files comes last, so it names only those that are written."""
    found = {}
    for baseline in (each for each in baselines if each.identity != RANDOM.identity):
        index: dict[str, Any] = {"kind": baseline.kind, "source": baseline.source}
        if isinstance(baseline, FunctionBaseline):
            index |= {"target": baseline.code.target, "snapshot": baseline.code.snapshot.to_json()}
        files = dict(_contents(baseline))
        text = json.dumps(index | {"files": sorted(files)}, indent=1, sort_keys=True)
        found[baseline.identity] = files | {_INDEX: text.encode()}
    return found


def _contents(baseline: Baseline) -> Iterator[tuple[str, bytes]]:
    if isinstance(baseline, PolicyBaseline | SB3Baseline):
        yield _MODEL, baseline.data
    if isinstance(baseline, SB3Baseline) and baseline.vec_normalize is not None:
        yield _STATISTICS, baseline.vec_normalize
    if isinstance(baseline, FunctionBaseline):
        snapshot, room = baseline.code.snapshot, MAX_STORED_BYTES
        if baseline.code.packed:
            yield _OBJECT, baseline.code.packed.pickled
        # It carries more data to a cluster than a results folder holds.
        for name, data in snapshot.sources.items():
            if (size := len(data) * (name in snapshot.data)) <= room:
                room -= size
                yield _CODE + name, data
