"""More trials in flight than memory has room for: each is a thread, and sleeps for its training.

The command, the driver, Tune's loop, its placement groups, our Trainable and the store are real,
and each of Tune's calls is a real Ray task. Missing are a process for each trial, torch, the env,
and the rows ahead of the checkpoint.
"""

import itertools
import threading
import time
from types import SimpleNamespace

import ray
from ray.air.execution.resources.request import AcquiredResources

from rlsweep.results.records import Summary
from rlsweep.results.store import Store
from rlsweep.results.writer import TrialWriter
from rlsweep.training import attempt, trainable

HOSTS = 4


class SleepingRun:
    """In place of a ``TrialRun``."""

    def __init__(self, job):
        self.engine = SimpleNamespace(env_steps=0)
        self._step_s = job.settings.env_config["cost_ms"] / 1000
        self._round = job.batch.steps_per_round
        self._writer = TrialWriter(Store(job.location, job.generation), job.trial)
        self._writer.commit(status="running")

    def advance(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(self._round * self._step_s)
            self.engine.env_steps += self._round
        return False

    def recent_return(self):
        return None

    def save(self, status):
        steps = self.engine.env_steps
        summary, checkpoint = Summary(env_steps=steps), (steps, [bytes(40_000)])
        self._writer.commit(status=status, summary=summary, checkpoint=checkpoint)

    def abandon(self):
        pass


@ray.remote(num_cpus=0, max_concurrency=260)
class Host:
    def __init__(self):
        attempt.Attempt._start = lambda self: SleepingRun(self._job)
        trainable.may_end_process = lambda: None
        self._trials = {}

    def create(self, key, arguments):
        self._trials[key] = trainable.TrialTrainable(**arguments), threading.Lock()

    def call(self, key, method, *arguments, **keywords):
        trial, one_at_a_time = self._trials[key]
        with one_at_a_time:
            return getattr(trial, method)(*arguments, **keywords)


class Handle:
    """What Tune takes for a trial's actor."""

    def __init__(self, host, key, arguments):
        self._host, self._key = host, key
        created = host.create.remote(key, arguments)
        self.__ray_ready__ = SimpleNamespace(remote=lambda: created)

    def __getattr__(self, method):
        if method.startswith("_"):
            raise AttributeError(method)
        call = self._host.call.remote
        return SimpleNamespace(remote=lambda *a, **k: call(self._key, method, *a, **k))


def install():
    hosts, keys = [], itertools.count()

    def start(**arguments):
        if not hosts:
            hosts.extend(Host.remote() for _ in range(HOSTS))
        key = next(keys)
        return Handle(hosts[key % HOSTS], key, arguments)

    AcquiredResources.annotate_remote_entities = lambda *_: [SimpleNamespace(remote=start)]
