"""When the next trial may start: in the planned order, and only if there is room. No Ray here."""

import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from rlsweep.errors import InputError, RlsweepError
from rlsweep.planning.cpus import Bundles
from rlsweep.planning.machine import free_memory
from rlsweep.planning.memory import size_text
from rlsweep.training.job import Job

Amounts = Mapping[str, float]
_SLACK = 1e-6
# How long later trials may overtake one that is waiting for other people's work to make room.
_OVERTAKING_S = 60.0
# How long lost nodes have to come back, and an autoscaler has to deliver the next new one.
_RETURN_S, _SCALE_UP_S = 120.0, 1200.0


@dataclass(frozen=True)
class Autoscaling:
    """The worker nodes that an autoscaler may start: so many of each type, and in all."""

    types: Sequence[tuple[Amounts, int]] = ()
    max_workers: int = 0

    @classmethod
    def from_launcher(cls, config: Mapping[str, Any]) -> Self:
        """From the file that ``ray up`` leaves on the head, with its defaults filled in."""
        types = [
            (kind.get("resources") or {}, kind.get("max_workers", 0))
            for kind in config.get("available_node_types", {}).values()
        ]
        return cls([kind for kind in types if kind[1] > 0], config.get("max_workers", 0))


@dataclass(frozen=True)
class Capacity:
    """Nodes that are there, and those that may be added to them."""

    nodes: Sequence[Amounts]
    autoscaling: Autoscaling = Autoscaling()

    def fits(self, bundles: Bundles) -> bool:
        """Whether the trial could run if it were alone. Its workers all ask for the same."""
        learner, *workers = bundles
        worker = workers[0] if workers else {"CPU": math.inf}

        def seats(node: Amounts, taken: Amounts | None = None) -> int:
            left = {name: node.get(name, 0.0) - (taken or {}).get(name, 0.0) for name in worker}
            return math.floor(min(left[name] / each for name, each in worker.items()) + _SLACK)

        present = sum(map(seats, self.nodes))
        for index, host in [*((None, node) for node in self.nodes), *self._new_hosts()]:
            if _covers(host, learner):
                others = present - seats(host) if index is None else present
                added = self._most_added([seats(node) for node, _ in self.autoscaling.types], index)
                if seats(host, learner) + others + added >= len(workers):
                    return True
        return False

    def holds(self, trials: Iterable[Bundles]) -> bool:
        """Whether these trials together stay within the totals, wherever their parts go."""
        wanted = _total(bundle for bundles in trials for bundle in bundles)
        return _covers({name: self.most_of(name) for name in wanted}, wanted)

    def most_of(self, name: str) -> float:
        added = self._most_added([node.get(name, 0.0) for node, _ in self.autoscaling.types], None)
        return sum(node.get(name, 0.0) for node in self.nodes) + added

    def shortfall(self, bundles: Bundles) -> tuple[str, str]:
        """Why a trial does not fit, and the setting to lower."""
        learner, *workers = bundles
        nodes = [*self.nodes, *(node for _, node in self._new_hosts())]
        for name, amount in (pair for bundle in bundles[:2] for pair in bundle.items()):
            if name != "CPU" and amount > (most := max(node.get(name, 0.0) for node in nodes)):
                key = {"GPU": "gpus", "memory": "memory"}.get(name, f"custom.{name}")
                cause = f"needs {_shown(name, amount)} on one node, and no node has more than"
                return f"{cause} {_shown(name, most)}", f"resources.{key}"
        if not any(_covers(node, learner) for node in nodes):
            needs = ", ".join(_shown(name, amount) for name, amount in learner.items())
            return f"needs {needs} on one node, and no node has all that", "resources"
        if (
            self.fits(tuple({"CPU": bundle["CPU"]} for bundle in bundles))
            and "memory" in workers[0]
        ):
            each = f"{_shown('memory', workers[0]['memory'])} for each of {len(workers)} workers"
            return f"needs {each}, and the nodes cannot hold them all", "resources.memory"
        cpus, most = _total(bundles)["CPU"], self.most_of("CPU")
        each = f"1 for the learner and {workers[0]['CPU']:g} for each of {len(workers)} workers"
        room = f"the cluster has {most:g}" if cpus > most else "the nodes cannot be split that way"
        return f"needs {cpus:g} CPUs ({each}), and {room}", "workers or resources.cpus_per_worker"

    def _new_hosts(self) -> list[tuple[int, Amounts]]:
        return [
            (i, node)
            for i, (node, _) in enumerate(self.autoscaling.types)
            if self.autoscaling.max_workers
        ]

    def _most_added(self, worth: Sequence[float], used: int | None) -> float:
        """The most that new nodes add, given each type's worth. One of type ``used`` is taken."""
        room, added = self.autoscaling.max_workers - (used is not None), 0.0
        for index in sorted(range(len(worth)), key=lambda i: -worth[i]):
            count = min(room, self.autoscaling.types[index][1] - (index == used))
            room, added = room - count, added + count * worth[index]
        return added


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
        fits = cpus <= self._cores + _SLACK and memory <= self._memory
        return waiting[0] if fits or len(together) == 1 else None


class ClusterAdmission:
    """Left to Ray, small trials would keep taking the room that a large one waits for."""

    def __init__(
        self, address: str, autoscaling: Autoscaling, clock: Callable[[], float] = time.monotonic
    ):
        self._address, self._autoscaling, self._clock = address, autoscaling, clock
        self._now = self._grown = Capacity([])
        self._fits: dict[tuple[bool, str], bool] = {}
        self._admitted_at: dict[str, float] = {}
        self._moved_at = clock()

    def see(self, head: Amounts, others: Sequence[Amounts]) -> None:
        """Take note of the nodes that are alive."""
        if (now := Capacity([head, *others])) != self._now:
            self._now, self._grown = now, Capacity([head], self._autoscaling)
            self._fits, self._moved_at = {}, self._clock()

    def require_fit(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if not self._can_fit(job):
                grows = bool(self._autoscaling.types)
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
        patience = _SCALE_UP_S if self._autoscaling.types else _RETURN_S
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


def _total(bundles: Iterable[Amounts]) -> Amounts:
    amounts: Counter[str] = Counter()
    for bundle in bundles:
        amounts.update(bundle)
    return amounts


def _covers(node: Amounts, wanted: Amounts) -> bool:
    return all(node.get(name, 0.0) + _SLACK >= amount for name, amount in wanted.items())


def _shown(name: str, amount: float) -> str:
    return f"{size_text(amount)} of memory" if name == "memory" else f"{amount:g} {name}"
