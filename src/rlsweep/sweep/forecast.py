"""Rough times for a trial and a sweep, from the env's measured cost and the engine's pace."""

import logging
import math
import pkgutil
import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby, product

import numpy as np

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.envs.checks.check import CheckReport
from rlsweep.importing import uncollected
from rlsweep.planning.cpus import fair_concurrency, wanted_cpus
from rlsweep.planning.machine import local_cores
from rlsweep.planning.report_schedule import evaluation_steps
from rlsweep.planning.trials import PlannedVariant, running_order, shape, trials_of
from rlsweep.results.matches import PANEL_SIZE
from rlsweep.results.scores import PANEL_DIVISOR
from rlsweep.spec.settings import RANDOM
from rlsweep.sweep.env_requests import env_key, request_for_test, request_key
from rlsweep.sweep.fit import memory_of, trials_in_memory
from rlsweep.sweep.plan import Plan
from rlsweep.training.pace import Pace, pace_of

_WORTH_WORKERS = 1.5  # a smaller gain is within the error of these forecasts
# These two would take a running Ray to time.
_SYNC_S = 1e-3  # for each worker, in each round
_RUN_STARTS = 2  # Ray's start and end and the report, in units of Machine.start_s


@dataclass(frozen=True)
class Machine:
    cores: int
    start_s: float
    """What a trial's process takes to import RLlib."""
    paces: Mapping[str, Pace]


def this_machine(plan: Plan) -> Machine:
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.WARNING))  # RLlib's remarks on its own configuration
    try:
        started = time.perf_counter()
        with uncollected():
            pkgutil.resolve_name(ALGORITHMS[plan.variants[0].settings.algorithm].agent)
        start_s = time.perf_counter() - started
        paces = {
            v.name: pace_of(v, plan.resolved(v), plan.checks[env_key(v)].mean_episode_length)
            for v in plan.variants
        }
    finally:
        logging.disable(disabled)
    return Machine(local_cores(), start_s, paces)


def best_workers(
    planned: PlannedVariant, report: CheckReport, machine: Machine
) -> tuple[int, float]:
    """The worker count that would finish a trial soonest, and its speed-up over none."""
    blocks = math.ceil(planned.batch.num_envs / planned.facts.block)
    most = min(blocks, machine.cores * (4 if report.step_waits else 1))
    times_s = {n: trial_s(planned, report, n, machine)[0] for n in range(most + 1)}
    best = min(times_s, key=times_s.__getitem__)
    speedup = times_s[0] / times_s[best]
    return (best, speedup) if speedup >= _WORTH_WORKERS else (0, 1.0)


def sweep_s(plan: Plan, machine: Machine) -> tuple[float, float]:
    """The whole command, at either bound of ``trial_s``."""
    cap = fair_concurrency(plan.variants, machine.cores) or machine.cores
    totals_s = np.full(2, _RUN_STARTS * machine.start_s)
    order = (trial.variant for trial in running_order(trials_of(plan.variants)))
    each_s = {
        v.name: trial_s(v, plan.checks[env_key(v)], v.settings.workers, machine)
        for v in plan.variants
    }
    # Each stretch of trials of one shape starts its own processes.
    for _, group in groupby(order, lambda planned: (planned.settings.workers, shape(planned))):
        first, *_ = stretch = list(group)
        room = (
            machine.cores // wanted_cpus(first.settings),
            trials_in_memory(memory_of(plan, first)),
        )
        ends_s = np.zeros((int(max(1, min(cap, *room))), 2))
        for planned in stretch:  # Each takes the first place that is free.
            ends_s[ends_s.argmin(axis=0), [0, 1]] += each_s[planned.name]
        totals_s += machine.start_s + ends_s.max(axis=0)
    totals_s += _final_scores_s(plan, machine)
    return float(totals_s[0]), float(totals_s[1])


def _final_scores_s(plan: Plan, machine: Machine) -> np.ndarray:
    """For baselines, the test env and matches. A baseline is taken to be as quick as a policy."""
    jobs_s: dict[tuple[str, str, int, int], np.ndarray] = {}
    for planned in plan.variants:
        settings = planned.settings
        baselines = [each.identity for each in plan.baselines_of(planned).values()]
        final = settings.evaluation.final_episodes if settings.evaluation else 0
        splits = [("validation", planned.evaluation_request, final, baselines)]
        if settings.test and plan.experiment.search is None:
            players = [*baselines, planned.name]
            splits.append(("test", request_for_test(planned), settings.test_episodes, players))
        if planned.facts.competitive:
            rules = [f"{planned.name} against {each}" for each in baselines if each != RANDOM]
            splits = [(*split[:3], split[3] + rules) for split in splits]
            trials = sum(len(other.settings.seeds) for other in plan.variants)
            members = min(trials - 1, PANEL_SIZE) * (len(plan.variants) > 1)
            panel = [f"{planned.name} against {n}" for n in range(members)]
            splits.append(("panel", planned.evaluation_request, final // PANEL_DIVISOR, panel))
        for split, request, episodes, players in splits:
            report = plan.checks[key := request_key(request)]
            step_s = (
                _acting(report) * report.step_cost_s + machine.paces[planned.name].evaluation_step_s
            )
            for player, seed in product(players, settings.seeds):
                jobs_s[player, split + key, seed, episodes] = episodes * step_s * _lengths(report)
    if not jobs_s:
        return np.zeros(2)
    times_s = np.array(list(jobs_s.values()))
    return np.maximum(times_s.sum(axis=0) / machine.cores, times_s.max(axis=0))


def _acting(report: CheckReport) -> int:
    """The env steps in each step of an episode."""
    facts = report.resolved.facts
    return 1 if facts.turn_based else max(1, len(facts.agents))


def _lengths(report: CheckReport) -> np.ndarray:
    """An episode as long as a random policy's, and as long as the time limit."""
    shortest = report.mean_episode_length or report.steps
    return np.array([shortest, max(shortest, report.resolved.time_limit or 0)], float)


def trial_s(
    planned: PlannedVariant, report: CheckReport, workers: int, machine: Machine
) -> tuple[float, float]:
    """With evaluation episodes as long as a random policy's, and as long as the time limit."""
    batch, settings, pace = planned.batch, planned.settings, machine.paces[planned.name]
    processes = max(1, workers)
    crowding = max(1.0, processes / machine.cores)
    env_s = report.step_cost_s * (1.0 if report.step_waits else crowding)
    steps_each = batch.steps_per_env * math.ceil(batch.num_envs / processes)
    round_s = steps_each * (env_s + pace.env_step_s * crowding) + workers * _SYNC_S
    rounds = math.ceil(settings.steps / batch.steps_per_round)
    updates = batch.updates_due(rounds * batch.steps_per_round, settings.params.warmup_steps)
    train_s, episodes = rounds * round_s + updates * pace.update_s, 0
    if evaluation := settings.evaluation:
        count = len(evaluation_steps(settings.steps, batch.steps_per_round, evaluation))
        episodes = count * math.ceil(evaluation.episodes / processes)
        episodes += 2 * math.ceil(evaluation.final_episodes / processes)
    length_s = episodes * (_acting(report) * env_s + pace.evaluation_step_s * crowding)
    shortest, longest = _lengths(report).tolist()
    return train_s + shortest * length_s, train_s + longest * length_s
