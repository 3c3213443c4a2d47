"""The Ray driver: a process of its own, whose output goes to the run's log.

That keeps Ray's chatter, signal handlers and environment variables out of the user's process,
and lets trials save and stop even when that process is killed.
"""

import logging
import os
import shutil
import sys
from pathlib import Path

from rlsweep.errors import RlsweepError
from rlsweep.results.folder import Folder
from rlsweep.results.lease import writing
from rlsweep.sweep.messages import Aborted, Channel, Launch, Work

# Enough waiting trials for an autoscaler to see demand, without one Ray request for each of many.
_PENDING_ON_A_CLUSTER = 32


def main() -> None:
    # Only this process may hold the pipes, or their closing would tell the other side nothing.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")
    launch = channel.inbox.get()
    if not isinstance(launch, Launch):
        return
    try:
        with writing(Folder(launch.location)):
            if isinstance(work := channel.inbox.get(), Work):
                _drive(channel, launch, work)
    except RlsweepError as error:
        channel.send(Aborted(error))
    finally:
        shutil.rmtree(launch.scratch, ignore_errors=True)


def _drive(channel: Channel, launch: Launch, work: Work) -> None:
    import ray
    from ray import tune

    from rlsweep.sweep import joining
    from rlsweep.sweep.job_queue import JobQueue, StopOnRequest
    from rlsweep.training.trainable import TrialTrainable

    # It lists every trial as lacking the result files that we told Tune not to write.
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)
    jobs = JobQueue(channel, launch, work.jobs)
    pending = launch.cores if launch.address is None else _PENDING_ON_A_CLUSTER
    os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(pending)
    try:
        if launch.address is None:
            ray.init(
                address="local",
                num_cpus=launch.cores,
                resources=dict(launch.custom_resources),
                include_dashboard=False,
            )
            callbacks = []
        else:
            callbacks = joining.join(channel, launch, jobs)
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
                callbacks=callbacks,
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
    finally:
        ray.shutdown()


if __name__ == "__main__":
    try:
        main()
    except BaseException:
        logging.exception("The Ray driver failed")
    # The thread that reads the pipe may still hold it, which would hang an orderly exit.
    os._exit(0)
