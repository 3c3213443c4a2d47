"""When the next trial may start: in the planned order, and only if there is room."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence

from rlsweep.errors import InputError, RlsweepError
from rlsweep.planning.machine import free_memory
from rlsweep.sweep.capacity import Amounts, Capacity, Growth
from rlsweep.training.job import Job

# How long later trials may overtake one that is waiting for other people's work to make room.
_OVERTAKING_S = 60.0
# How long lost nodes have to come back, and an autoscaler has to deliver the next new one.
_RETURN_S, _GROWTH_S = 120.0, 1200.0


class LocalAdmission:
    def __init__(self, cores: int, memory: int | None = None) -> None:
        """``memory`` is by default what is free now, which is once Ray has started."""
        self._cores, self._memory = cores, free_memory() if memory is None else memory

    def require_fit(self, jobs: Iterable[Job]) -> None:
        """A local trial is given no more than this machine has."""

    def choose(self, waiting: Sequence[Job], starting: list[Job], running: list[Job]) -> Job | None:
        together = [waiting[0], *starting, *running]
        cpus = sum(bundle["CPU"] for job in together for bundle in job.bundles)
        memory = sum(job.memory.total for job in together)
        fits = cpus <= self._cores + 1e-6 and memory <= self._memory
        return waiting[0] if fits or len(together) == 1 else None


class ClusterAdmission:
    """Left to Ray, small trials would keep taking the room that a large one waits for."""

    def __init__(self, address: str, growth: Growth, clock: Callable[[], float] = time.monotonic):
        self._address, self._growth, self._clock = address, growth, clock
        self._now = self._grown = Capacity([])
        self._fits: dict[tuple[bool, str], bool] = {}
        self._admitted_at: dict[str, float] = {}
        self._moved_at = clock()

    def see(self, head: Amounts, others: Sequence[Amounts]) -> None:
        """Take note of the nodes that are alive."""
        if (now := Capacity([head, *others])) != self._now:
            self._now, self._grown = now, Capacity([head], self._growth)
            self._fits, self._moved_at = {}, self._clock()

    def require_fit(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if not self._can_fit(job):
                grows = bool(self._growth.types)
                cause, key = (self._grown if grows else self._now).shortfall(job.bundles)
                more = "raise max_workers or add a node type" if grows else "add nodes"
                if key == "resources.memory":
                    key = job.memory.largest.setting
                    more = (
                        "add a node type that states more `memory`"
                        if grows
                        else "add a larger node"
                    )
                raise InputError(
                    self._address,
                    f"{job.variant} can never start{', even on the grown cluster' * grows}: "
                    f"a trial {cause}.",
                    f"Lower {key}, or {more}.",
                )

    def choose(self, waiting: Sequence[Job], starting: list[Job], running: list[Job]) -> Job | None:
        overdue = self._clock() - _OVERTAKING_S
        if any(self._admitted_at[job.trial] < overdue and self._fits_now(job) for job in starting):
            return None
        # A trial that lost nodes have left no room for holds up no other.
        job = next(filter(self._can_fit, waiting), None)
        if job is None:
            return None
        together = [each.bundles for each in (job, *starting, *running) if self._can_fit(each)]
        if not (self._now.holds(together) or self._grown.holds(together)):
            return None
        self._admitted_at[job.trial] = self._clock()
        return job

    def require_progress(
        self, waiting: Collection[Job], starting: list[Job], running: list[Job]
    ) -> None:
        """Raises once nothing has run for a long while, for want of nodes."""
        if any(map(self._fits_now, running)):
            self._moved_at = self._clock()
            return
        stuck = [job for job in (*running, *starting, *waiting) if not self._fits_now(job)]
        if not stuck and self._now.holds(job.bundles for job in starting):
            self._moved_at = self._clock()
        patience = _GROWTH_S if self._growth.types else _RETURN_S
        if self._clock() - self._moved_at > patience:
            cause = "the trials that were starting no longer fit together"
            if stuck:
                cause = f"a trial of {stuck[0].variant} {self._now.shortfall(stuck[0].bundles)[0]}"
            raise RlsweepError(
                f"{self._address}: {cause}. No node has joined for {patience / 60:g} minutes.\n"
                "  `ray status` shows the nodes. Once they are there, run the same command again "
                "to go on from the last checkpoints."
            )

    def _fits_now(self, job: Job) -> bool:
        return self._fits_on(job, grown=False)

    def _can_fit(self, job: Job) -> bool:
        return self._fits_now(job) or self._fits_on(job, grown=True)

    def _fits_on(self, job: Job, *, grown: bool) -> bool:
        if (key := (grown, job.variant)) not in self._fits:
            self._fits[key] = (self._grown if grown else self._now).fits(job.bundles)
        return self._fits[key]
