"""The order in which trials run."""

from collections import defaultdict
from collections.abc import Sequence

from rlsweep.planning.trials import PlannedVariant, Trial


def running_order(trials: Sequence[Trial]) -> list[Trial]:
    """Worker counts go up and then down (A B C C B A), with half their trials each way.

    A machine that speeds up or slows down over the sweep then favours none of them, and trials of
    one worker count still follow each other, so they reuse the same processes. Within a count,
    seeds go in turn, so a sweep that is cut short has some seeds of every variant.
    """
    by_workers: dict[int, dict[int, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        by_workers[trial.planned.settings.workers][trial.seed].append(trial)
    first: list[Trial] = []
    second: list[Trial] = []
    for index, workers in enumerate(sorted(by_workers)):
        passes = enumerate(by_workers[workers].values())
        block = [trial for n, row in passes for trial in (row[::-1] if n % 2 else row)]
        half = (len(block) + index % 2) // 2
        first += sorted(block[:half], key=lambda t: shape(t.planned))
        second = sorted(block[half:], key=lambda t: shape(t.planned), reverse=True) + second
    return first + second


def shape(planned: PlannedVariant) -> tuple[str, str]:
    """Besides the worker count, what must agree for processes to be reused."""
    return planned.engine, repr(planned.settings.resources)
