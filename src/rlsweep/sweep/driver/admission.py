"""When the next trial may start: in the planned order, and only if there is room. No Ray here."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from rlsweep.analysis.wording import listing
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
class Capacity:
    nodes: Sequence[Amounts]

    def fits(self, bundles: Bundles) -> bool:
        """Whether the trial could run if it were alone. Its workers all ask for the same."""
        learner, *workers = bundles
        worker = workers[0] if workers else {"CPU": math.inf}

        def seats(node: Amounts, taken: Amounts | None = None) -> int:
            left = {name: node.get(name, 0.0) - (taken or {}).get(name, 0.0) for name in worker}
            return math.floor(min(left[name] / each for name, each in worker.items()) + _SLACK)

        present = sum(map(seats, self.nodes))
        return any(
            present - seats(host) + seats(host, learner) >= len(workers)
            for host in self.nodes
            if _covers(host, learner)
        )

    def holds(self, trials: Iterable[Bundles]) -> bool:
        """Whether these trials together stay within the totals, wherever their parts go."""
        wanted = _total(bundle for bundles in trials for bundle in bundles)
        return _covers({name: self.most_of(name) for name in wanted}, wanted)

    def most_of(self, name: str) -> float:
        return sum(node.get(name, 0.0) for node in self.nodes)

    def shortfall(self, bundles: Bundles) -> tuple[str, str]:
        """Why a trial does not fit, and the setting to lower."""
        learner, *workers = bundles
        if _total(bundles)["CPU"] > (cpus := self.most_of("CPU")) + _SLACK:
            return f"needs {_cpus(bundles)}, and the cluster has {cpus:g}", _setting("CPU")
        for name, amount in (pair for bundle in bundles[:2] for pair in bundle.items()):
            most = max(node.get(name, 0.0) for node in self.nodes)
            if name != "CPU" and amount > most:
                cause = f"needs {_shown(name, amount)} on one node, and no node has more than"
                return f"{cause} {_shown(name, most)}", _setting(name)
        if not any(_covers(node, learner) for node in self.nodes):
            needs = ", ".join(_shown(name, amount) for name, amount in learner.items())
            return f"needs {needs} on one node, and no node has all that", "resources"
        if (
            self.fits(tuple({"CPU": bundle["CPU"]} for bundle in bundles))
            and "memory" in workers[0]
        ):
            each = f"{_shown('memory', workers[0]['memory'])} for each of {len(workers)} workers"
            return f"needs {each}, and the nodes cannot hold them all", _setting("memory")
        return f"needs {_cpus(bundles)}, and the nodes cannot be split that way", _setting("CPU")


class Growth(Protocol):
    """What Ray says of nodes to come; see ``autoscaler.py``."""

    may_grow: bool

    def ask(self, bundles: Bundles) -> None: ...
    def refuses(self, bundles: Bundles) -> bool: ...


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

    def __init__(self, address: str, growth: Growth, clock: Callable[[], float] = time.monotonic):
        self._address, self._growth, self._clock = address, growth, clock
        self._now = Capacity([])
        self._fits: dict[str, bool] = {}
        self._admitted_at: dict[str, float] = {}
        self._moved_at = clock()

    def see(self, nodes: Sequence[Amounts]) -> None:
        """Take note of the nodes that take work."""
        if (now := Capacity(nodes)) != self._now:
            self._now, self._fits, self._moved_at = now, {}, self._clock()

    def require_fit(self, jobs: Iterable[Job]) -> None:
        """One question only: the nodes that it brings would cloud the answer to a second."""
        if too_large := [job for job in jobs if not self._fits_now(job)]:
            job = max(too_large, key=_hardness)
            self._growth.ask(job.bundles)
            if not self._growth.may_grow:
                cause, key = self._now.shortfall(job.bundles)
                more = "add a larger node" if key == _setting("memory") else "add nodes"
                raise self._never(job, cause, [key], more)
            self._require_growth(job)

    def choose(self, waiting: Sequence[Job], starting: list[Job], running: list[Job]) -> Job | None:
        overdue = self._clock() - _OVERTAKING_S
        if any(self._admitted_at[job.trial] < overdue and self._fits_now(job) for job in starting):
            return None
        # An autoscaler starts nodes for the trials that wait in Ray.
        job: Job | None = waiting[0]
        if not self._growth.may_grow:
            # A trial that lost nodes have left no room for holds up no other.
            job = next(filter(self._fits_now, waiting), None)
            live = filter(self._fits_now, (*starting, *running))
            if job and not self._now.holds(each.bundles for each in (job, *live)):
                return None
        if job:
            self._admitted_at[job.trial] = self._clock()
        return job

    def missing(self, waiting: Iterable[Job], starting: list[Job], running: list[Job]) -> str:
        """What keeps all trials from running, if it is for want of nodes. Raises once it lasts."""
        stuck = None
        if not any(map(self._fits_now, running)):
            jobs = chain(running, starting, waiting)
            stuck = next((job for job in jobs if not self._fits_now(job)), None)
        if stuck:
            self._require_growth(stuck)
            cause = f"a trial of {stuck.variant} {self._now.shortfall(stuck.bundles)[0]}"
        elif running or self._growth.may_grow or self._now.holds(job.bundles for job in starting):
            self._moved_at = self._clock()
            return ""
        else:
            cause = "the trials that were starting no longer fit together"
        patience = _SCALE_UP_S if self._growth.may_grow else _RETURN_S
        if self._clock() - self._moved_at > patience:
            raise RlsweepError(
                f"{self._address}: {cause}. No node has joined for {patience / 60:g} minutes.\n"
                "  `ray status` shows the nodes. Once they are there, run the same command again "
                "to go on from the last checkpoints."
            )
        return cause

    def _require_growth(self, job: Job) -> None:
        if self._growth.refuses(job.bundles):
            wanted = _total(job.bundles)
            others = [_shown(name, amount) for name, amount in wanted.items() if name != "CPU"]
            needs = listing([_cpus(job.bundles), *others], len(wanted))
            cause = f"needs {needs}, and Ray says that the cluster cannot grow to hold that"
            more = "allow more workers or a larger node type"
            stated = ", which must state its `memory`" * ("memory" in wanted)
            raise self._never(job, cause, list(map(_setting, wanted)), more + stated)

    def _never(self, job: Job, cause: str, settings: list[str], more: str) -> InputError:
        keys = (job.memory.largest.setting if k == _setting("memory") else k for k in settings)
        remedy = f"Lower {' or '.join(dict.fromkeys(keys))}, or {more}."
        return InputError(self._address, f"{job.variant} can never start: a trial {cause}.", remedy)

    def _fits_now(self, job: Job) -> bool:
        if job.variant not in self._fits:
            self._fits[job.variant] = self._now.fits(job.bundles)
        return self._fits[job.variant]


def _hardness(job: Job) -> tuple[int, float, float]:
    wanted = _total(job.bundles)
    return len(wanted), wanted["CPU"], wanted["memory"]


def _cpus(bundles: Bundles) -> str:
    if not (workers := bundles[1:]):
        return "1 CPU"
    each = f"each of {len(workers)} workers" if len(workers) > 1 else "its worker"
    return (
        f"{_total(bundles)['CPU']:g} CPUs (1 for the learner and {workers[0]['CPU']:g} for {each})"
    )


def _setting(resource: str) -> str:
    known = {"CPU": "workers or resources.cpus_per_worker", "GPU": "resources.gpus"}
    return (known | {"memory": "resources.memory"}).get(resource, f"resources.custom.{resource}")


def _total(bundles: Iterable[Amounts]) -> Amounts:
    amounts: Counter[str] = Counter()
    for bundle in bundles:
        amounts.update(bundle)
    return amounts


def _covers(node: Amounts, wanted: Amounts) -> bool:
    return all(node.get(name, 0.0) + _SLACK >= amount for name, amount in wanted.items())


def _shown(name: str, amount: float) -> str:
    return f"{size_text(amount)} of memory" if name == "memory" else f"{amount:g} {name}"
