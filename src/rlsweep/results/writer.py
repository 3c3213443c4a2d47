"""Adding to one trial's records: immutable files first, then the manifest that names them."""

import hashlib
import io
import uuid
from collections.abc import Mapping
from typing import Any

import pandas as pd

from rlsweep.results.records import KINDS, Checkpoint, Kind, Manifest
from rlsweep.results.store import Store

Rows = list[dict[str, Any]]
MAX_CHUNKS = 16


class TrialWriter:
    """Opens a trial at its checkpoint. Rows in ``pending`` are stored by the next ``commit``."""

    def __init__(self, store: Store, trial: str) -> None:
        self._store, self._trial = store, trial
        self.manifest = store.manifest(trial)
        self.pending: dict[Kind, Rows] = {kind: [] for kind in KINDS}

    def checkpoint(self) -> bytes | None:
        saved = self.manifest.checkpoint
        if saved is None:
            return None
        data = self._store.trial_file(self._trial, saved.file)
        if hashlib.sha256(data).hexdigest() != saved.sha256:
            raise self._store.damaged_trial_file(self._trial, saved.file)
        return data

    def stored(self, kind: Kind, columns: list[str] | None = None) -> pd.DataFrame:
        """The rows up to the checkpoint."""
        return self._store.read_chunks(self._trial, self.manifest.chunks.get(kind, []), columns)

    def commit(
        self,
        *,
        checkpoint: tuple[int, bytes] | None = None,
        policies: Mapping[str, bytes] | None = None,
        **fields: Any,
    ) -> None:
        """Store the pending rows and set the manifest's ``fields``, all or nothing.

        With a ``checkpoint`` (env steps, state) the rows are there for good. Without one they
        replace the tail, which is dropped if the trial goes on from its checkpoint.
        """
        fresh = {k: [self._put_rows(k, pd.DataFrame(r))] for k, r in self.pending.items() if r}
        if checkpoint is None:
            fields["tail"] = fresh
        else:
            env_steps, state = checkpoint
            fields["tail"] = {}
            fields["chunks"] = {kind: self._extended(kind, fresh.get(kind, [])) for kind in KINDS}
            fields["checkpoint"] = Checkpoint(
                file=self._put(f"checkpoint-{env_steps}", "pkl", state),
                sha256=hashlib.sha256(state).hexdigest(),
                env_steps=env_steps,
            )
        if policies is not None:
            fields["policies"] = {
                n: self._put(f"policy-{n}", "zip", d) for n, d in policies.items()
            }
        manifest = Manifest(**{**dict(self.manifest), **fields})
        self._store.write_manifest(self._trial, manifest)
        self.manifest = manifest
        self.pending = {kind: [] for kind in KINDS}
        self._prune()

    def _extended(self, kind: Kind, fresh: list[str]) -> list[str]:
        names = [*self.manifest.chunks.get(kind, []), *fresh]
        if len(names) <= MAX_CHUNKS:
            return names
        return [self._put_rows(kind, self._store.read_chunks(self._trial, names))]

    def _put_rows(self, kind: Kind, frame: pd.DataFrame) -> str:
        for column in frame.columns[frame.dtypes == "object"]:
            # Parquet takes one type a column, and an env's info may hold several.
            if frame[column].dropna().map(type).nunique() > 1:
                frame[column] = frame[column].map(str, na_action="ignore")
        buffer = io.BytesIO()
        frame.to_parquet(buffer, index=False, compression="zstd")
        return self._put(kind, "parquet", buffer.getvalue())

    def _put(self, stem: str, suffix: str, data: bytes) -> str:
        name = f"{stem}-{uuid.uuid4().hex[:8]}.{suffix}"
        self._store.folder.write(f"trials/{self._trial}/{name}", data)
        return name

    def _prune(self) -> None:
        keep = {*self.manifest.files(), "manifest.json"}
        for name in self._store.folder.files(f"trials/{self._trial}"):
            if name.rpartition("/")[2] not in keep:
                self._store.folder.delete(name)
