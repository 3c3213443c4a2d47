"""Feeding jobs to Tune as they fit, and telling the run what becomes of them."""

import logging
import os
import queue
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from rlsweep.errors import InputError, RlsweepError
from rlsweep.results.store import Store
from rlsweep.sweep.driver.admission import ClusterAdmission, LocalAdmission
from rlsweep.sweep.driver.probes import has_notice
from rlsweep.sweep.driver.workarounds import drop_tunes_runtime_env, scale_tunes_loop
from rlsweep.sweep.messages import Aborted, Channel, Ended, Launch, Progress, Restarting, Work
from rlsweep.sweep.session import Restarts, next_attempt
from rlsweep.training.job import Job, as_shipped
from rlsweep.training.trainable import TrialTrainable

# An autoscaler grows by the trials that wait in Ray, and each step takes minutes.
_PENDING_ON_A_CLUSTER = 200
# Tune asks for a trial after every report, and admission weighs all the live ones to answer.
_ASK_AGAIN_S = 0.25


class JobQueue(Searcher):
    """One Tuner serves a whole run, so that processes are reused even across a search's waves."""

    def __init__(
        self, channel: Channel, launch: Launch, admission: LocalAdmission | ClusterAdmission
    ) -> None:
        super().__init__()
        self._channel, self._launch = channel, launch
        self._admission = admission
        self.waiting: deque[Job] = deque()
        self.live: dict[str, Job] = {}
        self.stopping = False
        self.on_listen: Callable[[], None] = lambda: None
        """Unlike Tune's callbacks, this is also called while Tune waits for a first trial."""
        self._heard_from: set[str] = set()
        self._full_until = 0.0
        self._faults: dict[str, dict[str, Any]] = {}
        self._restarts = Restarts(Store(launch.location))

    @property
    def starting(self) -> list[Job]:
        return [job for name, job in self.live.items() if name not in self._heard_from]

    @property
    def running(self) -> list[Job]:
        return [job for name, job in self.live.items() if name in self._heard_from]

    def add(self, jobs: Sequence[Job]) -> None:
        try:
            self._admission.require_fit(jobs)
        except InputError as error:
            self.abort(error)
        self.waiting += (_as_shipped(job, self._launch) for job in jobs)
        self._full_until = 0.0

    def abort(self, error: RlsweepError) -> None:
        """The trials save, and the run ends with this error."""
        self.stopping = True
        self._channel.send(Aborted(error))

    def listen(self, *, block: bool = False) -> None:
        with suppress(queue.Empty):
            while not self.stopping:
                message, block = self._channel.inbox.get(block), False
                if isinstance(message, Work):
                    self.add(message.jobs)
                else:
                    self.stopping = True
        self.on_listen()

    def suggest(self, trial_id: str) -> Any:
        self.listen(block=not self.live and not self.waiting)
        if self.stopping:
            return Searcher.FINISHED
        if not self.waiting or len(self.live) >= (self._launch.max_concurrent or 1 << 62):
            return None
        if time.monotonic() < self._full_until:
            return None
        job = self._admission.choose(self.waiting, self.starting, self.running)
        if job is None:
            self._full_until = time.monotonic() + _ASK_AGAIN_S
            return None
        self.waiting.remove(job)
        self.live[trial_id] = job
        config = {"job": next_attempt(job, job.generation)}
        return config if self._launch.address is None else {**config, "has_notice": has_notice}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        self._heard_from.add(trial_id)
        if "fault" in result:
            self._faults[trial_id] = result
        elif "env_steps" in result:
            trial = self.live[trial_id].trial
            self._channel.send(Progress(trial, result["env_steps"], result["recent_return"]))

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        if trial_id not in self.live:
            return
        self._full_until = 0.0
        if error:
            job = self.live.pop(trial_id)
            died = (
                f"the process that ran {job.resolved.facts.name} died: native code crashed, memory "
                "ran out or its node was lost. The run's log may say which."
            )
            fault = self._faults.pop(trial_id, {"fault": died})
            self._restart(job, fault["fault"], counted="moved" not in fault)
        else:
            self.on_trial_result(trial_id, result)
            trial, manifest = self.live.pop(trial_id).trial, result.get("manifest")
            storage_failed = result.get("storage_failed", False)
            self._channel.send(Ended(trial, result.get("error"), manifest, storage_failed))

    def _restart(self, job: Job, cause: str, *, counted: bool) -> None:
        outcome = self._restarts.after(job, cause) if counted else Restarting(job.trial, cause)
        if isinstance(outcome, Restarting):
            self.waiting.appendleft(job)
        self._channel.send(outcome)

    # Tune snapshots its searcher, but the store is what a later run resumes from.
    def save(self, checkpoint_path: str) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {}


def _as_shipped(job: Job, launch: Launch) -> Job:
    homes = launch.env_homes
    evaluation_env = job.evaluation_env and as_shipped(job.evaluation_env, homes)
    return replace(job, resolved=as_shipped(job.resolved, homes), evaluation_env=evaluation_env)


class _StopOnRequest(tune.Stopper):
    """Tune then stops each trial, and a trial saves itself as it stops."""

    def __init__(self, jobs: JobQueue) -> None:
        self._jobs = jobs

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        self._jobs.listen()
        return self._jobs.stopping


def run_tuner(launch: Launch, jobs: JobQueue) -> None:
    # It lists every trial as lacking the result files that we told Tune not to write.
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)
    drop_tunes_runtime_env()
    scale_tunes_loop(jobs.waiting)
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
            stop=_StopOnRequest(jobs),
            verbose=0,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
        ),
    ).fit()
