"""Ending all the processes of a run, whatever they are doing."""

import ctypes
import os
import sys
from contextlib import suppress

import psutil

from rlsweep.envs.children import end_with_this_process

GRACE_S = 4.0
"""How long trials have to save after a stop, so that all is over within five seconds."""
JOB_GRACE_S = 60.0
"""For a submitted job. It leaves time to end Ray before Slurm or Ray kills the job."""
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Keep an env's children below this process, even those that detach as daemons do."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    end_with_this_process(os.getpid())


class Descendants:
    """The processes below the leader of a session.

    Its process group would miss Ray's workers, which each lead their own. Once the leader has died
    they are no longer below it, so they are also found by their session, or by having been seen.
    """

    def __init__(self, pid: int) -> None:
        self._leader = psutil.Process(pid)
        self._seen: set[psutil.Process] = set()

    def look(self) -> None:
        with suppress(psutil.Error):
            below = self._leader.children(recursive=True)
            self._seen = {*below, *(process for process in self._seen if process.is_running())}

    def kill(self) -> None:
        """All but the leader. One may start another meanwhile, hence the loop."""
        killed = {self._leader}
        while found := self._find() - killed:
            for process in found:
                with suppress(psutil.Error):
                    process.kill()
            killed |= found

    def _find(self) -> set[psutil.Process]:
        self.look()
        found = set(self._seen)
        for pid in psutil.pids() if sys.platform != "win32" else []:
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == self._leader.pid:
                    found.add(psutil.Process(pid))
        unvisited = set(found)
        while unvisited:
            with suppress(psutil.Error):
                below = unvisited.pop().children(recursive=True)
                found.update(below)
                unvisited.difference_update(below)
        return found
