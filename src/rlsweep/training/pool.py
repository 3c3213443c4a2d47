"""Calling a trial's workers, be they Ray actors or objects in this process."""

import pickle
import time
from collections.abc import Callable, Sequence
from typing import Any

import ray

from rlsweep.errors import RlsweepError
from rlsweep.training.worker import RolloutWorker, Worker

Arguments = Sequence[tuple[Any, ...]]
Answers = tuple[list[Any], float]


class WorkerPool:
    size: int
    is_remote: bool

    def submit(self, method: str, arguments: Arguments) -> Callable[[], Answers]:
        """Start a call on each worker. The function that is returned waits for them all."""
        raise NotImplementedError

    def call_workers(self, method: str, arguments: Arguments = ()) -> Answers:
        """Each one's result for its own arguments, and the seconds that the slowest took."""
        return self.submit(method, arguments or [()] * self.size)()

    def close(self) -> None:
        raise NotImplementedError


class LocalWorker(WorkerPool):
    """It steps all the envs itself, as soon as it is called."""

    size, is_remote = 1, False

    def __init__(self, worker: Worker | None = None) -> None:
        self.worker = worker or RolloutWorker()

    def submit(self, method: str, arguments: Arguments) -> Callable[[], Answers]:
        started = time.perf_counter()
        answers = [getattr(self.worker, method)(*arguments[0])], time.perf_counter() - started
        return lambda: answers

    def close(self) -> None:
        self.worker.close_envs()


class RemoteWorkers(WorkerPool):
    is_remote = True

    def __init__(self, actors: Sequence[Any]) -> None:
        self.actors, self.size = actors, len(actors)

    @classmethod
    def launch(cls, count: int, cpus_each: float) -> "RemoteWorkers":
        """Returns at once, so the processes start while the learner is being built."""
        actor = ray.remote(num_cpus=cpus_each)(RolloutWorker)
        return cls([actor.remote() for _ in range(count)])

    def submit(self, method: str, arguments: Arguments) -> Callable[[], Answers]:
        calls = [
            actor.call_packed.remote(pickle.dumps((method, each), protocol=5))
            for actor, each in zip(self.actors, arguments, strict=True)
        ]

        def wait() -> Answers:
            results, seconds = zip(*map(pickle.loads, ray.get(calls)), strict=True)
            for result in results:
                if isinstance(result, RlsweepError):
                    raise result
            return list(results), max(seconds)

        return wait

    def close(self) -> None:
        for actor in self.actors:
            ray.kill(actor)
