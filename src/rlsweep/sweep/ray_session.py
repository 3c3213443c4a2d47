"""Running jobs through the Ray driver process, until they end or the run is told to stop."""

import os
import queue
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlsweep.errors import RlsweepError, StorageError
from rlsweep.results.store import Store
from rlsweep.sweep.local_ray import driver_environment
from rlsweep.sweep.messages import Aborted, Channel, Ended, Launch, Note, Stop, Work
from rlsweep.sweep.progress import Display
from rlsweep.sweep.session import Session
from rlsweep.training.job import Job


class RaySession(Session):
    """Ray starts with the first jobs, so a run with nothing to do never starts it."""

    def __init__(
        self, store: Store, display: Display, time_limit_s: float | None, launch: Launch
    ) -> None:
        super().__init__(store, display, time_limit_s)
        self._launch, self._folder = launch, store.folder
        self._log_name = f"logs/run-{time.strftime('%Y%m%d-%H%M%S')}.log"
        self._driver: subprocess.Popen[bytes] | None = None

    def __exit__(self, *exception: Any) -> None:
        with self._exit:
            if self._driver is not None:
                self._shut_down(self._driver)

    def train(self, jobs: Sequence[Job]) -> None:
        if self._driver is None:
            self._start()
        self._channel.send(Work(list(jobs)))
        remaining = {job.trial for job in jobs}
        while remaining:
            self.stop_if_due()
            message = self._receive()
            if isinstance(message, Stop):
                raise RlsweepError(
                    f"{self._folder.place(self._log_name)}: Ray ended unexpectedly; this log may "
                    "say why.\n  Run the same command again to go on from the last checkpoints."
                )
            if isinstance(message, Aborted):
                raise message.error
            if isinstance(message, Ended):
                remaining.discard(message.trial)

    def _start(self) -> None:
        scratch = Path(self._launch.scratch)
        self._folder.write(self._log_name, b"")
        log = (self._folder.path / self._log_name) if self._folder.path else scratch / "run.log"
        self._log = self._exit.enter_context(log.open("ab+"))
        self._driver = subprocess.Popen(
            [sys.executable, "-P", "-m", "rlsweep.sweep.driver"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=driver_environment(scratch, local=self._launch.address is None),
            # A terminal's Ctrl-C must reach only this process, which then stops the rest in order.
            start_new_session=True,
        )
        assert self._driver.stdin and self._driver.stdout
        self._channel = Channel(self._driver.stdout, self._driver.stdin)
        self._channel.send(self._launch)

    def _receive(self) -> Any:
        try:
            message = self._channel.inbox.get(timeout=0.2)
        except queue.Empty:
            return None
        if isinstance(message, Note):
            self.display.note(message.text)
        elif not isinstance(message, Stop | Aborted):
            self.report(message)
        return message

    def _shut_down(self, driver: "subprocess.Popen[bytes]") -> None:
        assert driver.stdin
        with suppress(OSError):
            driver.stdin.close()
        try:
            while driver.poll() is None and self.signals < 2:
                if isinstance(self._receive(), Stop):
                    driver.wait()
        finally:
            # The driver leads a process group that holds Ray's processes and no others.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(driver.pid, signal.SIGKILL) if hasattr(os, "killpg") else driver.kill()
            driver.wait()
        if self._folder.path is None:
            self._log.seek(0)
            with suppress(StorageError):
                self._folder.write(self._log_name, self._log.read())
