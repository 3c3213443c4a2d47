"""The forecast that ``check`` and ``plan`` share, as words and as rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from rlsweep.analysis.wording import counted, duration, number
from rlsweep.errors import InputError, RlsweepError
from rlsweep.results.store import Store
from rlsweep.sweep.fit import require_fit
from rlsweep.sweep.forecast.measuring import Machine, measure
from rlsweep.sweep.forecast.nodes import NodeGroup
from rlsweep.sweep.forecast.simulation import WORTH_NODES, Limit, Simulation, Span
from rlsweep.sweep.forecast.work import Work, work_of
from rlsweep.sweep.plan import Plan
from rlsweep.text.formats import Format, Rows, render

_WIDE = 1.3  # A narrower range is within the forecast's own error.


@dataclass(frozen=True)
class Forecast:
    text: str
    rows: Rows = field(default_factory=list)
    """This machine, and each size of the cluster."""
    machine: Machine | None = None


def forecast_or_why_not(
    plan: Plan, store: Store | None = None, max_concurrent: int | None = None
) -> Forecast:
    """For a command that has more to show, which a short trial that fails must not spoil."""
    try:
        return forecast(plan, store, max_concurrent)
    except RlsweepError as error:
        return Forecast(f"There is no forecast: {error}")


def forecast(
    plan: Plan, store: Store | None, max_concurrent: int | None, groups: Sequence[NodeGroup] = ()
) -> Forecast:
    work = work_of(plan, store)
    if not any(work.most):
        return Forecast("Nothing is left to train.")
    machine = measure(plan, work.variants)
    simulation = Simulation(plan, work, machine, max_concurrent)
    here, limit = simulation.here(), simulation.limit()
    rows = [_row("this machine", 1, machine.cores, here)]
    lines = [
        f"{_subject(plan, work, store)} should take roughly {_shown(here)} on this machine's "
        f"{counted(machine.cores, 'core')}, start-up and evaluation included."
    ]
    try:
        for planned in plan.variants:
            require_fit(plan, planned)
    except InputError as error:
        rows, lines = [], [f"This machine cannot run the sweep: {error.cause}"]
    lines += dict.fromkeys(_caveats(plan, work, machine, here))
    if groups:
        group = simulation.best(groups)
        least, enough = simulation.useful_sizes(group)
        steps = (round(least * (enough / least) ** (n / 3)) for n in range(4))
        sizes = sorted({*steps, group.size, max(group.size, 2 * enough)})
        times = {nodes: simulation.on(group, nodes) for nodes in sizes}
        rows += [
            _row("cluster", nodes, nodes * group.resources["CPU"], time)
            | {"given": nodes == group.size, "enough": nodes >= enough}
            for nodes, time in times.items()
        ]
        memory = " and enough memory" * ("memory" not in group.resources)
        lines += [
            f"\n{render([_readable(group, *pair) for pair in times.items()], Format.text)}",
            *[f"Only nodes of the type {group.name} are counted."] * (len(groups) > 1),
            f"More than {counted(enough, 'node')} would save under {WORTH_NODES:.0%}: "
            f"{_why(limit, max_concurrent)}.",
            "The table is a simulation that no real cluster has checked. It takes the nodes to be "
            f"up already, with cores like these{memory}.",
        ]
    elif limit.time.most_s < (1 - WORTH_NODES) * here.most_s or not rows:
        lines.append(
            f"In simulation, a cluster could use up to {number(limit.cpus)} CPUs and take "
            f"{_shown(limit.time)}. To compare sizes, give `plan` --nodes and --cpus-per-node."
        )
    return Forecast("\n".join(lines), rows, machine)


def _subject(plan: Plan, work: Work, store: Store | None) -> str:
    if plan.experiment.search:
        return "The whole search, with its confirmation,"
    least, most = (sum(map(len, waves)) for waves in (work.least, work.most))
    trials = counted(most, "trial") if least == most else f"{least:,} to {most:,} trials"
    return f"The {trials} left" if store and store.find_sweep() else trials


def _shown(time: Span, unit: Callable[[float], str] = duration, bounds: bool = True) -> str:
    between = f"{unit(time.least_s)} to {unit(time.most_s)}"
    if time.likely_s is None:
        return between
    return unit(time.likely_s) + f" ({between})" * (bounds and time.most_s > _WIDE * time.least_s)


def _row(where: str, nodes: int, cpus: float, time: Span) -> dict[str, Any]:
    return {
        "where": where,
        "nodes": nodes,
        "cpus": cpus,
        "time_s": time.likely_s,
        "least_time_s": time.least_s,
        "most_time_s": time.most_s,
        "node_hours": time.likely_s and nodes * time.likely_s / 3600,
    }


def _readable(group: NodeGroup, nodes: int, time: Span) -> dict[str, Any]:
    return {
        "nodes": f"{nodes:,}{' (given)' * (nodes == group.size)}",
        "CPUs": number(nodes * group.resources["CPU"]),
        "time": _shown(time),
        "node-hours": _shown(time, lambda s: number(float(f"{nodes * s / 3600:.2g}")), False),
    }


def _why(limit: Limit, max_concurrent: int | None) -> str:
    trials = counted(limit.trials, "trial")
    if limit.trials == max_concurrent:
        return f"at most {trials} may run at once"
    if limit.waves > 1:
        return f"the sweep goes in {limit.waves:,} waves of up to {trials}, one after the other"
    if limit.launch_s > limit.longest_s:
        return f"Ray takes {duration(limit.launch_s)} just to start {trials}"
    return f"the sweep has only {trials}, and the longest takes {duration(limit.longest_s)}"


def _caveats(plan: Plan, work: Work, machine: Machine, here: Span) -> Iterator[str]:
    if plan.experiment.search:
        yield "The time depends on how many candidates are stopped early."
    elif plan.experiment.auto_seeds:
        yield "With seeds: auto, the time depends on how soon the variants are told apart."
    elif here.most_s > _WIDE * here.least_s:
        yield "The range is for how long episodes become as the agents learn."
    if untimed := sum(not cost.timed for cost in machine.costs.values()):
        yield f"The pace of {counted(untimed, 'variant')} is not timed, but scaled from others'."
    for planned in work.variants:
        env = machine.costs[planned.name].evaluation_env
        if planned.engine == "stock":
            yield "It will take longer: the stock engine's sampling needs Ray, so it is not timed."
        if planned.demonstrations:
            yield "It will take longer: learning from demonstrations is not timed."
        if planned.settings.evaluation and not (env.episodes or env.resolved.time_limit):
            yield "Evaluation may take far longer: no episode ended in the check."
        if planned.settings.resources.gpus:
            yield "Updates were timed on this machine's GPU, or on its CPU if it has none."
