"""Calling all of a trial's workers: Ray actors, or one such object in this process."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from rlsweep.errors import RlsweepError
from rlsweep.training.worker import Paused, RolloutWorker, Worker

Arguments = Sequence[tuple[Any, ...]]
Answers = tuple[list[Any], float]
OnPause = Callable[[Paused], None]

_QUICK_S = 0.05


class WorkerPool:
    size: int
    is_remote: bool

    def submit(self, method: str, arguments: Arguments, on_pause: OnPause) -> Callable[[], Answers]:
        """Start a call on each worker. The function that is returned waits for them all.

        A worker that pauses is resumed as soon as that is seen, whatever the others are doing.
        """
        raise NotImplementedError

    def call_workers(self, method: str, arguments: Arguments = ()) -> Answers:
        """Each one's result for its own arguments, and the seconds that the slowest took."""
        return self.submit(method, arguments or [()] * self.size, lambda _: None)()

    def close(self) -> None:
        raise NotImplementedError


class LocalWorker(WorkerPool):
    """It steps all the envs itself, as soon as it is called."""

    size, is_remote = 1, False

    def __init__(self, worker: Worker | None = None) -> None:
        self.worker = worker or RolloutWorker()

    def submit(self, method: str, arguments: Arguments, on_pause: OnPause) -> Callable[[], Answers]:
        started = time.perf_counter()
        result = getattr(self.worker, method)(*arguments[0])
        while isinstance(result, Paused):
            on_pause(result)
            result = self.worker.resume()
        answers = [result], time.perf_counter() - started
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
        import ray

        actor = ray.remote(num_cpus=cpus_each)(RolloutWorker)
        return cls([actor.remote() for _ in range(count)])

    def submit(self, method: str, arguments: Arguments, on_pause: OnPause) -> Callable[[], Answers]:
        def call(index: int, name: str, given: tuple[Any, ...]) -> Any:
            return self.actors[index].call_packed.remote(pickle.dumps((name, given), protocol=5))

        calls = {index: call(index, method, each) for index, each in enumerate(arguments)}

        def wait() -> Answers:
            results: list[Any] = [None] * self.size
            seconds = [0.0] * self.size
            for index, packed in _as_done(calls):
                results[index], spent = pickle.loads(packed)
                seconds[index] += spent
                if isinstance(results[index], Paused):
                    calls[index] = call(index, "resume", ())
                    on_pause(results[index])
            for result in results:
                if isinstance(result, RlsweepError):
                    raise result
            return results, max(seconds)

        return wait

    def close(self) -> None:
        import ray

        for actor in self.actors:
            ray.kill(actor)


def _as_done(calls: dict[int, Any]) -> Iterator[tuple[int, bytes]]:
    """Takes each call out of ``calls`` with its answer. The caller may put another in its place."""
    import ray

    quick: dict[int, bytes] = {}
    with suppress(ray.exceptions.GetTimeoutError):  # Most are quick, and one request gets them all.
        quick = dict(zip(calls, ray.get(list(calls.values()), timeout=_QUICK_S), strict=True))
        calls.clear()
    yield from quick.items()
    while calls:
        [done], _ = ray.wait(list(calls.values()))
        index = next(index for index, call in calls.items() if call == done)
        yield index, ray.get(calls.pop(index))
