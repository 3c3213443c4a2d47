"""Documents that a replaced writer cannot spoil, however late it wakes.

No check can stop a process that froze just before its write, and S3 has no lock to break. So each
writer has a generation, higher than those before it, and a file of its own beside the document:

1. To take over, it creates that file, empty, and only then reads the document.
2. It writes each version to its own file and then, stamped with its generation, to the document.
3. A reader who finds the document stamped lower than another writer's copy takes the copy.
4. Having written, a writer looks for a higher one. If there is none, whoever comes next will start
   from this version or a later one, so what only earlier versions needed can go at any time.
"""

import itertools
import json
import re
from contextlib import suppress
from dataclasses import dataclass

from rlsweep.errors import ReplacedError, StorageError
from rlsweep.results.folder import Folder

Generation = tuple[int, ...]
"""The run's number, then the turn that each process on the way down gave to the next."""

_turns = itertools.count(1)


def next_generation(within: Generation) -> Generation:
    """Above all that this process has handed out ``within``, and below any later ``within``."""
    return (*within, next(_turns))


@dataclass(frozen=True)
class FencedFile:
    """A JSON object, at ``name`` in the folder."""

    folder: Folder
    name: str

    def read(self) -> bytes | None:
        # Listing first also makes an NFS client look at the directory afresh.
        writers, data = self.writers(), self.folder.read(self.name)
        if data is not None and not writers:
            return data
        try:
            stamp = () if data is None else tuple(json.loads(data).get("generation", ()))
            later = [writer for writer in writers if writer > stamp]
        except (ValueError, TypeError, AttributeError):
            return data  # Whoever parses it says that it is damaged.
        for writer in later:
            if copy := self.folder.read(self._copy(writer)):
                return copy
            if copy is None and self.writers() != writers:
                return self.read()
        return data

    def writers(self, listed: list[str] | None = None) -> list[Generation]:
        """The latest first. ``listed`` are the files beside it, if they were just listed."""
        under, _, name = self.name.rpartition("/")
        listed = self.folder.children(under) if listed is None else listed
        pattern = re.compile(rf"\.{re.escape(name)}\.([0-9]+(?:-[0-9]+)*)")
        found = filter(None, map(pattern.fullmatch, listed))
        return sorted((tuple(map(int, match[1].split("-"))) for match in found), reverse=True)

    def take_over(self, within: Generation | None) -> Generation:
        """Outside any run, ``within`` is None, and the new writer follows the latest."""
        if within is None:
            *run, turn = max(self.writers(), default=(0, 0))
            generation = (*run, turn + 1) if run else (turn, 1)
        else:
            generation = next_generation(within)
        self.fence(generation)
        return generation

    def fence(self, generation: Generation) -> None:
        if generation not in self.require_latest(generation):
            self.folder.write(self._copy(generation), b"")

    def write(self, generation: Generation, data: bytes, listed: list[str] | None = None) -> None:
        """Raises ReplacedError unless every later writer is sure to start from ``data``."""
        self.require_latest(generation, listed)
        stamped = b'{"generation":%b,%b' % (json.dumps(generation).encode(), data[1:])
        self.folder.write(self._copy(generation), stamped)
        self.folder.write(self.name, stamped)
        try:
            writers = self.require_latest(generation)
        except ReplacedError:
            # For users' scripts, which read the document and know nothing of the copies.
            self.folder.write(self.name, self.read() or stamped)
            raise
        for writer in writers:
            if writer < generation:
                with suppress(StorageError):
                    self.folder.delete(self._copy(writer))

    def require_latest(
        self, generation: Generation, listed: list[str] | None = None
    ) -> list[Generation]:
        writers = self.writers(listed)
        if writers and writers[0] > generation:
            raise ReplacedError(
                f"{self.folder.place(self.name)}: a later run or restart has taken this over, so "
                "this one has stopped writing.\n  Once that has ended, run the same command again."
            )
        return writers

    def _copy(self, generation: Generation) -> str:
        under, slash, name = self.name.rpartition("/")
        return f"{under}{slash}.{name}.{'-'.join(map(str, generation))}"
