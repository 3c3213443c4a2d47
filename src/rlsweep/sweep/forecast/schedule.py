"""Simulating the order in which a run starts its trials. It is all arithmetic."""

import heapq
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rlsweep.planning.cpus import Bundles

_SLACK = 1e-6


class Booking(NamedTuple):
    seconds: float
    at_once: float
    """How many such trials there is room for, so that one takes that share of the machines."""
    shape: Hashable = None
    """A trial goes on in the processes of one of its shape that has ended."""


def makespan_s(
    waves: Iterable[Sequence[Booking]],
    process_s: float = 0.0,
    gap_s: float = 0.0,
    most: float = math.inf,
) -> float:
    """A wave waits for the last. Its trials start in order, each once there is room.

    Starts are ``gap_s`` apart or more, and at ``most`` so many trials run at once. One that finds
    no idle process of its shape first waits ``process_s`` for a new one.
    """
    now = 0.0
    idle: list[Hashable] = []
    for wave in waves:
        running: list[tuple[float, int, Booking]] = []
        used = 0.0
        for index, booking in enumerate(wave):
            now, used = now + gap_s * bool(index), used + 1 / booking.at_once
            while running and (used > 1 + _SLACK or len(running) >= most or running[0][0] <= now):
                end, _, ended = heapq.heappop(running)
                now, used = max(now, end), used - 1 / ended.at_once
                idle.append(ended.shape)
            while idle and idle[-1] != booking.shape:  # Those of another shape make room.
                idle.pop()
            heapq.heappush(
                running, (now + process_s * (not idle) + booking.seconds, index, booking)
            )
            del idle[-1:]
        now = max((end for end, *_ in running), default=now)
        idle += (booking.shape for *_, booking in sorted(running))
    return now


def trials_at_once(bundles: Bundles, node: Mapping[str, float], nodes: int = 1) -> int:
    """A trial's workers may sit on other nodes than its learner. Unstated memory is no limit."""
    learner, *workers = bundles
    has = {"memory": math.inf, **node}

    def seats(bundle: Mapping[str, float], scale: int = 1) -> int:
        return math.floor(min(scale * has.get(name, 0) / n for name, n in bundle.items()) + _SLACK)

    total = {name: sum(each.get(name, 0) for each in bundles) for name in learner}
    limits = [nodes * seats(learner), seats(total, nodes)]
    return min(limits + [nodes * seats(worker) // len(workers) for worker in workers[:1]])
