"""A sweep's time on this machine and on clusters of several sizes."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from rlsweep.errors import InputError
from rlsweep.planning.cpus import bundles, fair_concurrency, wanted_cpus
from rlsweep.planning.memory_estimate import trial_memory
from rlsweep.sweep.driver.admission import Capacity
from rlsweep.sweep.forecast import durations
from rlsweep.sweep.forecast.durations import Case
from rlsweep.sweep.forecast.measuring import Machine
from rlsweep.sweep.forecast.nodes import NodeGroup
from rlsweep.sweep.forecast.schedule import Booking, makespan_s, trials_at_once
from rlsweep.sweep.forecast.work import Work
from rlsweep.sweep.plan import Plan

WORTH_NODES = 0.1
"""More nodes help while they could still save this share of the time."""


class Span(NamedTuple):
    least_s: float
    likely_s: float | None
    """None for a search and ``seeds: auto``, where no amount of work is the likely one."""
    most_s: float


class Limit(NamedTuple):
    """The sweep on as many nodes as it could use."""

    time: Span
    cpus: float
    trials: int
    """The most that can run at once."""
    waves: int
    longest_s: float
    """Of any trial."""
    launch_s: float
    """What it takes to start that many."""


class Simulation:
    def __init__(
        self, plan: Plan, work: Work, machine: Machine, max_concurrent: int | None = None
    ) -> None:
        self._plan, self._machine, self._most = plan, machine, max_concurrent
        self._variants = variants = {planned.name: planned for planned in work.variants}
        self._waves = {Case.SHORT: work.least, Case.LIKELY: work.least, Case.LONG: work.most}
        is_open = plan.experiment.search or plan.experiment.auto_seeds
        self._sized_for = Case.LONG if is_open else Case.LIKELY
        self._memory = {
            name: trial_memory(
                v, plan.resolved(v), machine.costs[name].env.env_bytes, plan.network_check(v)
            )
            for name, v in variants.items()
        }
        self._bundles = {n: bundles(v.settings, None, self._memory[n]) for n, v in variants.items()}
        self._cpus = {n: sum(each["CPU"] for each in all) for n, all in self._bundles.items()}
        self._shapes = {name: repr(each) for name, each in self._bundles.items()}
        self._trial_s = cache(lambda n, *rest: durations.trial_s(variants[n], machine, *rest))
        self._gap_s = durations.LAUNCH_STARTS * machine.start_s
        self._outside_s = {case: self._outside_trials_s(case) for case in Case}

    def here(self) -> Span:
        cores = self._machine.cores
        most = self._most or fair_concurrency(self._plan.variants, cores)
        node = {"CPU": cores, "memory": self._machine.memory, "GPU": 1.0}
        for planned in self._variants.values():  # This machine has what one trial asks for.
            for key, amount in planned.settings.resources.custom.items():
                node[key] = max(node.get(key, 1.0), amount)
        room = {}
        for name, planned in self._variants.items():
            cpus, memory = min(cores, wanted_cpus(planned.settings)), self._memory[name].total
            needs = self._bundles[name][0] | {"CPU": cpus, "memory": memory}
            room[name] = max(1, trials_at_once((needs,), node))
        shares = {name: cores / min(at_once, most or at_once) for name, at_once in room.items()}
        return self._span(room, shares, most)

    def on(self, group: NodeGroup, nodes: int) -> Span:
        return self._span(self._room(group, nodes), self._cpus, self._most)

    def limit(self) -> Limit:
        waves = [wave for wave in self._waves[self._sized_for] if wave]
        trials = max(len(wave[: self._most]) for wave in waves)
        return Limit(
            self._span(dict.fromkeys(self._variants, math.inf), self._cpus, self._most),
            max(sum(self._cpus[v.name] for v, _ in wave[:trials]) for wave in waves),
            trials,
            len(waves),
            max(
                self._trial_s(v.name, self._sized_for, self._cpus[v.name], steps)
                for wave in waves
                for v, steps in wave
            ),
            trials * self._gap_s,
        )

    def best(self, groups: Sequence[NodeGroup]) -> NodeGroup:
        """The one that holds most trials. Raises InputError if none holds each variant's."""
        group = max(groups, key=lambda each: min(self._room(each, each.size).values()))
        for name, at_once in self._room(group, group.size).items():
            if not at_once:
                needs, node = self._bundles[name], {"memory": math.inf, **group.resources}
                cause, key = Capacity([node] * min(group.size, len(needs))).shortfall(needs)
                raise InputError(
                    "--cluster" if group.name else "--nodes",
                    f"{name} could never start on these nodes: a trial {cause}.",
                    f"Lower {key}, or describe nodes that have more in a file for --cluster.",
                )
        return group

    def useful_sizes(self, group: NodeGroup) -> tuple[int, int]:
        """The fewest nodes that can run the sweep, and the count past which more hardly help."""

        def seconds(room: Mapping[str, float]) -> float:
            return self._seconds(self._sized_for, room, self._cpus, self._most)

        # In the worst case each process takes a node.
        trials = max(map(len, self._waves[Case.LONG]))
        counts = range(trials * max(map(len, self._bundles.values())))
        least = bisect_left(counts, True, key=lambda n: all(self._room(group, n).values()))
        goal_s = seconds(dict.fromkeys(self._variants, math.inf)) / (1 - WORTH_NODES)
        return least, bisect_left(
            counts, True, least, key=lambda n: seconds(self._room(group, n)) <= goal_s
        )

    def _room(self, group: NodeGroup, nodes: int) -> dict[str, int]:
        return {
            n: trials_at_once(each, group.resources, nodes) for n, each in self._bundles.items()
        }

    def _span(
        self, room: Mapping[str, float], cores: Mapping[str, float], most: int | None
    ) -> Span:
        """By variant: how many of its trials there is room for, and the cores that each has."""
        least_s, likely_s, most_s = (self._seconds(case, room, cores, most) for case in Case)
        return Span(least_s, likely_s if self._sized_for == Case.LIKELY else None, most_s)

    def _seconds(
        self, case: Case, room: Mapping[str, float], cores: Mapping[str, float], most: int | None
    ) -> float:
        def booking(name: str, steps: range) -> Booking:
            seconds = self._trial_s(name, case, cores[name], steps)
            return Booking(seconds, room[name], self._shapes[name])

        waves = ([booking(v.name, steps) for v, steps in wave] for wave in self._waves[case])
        process_s = durations.PROCESS_STARTS * self._machine.start_s
        return self._outside_s[case] + makespan_s(waves, process_s, self._gap_s, most or math.inf)

    def _outside_trials_s(self, case: Case) -> float:
        """The checks, Ray, the final scores and the report, all on a head like this machine."""
        plan, machine = self._plan, self._machine
        tasks = (task for wave in self._waves[case] for task in wave)
        seeds = Counter(v.name for v, _ in tasks if v.phase != "search")
        scored = [self._variants[name].with_seeds(range(count)) for name, count in seeds.items()]
        scores = [
            Booking(s, machine.cores) for s in durations.scores_s(plan, scored, machine, case)
        ]
        return durations.fixed_s(plan, machine) + makespan_s([scores], most=self._most or math.inf)
