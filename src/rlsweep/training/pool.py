"""Calling a trial's workers, be they Ray actors or objects in this process."""

import pickle
import time
from collections.abc import Sequence
from typing import Any

from rlsweep.errors import RlsweepError
from rlsweep.training.worker import RolloutWorker, Worker

Arguments = Sequence[tuple[Any, ...]]


class LocalWorker:
    """It steps all the envs itself."""

    size, is_remote = 1, False

    def __init__(self, worker: Worker | None = None) -> None:
        self.worker = worker or RolloutWorker()

    def call_workers(self, method: str, arguments: Arguments = ((),)) -> tuple[list[Any], float]:
        started = time.perf_counter()
        return [getattr(self.worker, method)(*arguments[0])], time.perf_counter() - started

    def close(self) -> None:
        self.worker.close_envs()


class RemoteWorkers:
    is_remote = True

    def __init__(self, actors: Sequence[Any]) -> None:
        self.actors, self.size = actors, len(actors)

    @classmethod
    def launch(cls, count: int, cpus_each: float) -> "RemoteWorkers":
        """Returns at once, so the processes start while the learner is being built."""
        import ray

        actor = ray.remote(num_cpus=cpus_each)(RolloutWorker)
        return cls([actor.remote() for _ in range(count)])

    def call_workers(self, method: str, arguments: Arguments = ()) -> tuple[list[Any], float]:
        """Each one's result for its own arguments, and the seconds that the slowest took."""
        import ray

        calls = [
            actor.call_packed.remote(pickle.dumps((method, each), protocol=5))
            for actor, each in zip(self.actors, arguments or [()] * self.size, strict=True)
        ]
        results, seconds = zip(*map(pickle.loads, ray.get(calls)), strict=True)
        for result in results:
            if isinstance(result, RlsweepError):
                raise result
        return list(results), max(seconds)

    def close(self) -> None:
        import ray

        for actor in self.actors:
            ray.kill(actor)


WorkerPool = LocalWorker | RemoteWorkers
