"""The driver's life: connect to the run, start or join Ray, run Tune, and leave nothing behind."""

import io
import logging
import os
import shutil
import signal
import sys
import threading
import time
from contextlib import ExitStack
from multiprocessing.connection import Client
from typing import cast

from rlsweep.errors import RlsweepError
from rlsweep.importing import own_process, uncollected
from rlsweep.results.folder import Folder
from rlsweep.results.lease import writing
from rlsweep.results.sharing import marked
from rlsweep.sweep.driver.admission import LocalAdmission
from rlsweep.sweep.driver.launch import connect
from rlsweep.sweep.messages import PRINTED, Aborted, Channel, Launch, Work
from rlsweep.sweep.processes import Descendants, adopt_orphans

# Ray looks for its workers' output ten times a second.
_LOG_DELAY_S = 0.2


def main(address: str) -> None:
    own_process()
    adopt_orphans()
    channel = Channel(Client(address, authkey=sys.stdin.buffer.read()))
    stdout = cast(io.TextIOWrapper, sys.stdout).detach()
    sys.stdout = _MarkedStdout(stdout, errors="backslashreplace", write_through=True)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")
    _stop_on_signals(channel)
    launch = channel.inbox.get()
    if not isinstance(launch, Launch):
        return
    held, ending = ExitStack(), threading.Lock()

    def end() -> None:
        """Quicker than Ray's own shutdown. A cluster ends the actors of a driver that is gone."""
        with ending:
            try:
                Descendants(os.getpid()).kill()
                shutil.rmtree(launch.scratch, ignore_errors=True)
                held.close()
            finally:
                os._exit(0)

    def end_when_overdue() -> None:
        channel.stopped.wait()
        time.sleep(launch.grace_s)
        end()

    def on_loss(error: RlsweepError) -> None:
        channel.send(Aborted(error))
        channel.stop()

    threading.Thread(target=end_when_overdue, daemon=True).start()
    try:
        held.enter_context(writing(Folder(launch.location), launch.lease, on_loss))
        if isinstance(work := channel.inbox.get(), Work):
            _drive(channel, launch, work, held)
    except RlsweepError as error:
        channel.send(Aborted(error))
    except BaseException:
        logging.exception("The Ray driver failed")
    end()


class _MarkedStdout(io.TextIOWrapper):
    def write(self, text: str) -> int:
        """Ray prints each of a worker's lines here, after the worker's name and pid."""
        return super().write(PRINTED + text if "pid=" in text else text)


def _stop_on_signals(channel: Channel) -> None:
    """Stopping a Ray job signals each of its processes, and so do most batch systems."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, channel.stop)


def _drive(channel: Channel, launch: Launch, work: Work, held: ExitStack) -> None:
    with uncollected():
        from rlsweep.sweep.driver.workarounds import start_ray

        if launch.address is None:
            start_ray(launch.cores, launch.custom_resources, _first_processes(launch, work))
        else:
            connect(launch)
        # Ray has just put a handler of its own in place.
        _stop_on_signals(channel)

        from rlsweep.sweep.driver.tuner import JobQueue, run_tuner
        from rlsweep.sweep.driver.watch import ClusterWatch

    watch = None
    if launch.address is not None:
        marker = held.enter_context(marked(Folder(launch.location)))
        watch = ClusterWatch(channel, launch, marker)
    jobs = JobQueue(channel, launch, watch.admission if watch else LocalAdmission(launch.cores))
    jobs.add(work.jobs)
    if watch:
        watch.follow(jobs)
    if not jobs.stopping:
        run_tuner(launch, jobs)
        time.sleep(_LOG_DELAY_S)


def _first_processes(launch: Launch, work: Work) -> int:
    """About how many learners and rollout workers the first trials will ask for."""
    jobs = work.jobs[: launch.max_concurrent]
    return min(launch.cores, sum(len(job.bundles) for job in jobs))


if __name__ == "__main__":
    main(sys.argv[1])
