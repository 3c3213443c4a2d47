"""Running jobs in the user's own process, one after another, with no Ray started."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from rlsweep.envs.seeds import global_random_state_kept
from rlsweep.importing import uncollected
from rlsweep.sweep.messages import Ended, Progress, Restarting
from rlsweep.sweep.session import Restarts, Session, StoppedError
from rlsweep.training.attempt import Attempt, restart_cause
from rlsweep.training.build import EngineBuilder
from rlsweep.training.job import Job


class InProcessSession(Session):
    def train(self, jobs: Sequence[Job]) -> None:
        restarts = Restarts(self.store)
        try:
            # Standard output is for results.
            with _process_kept(), redirect_stdout(sys.stderr):
                for job in jobs:
                    # This one process does all its workers' work, so the timings are not theirs.
                    job = replace(job, oversubscribed=job.settings.workers > 0)
                    while isinstance(message := self._attempt(job, restarts), Restarting):
                        self.report(message)
                    self.report(message)
        except KeyboardInterrupt:
            raise StoppedError from None

    def on_signal(self, *arguments: Any) -> None:
        super().on_signal()
        if self.signals > 1:
            raise KeyboardInterrupt

    def _attempt(self, job: Job, restarts: Restarts) -> Restarting | Ended:
        with closing(Attempt(job, EngineBuilder(in_process=True))) as attempt:
            while True:
                self.stop_if_due()
                try:
                    result = attempt.advance()
                except Exception as error:
                    return restarts.after(job, restart_cause(error) or str(error))
                if "error" in result:
                    return Ended(job.trial, result["error"], None, result["storage_failed"])
                self.report(Progress(job.trial, result["env_steps"], result["recent_return"]))
                if result["done"]:
                    return Ended(job.trial, None, result["manifest"])


@contextmanager
def _process_kept() -> Iterator[None]:
    """Training seeds the global generators and takes one thread. The user gets theirs back."""
    with uncollected():
        import torch

    threads = torch.get_num_threads()
    try:
        with global_random_state_kept(), torch.random.fork_rng([]), threadpool_limits():
            yield
    finally:
        torch.set_num_threads(threads)
