"""Running jobs through the Ray driver process, until they end or the run is told to stop."""

import secrets
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Listener
from pathlib import Path
from typing import Any

from rlsweep.errors import RlsweepError
from rlsweep.results.folder import Folder
from rlsweep.results.store import Store
from rlsweep.sweep.driver.launch import driver_environment
from rlsweep.sweep.messages import PRINTED, Aborted, Ended, Launch, Note, Progress, Stop, Work
from rlsweep.sweep.processes import Descendants
from rlsweep.sweep.progress import Display
from rlsweep.sweep.session import Session
from rlsweep.training.job import Job

_POLL_S = 0.05
_LOOK_EVERY_S = 1.0


class RaySession(Session):
    """Ray starts with the first jobs, so a run with nothing to do never starts it."""

    def __init__(
        self,
        store: Store,
        display: Display,
        time_limit_s: float | None,
        launch: Launch,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(store, display, time_limit_s)
        self._launch = launch
        self._meanwhile = threading.Thread(target=meanwhile, daemon=True)
        self._driver: subprocess.Popen[bytes] | None = None
        self._connection: Connection | None = None
        self._looked_at = 0.0

    def train(self, jobs: Sequence[Job]) -> None:
        if self._driver is None:
            self._start()
        self._send(Work(list(jobs)))
        remaining = {job.trial for job in jobs}
        while remaining:
            message = self._wait()
            if isinstance(message, Aborted):
                raise message.error
            if isinstance(message, Ended):
                remaining.discard(message.trial)
            # Not sooner: until a trial trains, Ray's start-up has a use for every core.
            if isinstance(message, Progress) and self._meanwhile.ident is None:
                self._meanwhile.start()
        # Two threads that import the same packages can each see the other's half done.
        if self._meanwhile.is_alive():
            self._meanwhile.join()

    def _start(self) -> None:
        scratch, key = Path(self._launch.scratch), secrets.token_bytes(32)
        self._log = RunLog(self.store.folder, scratch)
        # Windows has no such sockets, and gets a named pipe.
        address = None if sys.platform == "win32" else str(scratch / "driver")
        listener = Listener(address, authkey=key)
        self._training.callback(listener.close)
        with self._log.path.open("ab") as log:
            self._driver = driver = subprocess.Popen(
                [sys.executable, "-P", "-m", "rlsweep.sweep.driver", listener.address],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=driver_environment(scratch, local=self._launch.address is None),
                # A terminal's Ctrl-C must reach only this process, which stops the rest in order.
                start_new_session=True,
            )
        self._descendants = Descendants(driver.pid)
        self._training.callback(self._shut_down, driver)
        assert driver.stdin
        with suppress(OSError), driver.stdin:
            driver.stdin.write(key)

        def accept() -> None:
            with suppress(OSError, EOFError), listener:
                self._connection = listener.accept()

        # The driver may die before it connects.
        accepting = threading.Thread(target=accept, daemon=True)
        accepting.start()
        while self._connection is None:
            self._wait()
        self._send(self._launch)

    def _wait(self) -> Any:
        assert self._driver
        self.stop_if_due()
        ended, message = self._driver.poll() is not None, self._receive()
        if ended and message is None:
            raise RlsweepError(
                f"{self._log.place}: Ray ended unexpectedly; this log may say why.\n"
                "  Run the same command again to go on from the last checkpoints."
            )
        return message

    def _send(self, message: Any) -> None:
        if self._connection is not None:
            with suppress(OSError):
                self._connection.send(message)

    def _receive(self) -> Any:
        """None if nothing came for a moment."""
        if time.monotonic() - self._looked_at > _LOOK_EVERY_S:
            self._looked_at = time.monotonic()
            self._descendants.look()
        if self._connection is None:
            return time.sleep(_POLL_S)
        try:
            message = self._connection.recv() if self._connection.poll(_POLL_S) else None
        except (EOFError, OSError):
            self._connection = message = None
        if isinstance(message, Note):
            self.display.note(message.text)
        elif message is not None and not isinstance(message, Aborted):
            self.report(message)
        return message

    def _shut_down(self, driver: "subprocess.Popen[bytes]") -> None:
        deadline = time.monotonic() + (grace_s := self._launch.grace_s)
        try:
            self._send(Stop())
            while self._connection and self.signals < 2 and time.monotonic() < deadline:
                if self._receive() is None and driver.poll() is not None:
                    break
        finally:
            self._descendants.kill()
            driver.kill()
            driver.wait()
            if self._connection is not None:
                self._connection.close()
        if self.display.running and time.monotonic() >= deadline:
            self.display.note(
                f"Trials that took over {grace_s:g} s to stop keep their last checkpoint."
            )
        for note in self._log.close():
            self.display.note(note)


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
        with self._file as file:
            file.seek(0)
            printed = any(line.startswith(PRINTED.encode()) for line in file)
            if self._folder.path is None:
                file.seek(0)
                with suppress(RlsweepError), self._folder.create(self._name) as stored:
                    shutil.copyfileobj(file, stored)
        note = f"What the env printed is in {self.place}. `run --in-process` shows it as it comes."
        return [note] if printed else []
