"""What each variant's steps cost, from one short trial for each group of those that cost alike."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from rlsweep.envs.checks.check import CALL_TIMEOUT_S, CheckReport
from rlsweep.envs.crashes import results_apart
from rlsweep.errors import RlsweepError
from rlsweep.planning.cpus import fair_concurrency
from rlsweep.planning.machine import free_memory, local_cores
from rlsweep.planning.memory_estimate import network_size
from rlsweep.planning.trials import PlannedVariant
from rlsweep.sweep.env_requests import env_key, request_key, timeout_of
from rlsweep.sweep.fit import RUN_BYTES
from rlsweep.sweep.plan import Plan
from rlsweep.training.job import Job
from rlsweep.training.pace import Pace, pace_of, short_job, start_s

_MOST_TRIALS, _TRIAL_S, _TRIALS_S = 6, 2.0, 4.0


@dataclass(frozen=True)
class Cost:
    pace: Pace
    env: CheckReport
    evaluation_env: CheckReport
    test_env: CheckReport
    timed: bool = True
    """If not, its pace is scaled from the variant most like it."""


@dataclass(frozen=True)
class Machine:
    cores: int
    memory: int
    """What is free for trials."""
    start_s: float
    """What a trial's process takes to import RLlib. Ray's own delays are counted in these."""
    costs: Mapping[str, Cost]
    """By variant."""


def measure(plan: Plan, variants: Sequence[PlannedVariant]) -> Machine:
    """Raises RlsweepError if an env or a network fails."""
    for planned in variants:
        if plan.resolved(planned).factory.is_unity and not planned.request.config.get("file"):
            raise RlsweepError("each connection to the Unity editor would cost a press of Play.")
    traits = {planned.name: _traits(planned) for planned in variants}
    chosen = _most_varied(variants, traits)
    if not plan.checks:
        plan = replace(plan, checks=replace(plan, variants=tuple(chosen)).checked().checks)
    jobs = {v.name: short_job(v, *_reports(plan, v)[:2]) for v in chosen}
    started_s, *paces = _time_apart(plan, chosen, jobs)

    costs = {}
    for planned in variants:
        pairs = zip(chosen, paces, strict=True)
        like, pace = max(pairs, key=lambda p: _shared(traits[planned.name], traits[p[0].name]))
        reports, timed = _reports(plan, like), traits[like.name] == traits[planned.name]
        pace = scaled(pace, jobs[like.name], planned, *(r.step_cost_s for r in reports[:2]))
        if plan.check(planned) and not timed:  # Its own envs take the place of the other's.
            theirs, reports = reports, _reports(plan, planned)
            env_s, scorer_s = (reports[n].step_cost_s - theirs[n].step_cost_s for n in (0, 1))
            step_s = max(reports[0].step_cost_s, pace.env_step_s + env_s)
            scoring_s = max(reports[1].step_cost_s, pace.evaluation_step_s + scorer_s)
            pace = Pace(step_s, pace.update_s, scoring_s)
        costs[planned.name] = Cost(pace, *reports, timed)
    return Machine(local_cores(), free_memory() - RUN_BYTES, started_s, costs)


def scaled(pace: Pace, job: Job, planned: PlannedVariant, env_s: float, scorer_s: float) -> Pace:
    """From a short trial's network and minibatch to a variant's. The envs' own steps stay."""
    own, timed = (network_size(job.resolved, v.settings.params)[0] for v in (planned, job))
    wider, longer = own / timed, planned.batch.minibatch_size / job.batch.minibatch_size
    return Pace(
        pace.env_step_s + (wider - 1) * max(0.0, pace.env_step_s - env_s),
        pace.update_s * wider * longer,
        pace.evaluation_step_s + (wider - 1) * max(0.0, pace.evaluation_step_s - scorer_s),
    )


def _traits(planned: PlannedVariant) -> dict[str, Any]:
    """What the cost of a step or an update may depend on. Rates do not change it."""
    settings, batch = planned.settings, planned.batch
    params = {
        key: value
        for key, value in settings.params
        if key == "hiddens" or not isinstance(value, float | tuple)
    }
    return params | {
        "env": env_key(planned),
        "scorer": settings.evaluation and request_key(planned.evaluation_request),
        "test": settings.test,
        "learner": (settings.algorithm, planned.engine, settings.resources.gpus > 0),
        "network": planned.parts.get("network"),
        "self_play": settings.self_play,
        "envs": len(batch.split_by_worker(settings.workers, planned.facts.block)[0]),
        "minibatch_size": batch.minibatch_size,
    }


def _shared(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> tuple[bool, bool, int]:
    same = {key for key, value in ours.items() if theirs.get(key, ...) == value}
    return "env" in same, "learner" in same, len(same)


def _most_varied(
    variants: Sequence[PlannedVariant], traits: Mapping[str, Mapping[str, Any]]
) -> list[PlannedVariant]:
    """Each is the one least like any before it."""
    chosen = [variants[0]]
    while len(chosen) < _MOST_TRIALS:
        seen = [traits[planned.name] for planned in chosen]
        if not (left := [v for v in variants if traits[v.name] not in seen]):
            break
        chosen.append(min(left, key=lambda v: max(_shared(traits[v.name], s) for s in seen)))
    return chosen


def _reports(plan: Plan, planned: PlannedVariant) -> tuple[CheckReport, CheckReport, CheckReport]:
    env = plan.checks[env_key(planned)]
    scorer = plan.evaluation_check(planned) or env
    return env, scorer, plan.test_check(planned) or scorer


def _time_apart(plan: Plan, chosen: Sequence[PlannedVariant], jobs: Mapping[str, Job]) -> list[Any]:
    """In a child process, which a crash may end and whose start is like a trial's."""
    cores, seconds = local_cores(), min(_TRIAL_S, _TRIALS_S / len(chosen))
    trials = sum(len(planned.settings.seeds) for planned in plan.variants)
    at_once = fair_concurrency(plan.variants, cores) or (
        cores if plan.experiment.search else trials
    )
    timeout_s = max(timeout_of(planned) or CALL_TIMEOUT_S for planned in chosen)
    timeout_s += max(plan.checks[env_key(planned)].build_s for planned in chosen)
    calls: list[Callable[[], Any]] = [partial(start_s, chosen[0].settings.algorithm)]
    for planned in chosen:
        processes = min(cores, at_once * max(1, planned.settings.workers))
        busy = 0 if plan.checks[env_key(planned)].step_waits else processes - 1
        calls.append(partial(pace_of, jobs[planned.name], seconds, timeout_s, busy))
    requests = [planned.request.portable() for planned in (chosen[0], *chosen)]
    # The env's own calls have a limit each. This one is for a network that hangs.
    patience_s = 4 * max(timeout_s, CALL_TIMEOUT_S)
    deadline = time.monotonic() + patience_s
    pairs = list(zip(requests, calls, strict=True))
    found = list(results_apart(pairs, stopped=lambda: time.monotonic() > deadline))
    if len(found) < len(calls):
        raise RlsweepError(f"a short trial had not ended after {patience_s:.0f} s.")
    return found
