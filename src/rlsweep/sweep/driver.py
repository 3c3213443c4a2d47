"""The Ray driver: a process of its own, whose output goes to the run's log.

That keeps Ray's chatter, signal handlers and environment variables out of the user's process,
and lets trials save and stop even when that process is killed.
"""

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
from pathlib import Path
from typing import TYPE_CHECKING, cast

from rlsweep.errors import RlsweepError
from rlsweep.importing import uncollected
from rlsweep.results.folder import Folder
from rlsweep.results.lease import writing
from rlsweep.results.sharing import marked
from rlsweep.sweep.admission import LocalAdmission
from rlsweep.sweep.joining import connect
from rlsweep.sweep.local_ray import start_ray
from rlsweep.sweep.messages import Aborted, Channel, Launch, Work
from rlsweep.sweep.processes import GRACE_S, Descendants, adopt_orphans
from rlsweep.sweep.run_log import PRINTED

if TYPE_CHECKING:
    from rlsweep.sweep.job_queue import JobQueue

# Enough waiting trials for an autoscaler to see demand, without one Ray request for each of many.
_PENDING_ON_A_CLUSTER = 32
# Ray looks for its workers' output ten times a second.
_LOG_DELAY_S = 0.2


def main(address: str) -> None:
    adopt_orphans()
    channel = Channel(Client(address, authkey=sys.stdin.buffer.read()))
    stdout = cast(io.TextIOWrapper, sys.stdout).detach()
    sys.stdout = _Marked(stdout, errors="backslashreplace", write_through=True)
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
        time.sleep(GRACE_S)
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


class _Marked(io.TextIOWrapper):
    def write(self, text: str) -> int:
        """Ray prints each of a worker's lines here, after the worker's name and pid."""
        return super().write(PRINTED + text if "pid=" in text else text)


def _stop_on_signals(channel: Channel) -> None:
    """Stopping a Ray job signals each of its processes, and so do most batch systems."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, channel.stop)


def _drive(channel: Channel, launch: Launch, work: Work, held: ExitStack) -> None:
    with uncollected():
        if launch.address is None:
            start_ray(launch.cores, launch.custom_resources, _first_processes(launch, work))
        else:
            connect(launch)
        # Ray has just put a handler of its own in place.
        _stop_on_signals(channel)

        from rlsweep.sweep.job_queue import JobQueue
        from rlsweep.sweep.watch import ClusterWatch

    watch = None
    if launch.address is not None:
        marker = held.enter_context(marked(Folder(launch.location)))
        watch = ClusterWatch(channel, launch, marker)
    jobs = JobQueue(channel, launch, watch.admission if watch else LocalAdmission(launch.cores))
    jobs.add(work.jobs)
    if watch:
        watch.follow(jobs)
    if not jobs.stopping:
        _tune(launch, jobs)
        time.sleep(_LOG_DELAY_S)


def _first_processes(launch: Launch, work: Work) -> int:
    """About how many learners and rollout workers the first trials will ask for."""
    jobs = work.jobs[: launch.max_concurrent]
    return min(launch.cores, sum(len(job.bundles) for job in jobs))


def _tune(launch: Launch, jobs: "JobQueue") -> None:
    from ray import tune
    from ray.tune.execution import class_cache

    from rlsweep.sweep.job_queue import StopOnRequest
    from rlsweep.training.trainable import TrialTrainable

    # It lists every trial as lacking the result files that we told Tune not to write.
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)
    # Tune's own runtime env for a trial would send the user's AWS keys to a cluster. Here, where
    # workers inherit our variables, any runtime env would rule out those that are already started.
    class_cache.DEFAULT_ENV_VARS = {}
    class_cache.ENV_VARS_TO_PROPAGATE = {"RAY_CHDIR_TO_TRIAL_DIR"} if launch.address else set()
    pending = launch.cores if launch.address is None else _PENDING_ON_A_CLUSTER
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(pending)
    tune.Tuner(
        TrialTrainable,
        tune_config=tune.TuneConfig(
            search_alg=jobs,
            num_samples=sys.maxsize,
            reuse_actors=True,
            trial_dirname_creator=lambda trial: trial.trial_id,
        ),
        run_config=tune.RunConfig(
            name="tune",
            storage_path=str(Path(launch.scratch) / "tune"),
            stop=StopOnRequest(jobs),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()


if __name__ == "__main__":
    main(sys.argv[1])
