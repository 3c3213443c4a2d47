"""Naming a trial's files so that ours can be told from a user's, and removing only ours."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress

from rlsweep.errors import StorageError
from rlsweep.results.disk import DRAFT
from rlsweep.results.folder import Folder
from rlsweep.results.records import Manifest

_NAME = re.compile(
    r"(?P<stem>(?:episodes|iterations|evaluations|policy-\w+|checkpoint-\d+)-[0-9a-f]{8})"
    r"(?P<check>[0-9a-f]{8})?\.(?:parquet|zip|pkl|tar)"
)


def new_name(trial: str, stem: str, suffix: str) -> str:
    """It ends in a checksum of itself, which no name that a user gives to a copy will."""
    stem = f"{stem}-{secrets.token_hex(4)}"
    return f"{stem}{_checksum(trial, stem)}.{suffix}"


def prune(
    folder: Folder, trial: str, present: Iterable[str], before: Manifest, now: Manifest
) -> None:
    """Delete what ``now`` has dropped, and what writers that died left unnamed.

    ``present`` must be listed before ``now`` is written, so that it holds no later writer's file.
    """
    dropped = before.files()
    for name in set(present) - now.files():
        ours = _NAME.fullmatch(name)
        if DRAFT.fullmatch(name) or (
            ours and (name in dropped or ours["check"] == _checksum(trial, ours["stem"]))
        ):
            # On Windows a reader may have it open. The next save tries again.
            with suppress(StorageError):
                folder.delete(f"trials/{trial}/{name}")


def _checksum(trial: str, stem: str) -> str:
    return hashlib.sha256(f"{trial}/{stem}".encode()).hexdigest()[:8]
