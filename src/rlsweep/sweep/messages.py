"""What a run and its Ray driver process say to each other."""

import queue
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

from rlsweep.errors import RlsweepError
from rlsweep.results.records import Manifest
from rlsweep.training.job import Job

PRINTED = "[stdout] "
"""Starts each line of the log that a Ray worker printed. Ray itself prints nothing there."""


@dataclass(frozen=True)
class Launch:
    """The first message. ``address`` is None for a Ray of our own, with ``cores`` CPUs."""

    location: str
    scratch: str
    lease: str
    address: str | None
    cores: int
    max_concurrent: int | None
    grace_s: float
    custom_resources: Mapping[str, float] = field(default_factory=dict)
    runtime_env: Mapping[str, Any] = field(default_factory=dict)
    env_homes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Work:
    jobs: list[Job]


@dataclass(frozen=True)
class Stop:
    """Save and end. A closed connection says the same, so a killed run leaves nothing behind."""


@dataclass(frozen=True)
class Progress:
    trial: str
    env_steps: int
    recent_return: float | None


@dataclass(frozen=True)
class Restarting:
    trial: str
    cause: str


@dataclass(frozen=True)
class Ended:
    trial: str
    error: str | None
    manifest: Manifest | None = None
    """As the trial left it, since a network file system may not show that for a while."""
    storage_failed: bool = False


@dataclass(frozen=True)
class Note:
    text: str


@dataclass(frozen=True)
class Aborted:
    error: RlsweepError


class Channel:
    """The driver's end. Messages arrive in ``inbox``, and a Stop also sets ``stopped``."""

    def __init__(self, connection: Connection) -> None:
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.stopped = threading.Event()
        self._connection, self._sending = connection, threading.Lock()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message: Any) -> None:
        with self._sending, suppress(OSError):
            self._connection.send(message)

    def stop(self, *signal_arguments: Any) -> None:
        self.inbox.put(Stop())
        self.stopped.set()

    def _read(self) -> None:
        try:
            with suppress(EOFError, OSError):
                while not isinstance(message := self._connection.recv(), Stop):
                    self.inbox.put(message)
        finally:
            self.stop()
