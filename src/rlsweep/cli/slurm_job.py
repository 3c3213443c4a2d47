"""What the batch script runs: the sweep, until it ends or Slurm's time limit is near."""

import os
import pickle
import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rlsweep.errors import InputError, RlsweepError

if TYPE_CHECKING:
    from rlsweep.results.store import Store
    from rlsweep.sweep.options import RunOptions
    from rlsweep.sweep.plan import Plan
    from rlsweep.sweep.run import Outcome

_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGUSR1


class TimeWarning:
    """Slurm's SIGUSR1, which stops the run as Ctrl-C would."""

    def __init__(self) -> None:
        self.came = False
        signal.signal(signal.SIGUSR1, self._on_signal)

    def _on_signal(self, *arguments: object) -> None:
        if not self.came:
            self.came = True
            os.write(2, b"Slurm is about to end this allocation.\n")
            signal.raise_signal(signal.SIGINT)


def main() -> int:
    # They wait until there is a record to say what became of the job.
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    began, warning = time.monotonic(), TimeWarning()
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.default_int_handler)

    from rlsweep.cli.running import say_what_is_left
    from rlsweep.cluster.slurm_job import JobRecord
    from rlsweep.results.store import Store
    from rlsweep.sweep.options import JOB_FILE
    from rlsweep.sweep.progress import Display
    from rlsweep.sweep.run import Outcome
    from rlsweep.text.formats import say

    plan, location, options = pickle.loads(Path(JOB_FILE).read_bytes())
    store, name = Store(location), Path.cwd().name.removeprefix(".")
    earlier_s = JobRecord.read(store.folder, name).elapsed_s
    JobRecord(elapsed_s=earlier_s).write(store.folder, name)
    if options.time_limit_s:
        options = replace(options, time_limit_s=max(0.001, options.time_limit_s - earlier_s))

    def record(status: int | None) -> None:
        elapsed_s = earlier_s + time.monotonic() - began
        JobRecord(elapsed_s=elapsed_s, exit_status=status).write(store.folder, name)

    try:
        before = _saved_work(store)
        try:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            outcome = _run(plan, store, options)
        except KeyboardInterrupt:
            outcome = Outcome(failed=0, stopped=True, signalled=True)
        finally:
            for each in _SIGNALS:
                signal.signal(each, signal.SIG_IGN)
        if warning.came and outcome.signalled and _is_running(name):
            if not _was_preempted():
                _require_progress(before, _saved_work(store))
            record(None)
            _requeue()
            return 0
        if outcome.stopped:
            say("Stopped before the end. Unless Slurm requeues the job, submit it again to resume.")
        else:
            say_what_is_left(outcome, Display())
        status = outcome.exit_status
    except RlsweepError as error:
        say(str(error))
        status = error.exit_status
    record(status)
    return status


def _run(plan: "Plan", store: "Store", options: "RunOptions") -> "Outcome":
    from rlsweep import running
    from rlsweep.sweep.options import custom_resources
    from rlsweep.sweep.progress import Display
    from rlsweep.sweep.slurm_nodes import ray_on_nodes

    with ExitStack() as stack:
        if (nodes := int(os.environ["SLURM_JOB_NUM_NODES"])) > 1:
            address = stack.enter_context(ray_on_nodes(nodes, custom_resources(plan)))
            options = replace(options, address=address)
        return running.execute(plan, store, options, Display())


def _saved_work(store: "Store") -> dict[str, int]:
    """Amounts that only work raises: each trial's saved env steps, its stops, and each score."""
    from rlsweep.results.clips import CLIPS
    from rlsweep.results.scores import SCORES

    sweep = store.find_sweep()
    work = dict.fromkeys([*store.folder.files(SCORES), *store.folder.files(CLIPS)], 1)
    trials = [trial.id for trial in sweep.all_trials()] if sweep else []
    for trial, found in store.manifests(trials).items():
        work[trial] = found.checkpoint.env_steps if found.checkpoint else 0
        work[f"{trial} {found.date}"] = int(found.date is not None)
    return work


def _require_progress(before: dict[str, int], after: dict[str, int]) -> None:
    if not any(amount > before.get(key, 0) for key, amount in after.items()):
        raise RlsweepError(
            "The job got no further in this allocation, so it is not queued again.\n"
            "  Submit it with a longer time, such as --sbatch time=4:00:00. Training stops up to 3 "
            "minutes before the end of each allocation."
        )


def _is_running(name: str) -> bool:
    """Slurm would also queue a job again that was cancelled while its trials saved."""
    from rlsweep.cluster import slurm

    entry = slurm.find(int(os.environ["SLURM_JOB_ID"]), name)
    return entry is not None and entry.is_running


def _was_preempted() -> bool:
    """Some sites warn of that with the same signal, however short a time the job has had."""
    from rlsweep.cluster import slurm

    flags = "--noheader", f"--jobs={os.environ['SLURM_JOB_ID']}", "--Format=PreemptTime"
    return any(map(str.isdigit, slurm.run("squeue", *flags)))


def _requeue() -> None:
    from rlsweep.cluster import slurm
    from rlsweep.text.formats import say

    say("The job goes back into the queue, and then goes on from the last checkpoints.")
    try:
        slurm.run("scontrol", "requeue", os.environ["SLURM_JOB_ID"])
    except InputError as error:
        raise RlsweepError(
            f"The job could not be queued again: {error.cause}\n"
            "  Submit it again to go on from the last checkpoints."
        ) from None


if __name__ == "__main__":
    sys.exit(main())
