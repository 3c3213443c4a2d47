"""Reading and writing the files of one results folder."""

import io
import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from pydantic import ValidationError

from rlsweep.errors import InputError, StorageError
from rlsweep.results.folder import Folder
from rlsweep.results.records import (
    FORMAT_VERSION,
    Kind,
    Manifest,
    Record,
    SearchRecord,
    Status,
    SweepRecord,
)

if TYPE_CHECKING:
    import pandas as pd

R = TypeVar("R", bound=Record)
SWEEP_FILE, SEARCH_FILE = "sweep.json", "search.json"


class Store:
    """Reads are safe while a sweep runs: a manifest names only files that are already whole."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.folder = Folder(location)

    def find_sweep(self) -> SweepRecord | None:
        remedy = (
            "Restore it from a copy, or delete it and run the experiment again: trials are kept."
        )
        data = self.folder.read(SWEEP_FILE)
        if data is None:
            return None
        try:
            version = json.loads(data)["format_version"]
            if version <= FORMAT_VERSION:
                return SweepRecord.model_validate_json(data)
        except (ValueError, KeyError, TypeError) as error:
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
        self.folder.write(SWEEP_FILE, sweep.model_dump_json(indent=1).encode())

    def search(self) -> SearchRecord | None:
        remedy = "Delete it and run the experiment again: it is rebuilt from the stored trials."
        return self._document(SEARCH_FILE, SearchRecord, remedy)

    def write_search(self, search: SearchRecord) -> None:
        self.folder.write(SEARCH_FILE, search.model_dump_json(indent=1).encode())

    def manifest(self, trial: str) -> Manifest:
        """A trial that has not begun has an empty manifest, with the status ``pending``."""
        name = f"trials/{trial}/manifest.json"
        return self._document(name, Manifest, self.retrain_remedy(trial)) or Manifest()

    def manifests(self, trials: list[str]) -> dict[str, Manifest]:
        """Many manifests. A damaged one reads as a failed trial, so it hides no other."""

        def read(trial: str) -> Manifest:
            try:
                return self.manifest(trial)
            except StorageError as error:
                return Manifest(status="failed", error=str(error))

        if self.folder.path is not None:
            return {trial: read(trial) for trial in trials}
        with ThreadPoolExecutor(16) as pool:
            return dict(zip(trials, pool.map(read, trials), strict=True))

    def write_manifest(self, trial: str, manifest: Manifest) -> None:
        self.folder.write(f"trials/{trial}/manifest.json", manifest.model_dump_json().encode())

    def mark(self, trial: str, status: Status, error: str | None = None) -> None:
        """Change a trial's status, and nothing that it has stored."""
        changes = {"status": status, "error": error}
        self.write_manifest(trial, self.manifest(trial).model_copy(update=changes))

    def rows(self, trial: str, kind: Kind, columns: list[str] | None = None) -> "pd.DataFrame":
        """One trial's records, in order. Of ``columns``, those that it lacks are left out."""
        manifest = self.manifest(trial)
        while True:
            try:
                names = [*manifest.chunks.get(kind, []), *manifest.tail.get(kind, [])]
                return self.read_chunks(trial, names, columns)
            except StorageError:
                # A running trial may have merged its chunks since the manifest was read.
                stale, manifest = manifest, self.manifest(trial)
                if manifest == stale:
                    raise

    def read_chunks(
        self, trial: str, names: list[str], columns: list[str] | None = None
    ) -> "pd.DataFrame":
        import pandas as pd
        import pyarrow as pa
        import pyarrow.parquet as pq

        frames = []
        for name in names:
            try:
                file = pq.ParquetFile(io.BytesIO(self.trial_file(trial, name)))
                frames.append(file.read(columns, use_threads=False).to_pandas())
            except (pa.ArrowException, OSError) as error:
                raise self.damaged_trial_file(trial, name) from error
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
        return StorageError(self.folder.place(name), "this file is cut off or damaged.", remedy)

    def _document(self, name: str, model: type[R], remedy: str) -> R | None:
        data = self.folder.read(name)
        try:
            return None if data is None else model.model_validate_json(data)
        except ValidationError as error:
            raise self._damaged(name, remedy) from error
