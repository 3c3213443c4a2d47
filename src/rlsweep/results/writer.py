"""Adding to one trial's records: immutable files first, then the manifest that names them."""

import hashlib
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import pandas as pd

from rlsweep.errors import StorageError
from rlsweep.results.disk import DRAFT
from rlsweep.results.folder import Folder
from rlsweep.results.live import LIVE_FILE, LiveWriter
from rlsweep.results.parquet import to_parquet
from rlsweep.results.records import KINDS, Checkpoint, Kind, Live, Manifest
from rlsweep.results.store import Store

Rows = list[dict[str, Any]]
MAX_CHUNKS = 16
_NAME = re.compile(
    r"(?P<stem>(?:episodes|iterations|evaluations|policy-\w+|checkpoint-\d+)-[0-9a-f]{8})"
    r"(?P<check>[0-9a-f]{8})?\.(?:parquet|zip|pkl|tar)"
)


class TrialWriter:
    """Takes a trial over at its checkpoint. The next ``commit`` stores the ``pending`` rows."""

    def __init__(self, store: Store, trial: str) -> None:
        self._store, self._trial = store, trial
        self._file = store.manifest_file(trial)
        self._generation = self._file.take_over(store.generation)
        store.reported.pop(trial, None)
        self.manifest = store.manifest(trial)
        self.pending: dict[Kind, Rows] = {kind: [] for kind in KINDS}
        self.live: LiveWriter | None = None
        """Shows the ``pending`` rows to readers, after a commit with ``goes_on``."""

    @contextmanager
    def checkpoint(self) -> Iterator[BinaryIO | None]:
        """The checkpoint, open at its start. It may be gigabytes, so it is never held whole."""
        saved = self.manifest.checkpoint
        if saved is None:
            yield None
            return
        file = self._store.folder.open(f"trials/{self._trial}/{saved.file}")
        if file is None:
            raise self._store.missing_trial_file(self._trial, saved.file)
        with file:
            digest = hashlib.sha256()
            while block := file.read(2**23):
                digest.update(block)
            if digest.hexdigest() != saved.sha256:
                raise self._store.damaged_trial_file(self._trial, saved.file)
            file.seek(0)
            yield file

    def stored(self, kind: Kind, columns: list[str] | None = None) -> pd.DataFrame:
        """The rows up to the checkpoint."""
        return self._store.read_chunks(self._trial, self.manifest.chunks.get(kind, []), columns)

    def pending_frame(self, kind: Kind) -> pd.DataFrame:
        return self.live.frame(kind) if self.live else pd.DataFrame(self.pending[kind])

    def commit(
        self,
        *,
        checkpoint: tuple[int, Iterable[bytes]] | None = None,
        policies: Mapping[str, bytes] | None = None,
        goes_on: bool = False,
        **fields: Any,
    ) -> None:
        """Store the pending rows and set the manifest's ``fields``, all or nothing.

        With a ``checkpoint`` (env steps, blocks) the rows are there for good. Without one they
        replace the tail, which is dropped if the trial goes on from its checkpoint.
        Raises ReplacedError once a later writer has the trial.
        """
        self._file.require_latest(self._generation)
        fresh = {k: [self._put_rows(k, self.pending_frame(k))] for k in KINDS if self.pending[k]}
        if checkpoint is None:
            fields["tail"] = fresh
        else:
            fields["tail"] = {}
            fields["chunks"] = {kind: self._extended(kind, fresh.get(kind, [])) for kind in KINDS}
            fields["checkpoint"] = self._put_checkpoint(*checkpoint)
        if policies is not None:
            fields["policies"] = {
                n: self._put(f"policy-{n}", "zip", d) for n, d in policies.items()
            }
        live = Live(generation=self._generation, series=secrets.token_hex(8)) if goes_on else None
        manifest = Manifest(**{**dict(self.manifest), **fields, "live": live})
        if self.live:
            self.live.close()  # Only now, since a large checkpoint takes long to write.
        present = self._store.folder.children(f"trials/{self._trial}")
        self._file.write(self._generation, manifest.to_bytes(), present)
        _prune(self._store.folder, self._trial, present, self.manifest, manifest)
        self.manifest = manifest
        self.pending = {kind: [] for kind in KINDS}
        self.live = (
            LiveWriter(self._store.folder, self._trial, live, self.pending) if live else None
        )

    def forget(self) -> None:
        """Let the next commit drop all that is stored, so that the trial begins again."""
        self.manifest = self.manifest.model_copy(
            update={"checkpoint": None, "chunks": {}, "policies": {}, "stops": {}}
        )
        if self.live:
            self.live.withdraw()
        self.pending, self.live = {kind: [] for kind in KINDS}, None

    def _extended(self, kind: Kind, fresh: list[str]) -> list[str]:
        names = [*self.manifest.chunks.get(kind, []), *fresh]
        if len(names) <= MAX_CHUNKS:
            return names
        return [self._put_rows(kind, self._store.read_chunks(self._trial, names))]

    def _put_rows(self, kind: Kind, frame: pd.DataFrame) -> str:
        return self._put(kind, "parquet", to_parquet(frame))

    def _put_checkpoint(self, env_steps: int, blocks: Iterable[bytes]) -> Checkpoint:
        name, digest = _new_name(self._trial, f"checkpoint-{env_steps}", "tar"), hashlib.sha256()
        with self._store.folder.create(f"trials/{self._trial}/{name}") as file:
            for block in blocks:
                digest.update(block)
                file.write(block)
        return Checkpoint(file=name, sha256=digest.hexdigest(), env_steps=env_steps)

    def _put(self, stem: str, suffix: str, data: bytes) -> str:
        name = _new_name(self._trial, stem, suffix)
        self._store.folder.write(f"trials/{self._trial}/{name}", data)
        return name


def copy_trial(source: Store, trial: str, target: Store, copy: str) -> int:
    """Copy a trial as it was at one save. Returns how many files the target lacked."""
    present = set(target.folder.children(f"trials/{copy}"))
    before = target.manifests([copy])[copy]
    # A file that no manifest names may be the half of an upload that failed.
    whole = present & before.files()
    had = len(whole)

    def copy_files(manifest: Manifest) -> Manifest:
        # A file's name fixes its content.
        for name in sorted(manifest.files() - whole):
            file = source.folder.open(f"trials/{trial}/{name}")
            if file is None:
                raise source.missing_trial_file(trial, name)
            with file, target.folder.create(f"trials/{copy}/{name}") as written:
                shutil.copyfileobj(file, written, 2**23)
            whole.add(name)
        return manifest.model_copy(update={"live": None})

    manifest = source.from_latest(trial, copy_files)
    target.write_manifest(copy, manifest)
    _prune(target.folder, copy, present | whole, before, manifest)
    return len(whole) - had + 1


def _new_name(trial: str, stem: str, suffix: str) -> str:
    """It ends in a checksum of itself, which no name that a user gives to a copy will."""
    stem = f"{stem}-{secrets.token_hex(4)}"
    return f"{stem}{_checksum(trial, stem)}.{suffix}"


def _prune(
    folder: Folder, trial: str, present: Iterable[str], before: Manifest, now: Manifest
) -> None:
    """Delete what ``now`` has dropped, and what writers that died left unnamed.

    ``present`` must be listed before ``now`` is written, so that it holds no later writer's file.
    """
    dropped = before.files()
    for name in set(present) - now.files():
        ours = _NAME.fullmatch(name)
        if (
            DRAFT.fullmatch(name)
            or LIVE_FILE.fullmatch(name)
            or (ours and (name in dropped or ours["check"] == _checksum(trial, ours["stem"])))
        ):
            # On Windows a reader may have it open. The next save tries again.
            with suppress(StorageError):
                folder.delete(f"trials/{trial}/{name}")


def _checksum(trial: str, stem: str) -> str:
    return hashlib.sha256(f"{trial}/{stem}".encode()).hexdigest()[:8]
