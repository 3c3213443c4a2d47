"""A running trial's rows since its checkpoint, which a resume would take back.

A running trial's manifest names a series of live files, and every commit begins another. So no
row is ever read both from a live file and from a file of the manifest.

The files of a series are numbered from 1, and each holds the batches of rows from its number back
to ``_previous`` of it, like a node of a Fenwick tree: 6 holds batches 5 and 6, and 4 those before.
After n batches, at most log2(n) + 1 files are left, and no batch was written more often than that.

The episodes of an unfinished round are in no batch, and only the newest file's count.
"""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from rlsweep.errors import ReplacedError, StorageError
from rlsweep.results.fencing import FencedFile
from rlsweep.results.folder import Folder
from rlsweep.results.lease import in_use
from rlsweep.results.parquet import from_parquet, to_parquet
from rlsweep.results.records import KINDS, Kind, Live, Manifest, Summary
from rlsweep.results.store import SWEEP_FILE, Store
from rlsweep.results.throttle import Throttle

DELAY_S = 4.0
LIVE_FILE = re.compile(r"\.live-(?P<series>[0-9a-f]{16})-(?P<number>[0-9]+)\.zip")
_FIGURES = "summary.json"
_EARLY = "early.parquet"


class _Update(NamedTuple):
    counts: dict[Kind, int]
    figures: dict[str, Any]
    early: Sequence[dict[str, Any]]


class LiveWriter:
    """One series. ``pending`` holds the rows since the last commit, and only ever grows."""

    def __init__(
        self, folder: Folder, trial: str, live: Live, pending: Mapping[Kind, list[dict[str, Any]]]
    ) -> None:
        self._folder, self._trial, self._live, self._pending = folder, trial, live, pending
        self._frames: dict[Kind, list[pd.DataFrame]] = {kind: [] for kind in KINDS}
        self._batches: list[dict[Kind, bytes]] = []
        self._throttle = Throttle(self._write, DELAY_S)

    def show(self, figures: dict[str, Any], early: Sequence[dict[str, Any]] = ()) -> None:
        """Have readers soon see the rows so far, these ``Summary`` fields and early episodes."""
        counts = {kind: len(self._pending[kind]) for kind in KINDS}
        self._throttle.offer(_Update(counts, figures, early))

    def frame(self, kind: Kind) -> pd.DataFrame:
        """All pending rows. Most of the cost of showing them is their frames, so those are kept."""
        rows, parts = self._pending[kind], self._frames[kind]
        if rest := rows[sum(map(len, parts)) :]:
            parts = [*parts, pd.DataFrame(rest)]
        # The stored types must not depend on when batches were cut.
        if parts and all(part.dtypes.equals(parts[0].dtypes) for part in parts):
            return pd.concat(parts, ignore_index=True)
        return pd.DataFrame(rows)

    def close(self) -> None:
        self._throttle.close()

    def withdraw(self) -> None:
        """For rows that will never be committed."""
        self.close()
        with suppress(StorageError):
            self._delete(_chain(len(self._batches)))

    def _write(self, update: _Update) -> None:
        fresh = {
            kind: pd.DataFrame(rows)
            for kind, parts in self._frames.items()
            if (rows := self._pending[kind][sum(map(len, parts)) : update.counts[kind]])
        }
        batch = {kind: to_parquet(frame) for kind, frame in fresh.items()}
        batches, buffer = [*self._batches, batch], io.BytesIO()
        number = len(batches)
        with zipfile.ZipFile(buffer, "w") as file:
            file.writestr(_FIGURES, Summary(**update.figures).model_dump_json(exclude_unset=True))
            if update.early:
                file.writestr(_EARLY, to_parquet(pd.DataFrame(update.early)))
            for index in range(_previous(number), number):
                for kind, data in batches[index].items():
                    file.writestr(f"{kind}/{index}.parquet", data)
        self._folder.write(_path(self._trial, self._live, number), buffer.getvalue())
        self._batches = batches
        self._frames |= {kind: [*self._frames[kind], frame] for kind, frame in fresh.items()}
        self._delete(set(_chain(number - 1)) - set(_chain(number)))

    def _delete(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self._folder.delete(_path(self._trial, self._live, number))


def rows_so_far(
    store: Store, trial: str, kind: Kind, columns: list[str] | None, known: Manifest | None = None
) -> pd.DataFrame:
    """As ``Store.rows``, and then the live rows while their writer lives."""

    def read(manifest: Manifest) -> pd.DataFrame:
        files: list[zipfile.ZipFile] = []
        if manifest.live and in_use(store.folder) and _is_latest(store, trial, manifest.live):
            manifest, files = _open(store, trial, manifest)
        saved = store.read_chunks(trial, manifest.row_files(kind), columns)
        live = [
            from_parquet(file.read(name), columns)
            for file in files
            for name in file.namelist()
            if name.startswith(f"{kind}/")
        ]
        if kind == "episodes" and files and _EARLY in files[-1].namelist():
            live.append(from_parquet(files[-1].read(_EARLY), columns))
        return (
            pd.concat([saved, *live] if len(saved) else live, ignore_index=True) if live else saved
        )

    return store.from_latest(trial, read, known)


def manifests_so_far(store: Store, manifests: Mapping[str, Manifest]) -> dict[str, Manifest]:
    """With each running trial's steps and times as they are now. Only those keep ``live``."""
    running = [trial for trial, manifest in manifests.items() if manifest.status == "running"]
    is_held = bool(running) and in_use(store.folder)

    def now(trial: str) -> Manifest:
        manifest = manifests[trial]
        if not is_held:  # Its run was killed before it could say so.
            return manifest.model_copy(update={"status": "interrupted", "live": None})
        if not manifest.live or not _is_latest(store, trial, manifest.live):
            return manifest.model_copy(update={"live": None})
        manifest, files = _open(store, trial, manifest, newest_only=True)
        if not files:
            return manifest
        figures = Summary.model_validate_json(files[0].read(_FIGURES))
        update = {name: getattr(figures, name) for name in figures.model_fields_set}
        return manifest.model_copy(update={"summary": manifest.summary.model_copy(update=update)})

    with ThreadPoolExecutor(16) as pool:
        return {**manifests, **dict(zip(running, pool.map(now, running), strict=True))}


def delete_live_files(store: Store) -> None:
    """At the end of a run: those of the writers that were killed, and had no successor."""
    with suppress(StorageError, ReplacedError):
        names = store.folder.files("trials")
        if left := [name for name in names if LIVE_FILE.fullmatch(name.rpartition("/")[2])]:
            store.require_latest_run()  # After the listing, so none is a later run's.
            for name in left:
                store.folder.delete(name)


def _is_latest(store: Store, trial: str, live: Live) -> bool:
    """Whether neither another run nor another attempt at the trial has begun since."""
    files = FencedFile(store.folder, SWEEP_FILE), store.manifest_file(trial)
    return all(writer <= live.generation for file in files for writer in file.writers())


def _open(
    store: Store, trial: str, manifest: Manifest, newest_only: bool = False
) -> tuple[Manifest, list[zipfile.ZipFile]]:
    """The manifest's live files, oldest first. If it was replaced meanwhile, its successor."""
    live, tried, files = manifest.live, 0, []
    assert live is not None
    # A file that has gone was merged into a newer one, or else the series is over.
    while (newest := _newest(store.folder, trial, live)) > tried:
        numbers = [newest] if newest_only else sorted(_chain(newest))
        found = [store.folder.read(_path(trial, live, number)) for number in numbers]
        with suppress(zipfile.BadZipFile):
            files = [zipfile.ZipFile(io.BytesIO(data or b"")) for data in found]
            break
        tried = newest
    latest = store.manifest(trial)
    return (manifest, files) if latest.live == live else (latest, [])


def _newest(folder: Folder, trial: str, live: Live) -> int:
    found = filter(None, map(LIVE_FILE.fullmatch, folder.children(f"trials/{trial}")))
    return max((int(name["number"]) for name in found if name["series"] == live.series), default=0)


def _path(trial: str, live: Live, number: int) -> str:
    return f"trials/{trial}/.live-{live.series}-{number}.zip"


def _previous(number: int) -> int:
    """The number without its lowest bit."""
    return number & (number - 1)


def _chain(number: int) -> Iterator[int]:
    """The files that together hold the batches up to ``number``, newest first."""
    while number:
        yield number
        number = _previous(number)
