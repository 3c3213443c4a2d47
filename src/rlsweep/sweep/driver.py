"""The Ray driver: a process of its own, whose output goes to the run's log.

That keeps Ray's chatter, signal handlers and environment variables out of the user's process,
and lets trials save and stop even when that process is killed.
"""

import logging
import os
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from rlsweep.errors import RlsweepError
from rlsweep.results.folder import Folder
from rlsweep.results.lease import writing
from rlsweep.results.sharing import marked
from rlsweep.sweep.admission import LocalAdmission
from rlsweep.sweep.joining import connect
from rlsweep.sweep.messages import Aborted, Channel, Launch, Stop, Work

if TYPE_CHECKING:
    from rlsweep.sweep.job_queue import JobQueue

# Enough waiting trials for an autoscaler to see demand, without one Ray request for each of many.
_PENDING_ON_A_CLUSTER = 32


def main() -> None:
    # Only this process may hold the pipes, or their closing would tell the other side nothing.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")
    _stop_on_signals(channel)
    launch = channel.inbox.get()
    if not isinstance(launch, Launch):
        return

    def quit_unsaved(error: RlsweepError) -> None:
        # Ray ends a driver's trials with it, before they can write again.
        channel.send(Aborted(error))
        os._exit(0)

    try:
        with writing(Folder(launch.location), launch.lease, on_loss=quit_unsaved):
            if isinstance(work := channel.inbox.get(), Work):
                _drive(channel, launch, work)
    except RlsweepError as error:
        channel.send(Aborted(error))
    finally:
        shutil.rmtree(launch.scratch, ignore_errors=True)


def _stop_on_signals(channel: Channel) -> None:
    """Stopping a Ray job signals each of its processes, and so do most batch systems."""
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *arguments: channel.inbox.put(Stop()))


def _drive(channel: Channel, launch: Launch, work: Work) -> None:
    import ray

    with ExitStack() as stack:
        stack.callback(ray.shutdown)
        if launch.address is None:
            ray.init(
                address="local",
                num_cpus=launch.cores,
                resources=dict(launch.custom_resources),
                include_dashboard=False,
            )
        else:
            connect(launch)
        # Ray has just put a handler of its own in place.
        _stop_on_signals(channel)

        from rlsweep.sweep.job_queue import JobQueue
        from rlsweep.sweep.watch import ClusterWatch

        watch = None
        if launch.address is not None:
            marker = stack.enter_context(marked(Folder(launch.location)))
            watch = ClusterWatch(channel, launch, marker)
        jobs = JobQueue(channel, launch, watch.admission if watch else LocalAdmission(launch.cores))
        jobs.add(work.jobs)
        if watch:
            watch.follow(jobs)
        if not jobs.stopping:
            _tune(launch, jobs)


def _tune(launch: Launch, jobs: "JobQueue") -> None:
    from ray import tune

    from rlsweep.sweep.job_queue import StopOnRequest
    from rlsweep.training.trainable import TrialTrainable

    # It lists every trial as lacking the result files that we told Tune not to write.
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)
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
    try:
        main()
    except BaseException:
        logging.exception("The Ray driver failed")
    # The thread that reads the pipe may still hold it, which would hang an orderly exit.
    os._exit(0)
