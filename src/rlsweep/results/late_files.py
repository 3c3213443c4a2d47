"""The files that an env was first seen to read in a trial, which count from then on.

Any worker may be the first, so each is noted in a small file of its own.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass

from rlsweep.results.folder import Folder

_UNDER = "source/late-files"


@dataclass(frozen=True)
class LateFiles:
    """Those of the env with one source hash."""

    folder: Folder
    source_hash: str

    def get(self, name: str) -> str | None:
        entry = _read(self.folder, self._entry(name))
        return entry[1] if entry else None

    def set(self, name: str, digest: str) -> None:
        self.folder.write(self._entry(name), json.dumps([name, digest]).encode())

    def _entry(self, name: str) -> str:
        key = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:16]
        return f"{_UNDER}/{self.source_hash}/{key}.json"


def all_late_files(folder: Folder) -> dict[str, dict[str, str]]:
    """By source hash, the digest of each file."""
    found: dict[str, dict[str, str]] = {}
    for file in folder.files(_UNDER):
        if file.endswith(".json") and (entry := _read(folder, file)):
            found.setdefault(file.split("/")[-2], {})[entry[0]] = entry[1]
    return found


def _read(folder: Folder, file: str) -> tuple[str, str] | None:
    with suppress(ValueError, TypeError):
        name, digest = json.loads(folder.read(file) or b"")
        return str(name), str(digest)
    return None
