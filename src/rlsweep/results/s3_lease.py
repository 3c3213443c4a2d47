"""A lease that expires, for storage that has no locks.

A run writes a claim of its own and then lists all claims. S3 lists every finished write, so of two
runs that race, at least one sees the other and gives way. Ages come from the server's clock.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rlsweep.errors import ReplacedError, StorageError
from rlsweep.results.folder import Folder

CLAIMS = ".leases"
EXPIRY_S = 45.0
_RENEWAL_S = 5.0
# A holder that has not renewed for this long proves its claim again before it writes.
_TRUSTED_S = 25.0


class S3Lease:
    def __init__(self, location: str, token: str) -> None:
        self._folder, self._name = Folder(location), f"{CLAIMS}/{token}"
        self._lock, self._lost = threading.Lock(), False
        # Wall time, since the monotonic clock stands still while a laptop sleeps.
        self._renewed_at = 0.0

    def take(self) -> float | None:
        """Returns None, or else the seconds until the claim that stands in the way expires."""
        began = time.time()
        self._folder.write(self._name, b"")
        rivals = self._rivals()
        if (left := max(rivals.values(), default=0.0)) > 0:
            self.release()
            return left
        for name in rivals:
            self._folder.delete(name)
        self._renewed_at = began
        return None

    def release(self) -> None:
        with suppress(StorageError):
            self._folder.delete(self._name)

    def require(self) -> None:
        if self._lost or self._is_late():
            self.renew()

    def renew(self) -> None:
        with self._lock:
            began = time.time()
            self._lost = self._lost or not self._rewrite()
            self._renewed_at = began
            if self._lost:
                raise ReplacedError(
                    f"{self._folder.location}: this run could not renew its lease on the folder, "
                    "and another may hold it now, so it has stopped writing.\n"
                    "  Run the same command again to go on from the last checkpoints."
                )

    @contextmanager
    def renewed(self, on_loss: Callable[[ReplacedError], None]) -> Iterator[None]:
        done = threading.Event()

        def keep() -> None:
            try:
                while not done.wait(_RENEWAL_S):
                    # An outage is for the writes to report. The next renewal may get through.
                    with suppress(StorageError):
                        self.renew()
            except ReplacedError as error:
                on_loss(error)

        thread = threading.Thread(target=keep, daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def _rewrite(self) -> bool:
        """Whoever takes over deletes the expired claim first."""
        if self._name not in self._folder.modified(CLAIMS):
            return False
        self._folder.write(self._name, b"")
        # While ours is fresh, a rival's claim is one that is about to be withdrawn.
        return not (self._is_late() and any(left > 0 for left in self._rivals().values()))

    def _is_late(self) -> bool:
        return time.time() - self._renewed_at > _TRUSTED_S

    def _rivals(self) -> dict[str, float]:
        """The seconds that each other claim has left. Ours, just written, tells the time."""
        written = self._folder.modified(CLAIMS)
        now = written.pop(self._name, 0.0)
        return {name: at + EXPIRY_S - now for name, at in written.items()}


def is_claimed(folder: Folder) -> bool:
    """By this machine's clock, since a reader writes nothing that would show the server's."""
    return any(time.time() - at < EXPIRY_S for at in folder.modified(CLAIMS).values())
