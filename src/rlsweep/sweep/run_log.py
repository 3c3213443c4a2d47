"""The run's log, which takes the output of Ray and of the envs."""

import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from rlsweep.envs.loading.edits import UNTRACKED
from rlsweep.errors import RlsweepError
from rlsweep.results.folder import Folder

PRINTED = "[stdout] "
"""Starts each line that a Ray worker sent to standard output, where Ray itself writes nothing."""
_REPEATED = re.compile(r" \[repeated \d+x across cluster\].*|\x1b\[\d+m")


class RunLog:
    """S3 cannot be appended to, so there it is a local file until the run ends."""

    def __init__(self, folder: Folder, scratch: Path) -> None:
        self._folder, self._name = folder, f"logs/run-{time.strftime('%Y%m%d-%H%M%S')}.log"
        self.place = folder.place(self._name)
        self.path = (folder.path / self._name) if folder.path else scratch / "run.log"
        folder.write(self._name, b"")
        self._file = self.path.open("ab+")

    def close(self) -> list[str]:
        """Returns what the user should hear of it."""
        warnings: dict[str, None] = {}
        printed = False
        with self._file as file:
            file.seek(0)
            for line in (data.decode(errors="replace") for data in file):
                if UNTRACKED in line:
                    text = _REPEATED.sub("", line[line.index(UNTRACKED) :]).strip()
                    warnings[f"Warning: {text}"] = None
                else:
                    printed |= line.startswith(PRINTED)
            if self._folder.path is None:
                file.seek(0)
                with suppress(RlsweepError), self._folder.create(self._name) as stored:
                    shutil.copyfileobj(file, stored)
        note = f"What the env printed is in {self.place}. `run --in-process` shows it as it comes."
        return [*warnings, *([note] if printed else [])]
