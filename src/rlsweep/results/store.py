"""Reading and writing the files of one results folder."""

import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from pydantic import ValidationError

from rlsweep.errors import DamagedFileError, InputError, StorageError
from rlsweep.results.fencing import FencedFile, Generation
from rlsweep.results.folder import Folder
from rlsweep.results.late_files import all_late_files
from rlsweep.results.migrations.index import lifted_index
from rlsweep.results.records import (
    FORMAT_VERSION,
    Kind,
    Manifest,
    Record,
    Status,
    SweepRecord,
    scoring_key,
)

if TYPE_CHECKING:
    import pandas as pd

R = TypeVar("R", bound=Record)
T = TypeVar("T")
SWEEP_FILE = "sweep.json"
_READERS = 16


class Store:
    """Reads are safe while a sweep runs: a manifest names only files that are already whole."""

    def __init__(
        self, location: str | os.PathLike[str], generation: Generation | None = None
    ) -> None:
        self.folder, self.generation = Folder(location), generation
        self.reported: dict[str, Manifest] = {}
        """What ended trials told this run, as NFS may hide another node's write for a minute,
        and the finished ones that it has read, which nobody else may change while it lasts."""

    def begin_run(self) -> None:
        """Outrank every earlier writer of the folder. Call it with the lease held."""
        index = FencedFile(self.folder, SWEEP_FILE)
        # The clock also outranks the writers of trials that were copied in from elsewhere.
        latest = max(index.writers(), default=(0,))[0]
        self.generation = (max(latest + 1, time.time_ns() // 1_000_000),)
        index.fence(self.generation)

    def require_latest_run(self) -> None:
        if self.generation is not None:
            FencedFile(self.folder, SWEEP_FILE).require_latest(self.generation)

    def read_document(self, name: str, model: type[R], remedy: str) -> R | None:
        data = FencedFile(self.folder, name).read()
        try:
            return None if data is None else model.model_validate_json(data)
        except ValidationError as error:
            raise self._damaged(name, remedy) from error

    def write_document(self, name: str, record: Record) -> None:
        """One of the run's own, such as ``sweep.json``."""
        file = FencedFile(self.folder, name)
        file.write(self.generation or file.take_over(None), record.to_bytes(indent=1))

    def sweep_to_continue(self) -> SweepRecord | None:
        """With the files that trials were first to read, as each recipe's ``late_files``."""
        if sweep := self.find_sweep():
            late = all_late_files(self.folder)
            for recipe in (env.recipe for env in sweep.envs.values() if "facts" in env.recipe):
                # Baselines and tests note theirs under the scoring key.
                keys = recipe["facts"].get("source_hash"), scoring_key(recipe, greedy=True)
                recipe["late_files"] = late.get(keys[1], {}) | late.get(keys[0], {})
        return sweep

    def find_sweep(self) -> SweepRecord | None:
        remedy = (
            "Restore it from a copy, or delete it and run the experiment again: trials are kept."
        )
        data = FencedFile(self.folder, SWEEP_FILE).read()
        if data is None:
            return None
        try:
            sweep = json.loads(data)
            if (version := sweep["format_version"]) <= FORMAT_VERSION:
                return SweepRecord.model_validate(lifted_index(sweep))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise self._damaged(SWEEP_FILE, remedy) from error
        raise InputError(
            self.folder.place(SWEEP_FILE),
            f"these results have format version {version}; this rlsweep reads up to "
            f"{FORMAT_VERSION}.",
            "Upgrade rlsweep.",
        )

    def sweep(self) -> SweepRecord:
        sweep = self.find_sweep()
        if sweep is None:
            raise InputError(
                self.folder.location,
                f"there are no results here (no {SWEEP_FILE}).",
                "Give the folder that `rlsweep run` wrote; by default it is results/NAME.",
            )
        return sweep

    def write_sweep(self, sweep: SweepRecord) -> None:
        self.write_document(SWEEP_FILE, sweep)

    def manifest_file(self, trial: str) -> FencedFile:
        return FencedFile(self.folder, f"trials/{trial}/manifest.json")

    def manifest(self, trial: str) -> Manifest:
        """A trial that has not begun has an empty manifest, with the status ``pending``."""
        name, remedy = self.manifest_file(trial).name, self.retrain_remedy(trial)
        return self.reported.get(trial) or self.read_document(name, Manifest, remedy) or Manifest()

    def manifests(self, trials: list[str]) -> dict[str, Manifest]:
        """A damaged one reads as a failed trial, so it hides no other. An unreadable one raises."""

        def read(trial: str) -> Manifest:
            try:
                manifest = self.manifest(trial)
            except DamagedFileError as error:
                return Manifest(status="failed", error=str(error))
            if self.generation and manifest.status == "finished":
                self.reported[trial] = manifest
            return manifest

        if self.folder.path is not None:
            return {trial: read(trial) for trial in trials}
        unknown = [trial for trial in trials if trial not in self.reported]
        if len(unknown) > _READERS:
            # One request shows a thousand trials, and each that is missing would take three.
            unknown = list(self.folder.folders("trials").intersection(unknown))
        with ThreadPoolExecutor(_READERS) as pool:
            found = dict(zip(unknown, pool.map(read, unknown), strict=True))
        pending = Manifest()
        return {trial: found.get(trial) or self.reported.get(trial, pending) for trial in trials}

    def write_manifest(self, trial: str, manifest: Manifest) -> None:
        self._rewrite(trial, lambda: manifest)

    def amend(self, trial: str, **changes: object) -> None:
        """Take a trial over from its writer, and change some fields of its manifest."""
        self._rewrite(trial, lambda: self.manifest(trial).model_copy(update=changes))

    def mark(self, trial: str, status: Status, error: str | None = None) -> None:
        """Change a trial's status, and nothing that it has stored."""
        self.amend(trial, status=status, error=error)

    def _rewrite(self, trial: str, manifest_of: Callable[[], Manifest]) -> None:
        file = self.manifest_file(trial)
        generation = file.take_over(self.generation)
        file.write(generation, (manifest := manifest_of()).to_bytes())
        if trial in self.reported:
            self.reported[trial] = manifest

    def from_latest(
        self, trial: str, read: Callable[[Manifest], T], known: Manifest | None = None
    ) -> T:
        """Read a trial's files, and start again if it has saved and pruned them meanwhile."""
        manifest = known or self.manifest(trial)
        while True:
            try:
                return read(manifest)
            except StorageError:
                stale, manifest = manifest, self.manifest(trial)
                if manifest == stale:
                    raise

    def policy(self, trial: str, which: str) -> tuple[str, bytes]:
        """The name and the bytes of the ``best`` or ``last`` policy, which must have been saved."""
        return self.from_latest(
            trial, lambda m: (m.policies[which], self.trial_file(trial, m.policies[which]))
        )

    def rows(self, trial: str, kind: Kind, columns: list[str] | None = None) -> "pd.DataFrame":
        """One trial's saved rows, in order. Of ``columns``, those that it lacks are left out."""
        return self.from_latest(
            trial, lambda m: self.read_chunks(trial, m.row_files(kind), columns)
        )

    def read_chunks(
        self, trial: str, names: list[str], columns: list[str] | None = None
    ) -> "pd.DataFrame":
        import pandas as pd
        import pyarrow as pa

        from rlsweep.results.parquet import from_parquet

        frames = []
        for name in names:
            try:
                frames.append(from_parquet(self.trial_file(trial, name), columns))
            except (pa.ArrowException, OSError) as error:
                raise self.damaged_trial_file(trial, name) from error
        if len(frames) == 1:
            return frames[0]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def trial_file(self, trial: str, name: str) -> bytes:
        data = self.folder.read(f"trials/{trial}/{name}")
        if data is None:
            raise self.missing_trial_file(trial, name)
        return data

    def sources(self, sweep: SweepRecord, env_key: str) -> dict[str, bytes]:
        """The user's code behind an env, as it was when the trials ran."""
        found = {n: self.folder.read(f"source/{env_key}/{n}") for n in sweep.envs[env_key].sources}
        return {name: data for name, data in found.items() if data is not None}

    def retrain_remedy(self, trial: str) -> str:
        folder = self.folder.place(f"trials/{trial}")
        return f"Delete {folder} and run the experiment again to train this one trial afresh."

    def missing_trial_file(self, trial: str, name: str) -> StorageError:
        place = self.folder.place(f"trials/{trial}/{name}")
        return StorageError(place, "this file is missing.", self.retrain_remedy(trial))

    def damaged_trial_file(self, trial: str, name: str) -> StorageError:
        return self._damaged(f"trials/{trial}/{name}", self.retrain_remedy(trial))

    def _damaged(self, name: str, remedy: str) -> StorageError:
        return DamagedFileError(self.folder.place(name), "this file is cut off or damaged.", remedy)
