"""How long one trial takes, and what a run does before and after its trials."""

import math
from collections.abc import Sequence
from enum import IntEnum
from itertools import product
from statistics import fmean

from rlsweep.envs.checks.check import CheckReport
from rlsweep.planning.report_schedule import evaluation_steps
from rlsweep.planning.trials import PlannedVariant
from rlsweep.results.matches import PANEL_SIZE
from rlsweep.results.scores import PANEL_DIVISOR
from rlsweep.spec.settings import RANDOM
from rlsweep.sweep.env_requests import distinct_requests, request_for_test, request_key
from rlsweep.sweep.forecast.measuring import Cost, Machine
from rlsweep.sweep.plan import Plan

# These would take a running Ray to time. They are in units of Machine.start_s, so that they follow
# the machine's speed. `python benchmarks/forecast.py overheads` measures the first three.
_RUN_STARTS = 1.9  # the command, Ray's start and end, the clips and the report
PROCESS_STARTS = 1.4  # a trial's new processes, up to its first round
_TRIAL_STARTS = 0.06  # Tune's hand-over, building the agent, and the last save
LAUNCH_STARTS = 0.02  # between two trials that Tune starts
_CALL_STARTS = 3e-4  # for each worker, in each round
_WORTH_WORKERS = 1.5  # a smaller gain is within the error of these forecasts


class Case(IntEnum):
    """How what cannot be known beforehand turns out."""

    SHORT = 0
    LIKELY = 1
    LONG = 2


def episode_length(report: CheckReport, case: Case) -> float:
    """The mean over a trial's evaluations, which depends on what the agent learns.

    Where random play earns a reward, lasting longer mostly earns more, up to the time limit.
    Elsewhere an agent may learn to last, but as often learns to finish sooner.
    """
    at_random = report.mean_episode_length or report.resolved.time_limit or report.steps
    limit = max(at_random, report.resolved.time_limit or 0)
    if (report.random_return or 0) > 0:
        return (at_random, (at_random + limit) / 2, limit)[case]
    return (at_random / 3, math.sqrt(at_random * limit), limit)[case]


def trial_s(
    planned: PlannedVariant,
    machine: Machine,
    case: Case,
    cores: float,
    steps: range,
    workers: int | None = None,
) -> float:
    """To train over these env steps and be scored, with the use of so many cores."""
    settings, batch, cost = planned.settings, planned.batch, machine.costs[planned.name]
    workers = settings.workers if workers is None else workers
    processes, size, pace = max(1, workers), batch.steps_per_round, cost.pace
    crowding = max(1.0, processes / cores)

    def split(step_s: float, report: CheckReport) -> tuple[float, float]:
        """What a step takes, and how much of that is a core's time."""
        wait_s = min(step_s, report.step_cost_s) * report.step_waits
        return wait_s + (step_s - wait_s) * crowding, step_s - wait_s

    first, last = (math.ceil(min(at, steps.stop) / size) * size for at in (steps.start, steps.stop))
    envs = len(batch.split_by_worker(workers, planned.facts.block)[0])
    step_s, busy_s = split(pace.env_step_s, cost.env)
    calls_s = workers * _CALL_STARTS * machine.start_s
    sample_s = (last - first) / size * (batch.steps_per_env * envs * step_s + calls_s)
    done, due = (batch.updates_due(at, settings.params.warmup_steps) for at in (first, last))
    learn_s = (due - done) * pace.update_s
    total_s = sample_s + learn_s
    if settings.overlap and workers:
        total_s = max(sample_s, learn_s, ((last - first) * busy_s + learn_s) / cores)
    builds = math.ceil(envs / planned.facts.block) + bool(settings.evaluation)
    total_s += _TRIAL_STARTS * machine.start_s + builds * cost.env.build_s
    if evaluation := settings.evaluation:
        count = sum(at > first for at in evaluation_steps(steps.stop, size, evaluation))
        each, final = (
            math.ceil(n / processes) for n in (evaluation.episodes, evaluation.final_episodes)
        )
        # Greedy and sampled play are compared, and an earlier policy may be scored as the best.
        episodes = (count + 3) * each + 1.5 * final
        episodes *= 2 if planned.facts.competitive else 1  # A game's policies also play each other.
        step_s, _ = split(pace.evaluation_step_s, cost.evaluation_env)
        total_s += episodes * episode_length(cost.evaluation_env, case) * step_s
    return total_s


def best_workers(planned: PlannedVariant, machine: Machine) -> tuple[int, float]:
    """The worker count that would finish a trial soonest, and its speed-up over none."""
    blocks = math.ceil(planned.batch.num_envs / planned.facts.block)
    most = min(blocks, machine.cores * (4 if machine.costs[planned.name].env.step_waits else 1))
    whole = planned, machine, Case.LIKELY, machine.cores, range(planned.settings.steps)
    times_s = {n: trial_s(*whole, workers=n) for n in range(most + 1)}
    best = min(times_s, key=times_s.__getitem__)
    speedup = times_s[0] / times_s[best]
    return (best, speedup) if speedup >= _WORTH_WORKERS else (0, 1.0)


def fixed_s(plan: Plan, machine: Machine) -> float:
    """What any run takes. It checks each of its envs first."""
    check_s = fmean(cost.env.check_s for cost in machine.costs.values())
    return _RUN_STARTS * machine.start_s + len(distinct_requests(plan.variants)) * check_s


def scores_s(
    plan: Plan, variants: Sequence[PlannedVariant], machine: Machine, case: Case
) -> list[float]:
    """Each set of episodes for baselines, the test env and matches.

    A baseline is taken to be as quick as a policy.
    """
    jobs_s: dict[tuple[str, str, int, int], float] = {}
    trials = sum(len(planned.settings.seeds) for planned in variants)
    for planned in variants:
        settings, cost = planned.settings, machine.costs[planned.name]
        baselines = [each.identity for each in plan.baselines_of(planned).values()]
        final = settings.evaluation.final_episodes if settings.evaluation else 0
        splits = [("validation", planned.evaluation_request, final, baselines)]
        if settings.test:
            players = [*baselines, planned.name]
            splits.append(("test", request_for_test(planned), settings.test_episodes, players))
        if planned.facts.competitive:
            rules = [f"{planned.name} against {each}" for each in baselines if each != RANDOM]
            splits = [(*split[:3], split[3] + rules) for split in splits]
            members = min(trials - 1, PANEL_SIZE) * (len(variants) > 1)
            panel = [f"{planned.name} against {n}" for n in range(members)]
            splits.append(("panel", planned.evaluation_request, final // PANEL_DIVISOR, panel))
        for split, request, episodes, players in splits:
            key, each_s = split + request_key(request), _episode_s(cost, split, case)
            for player, seed in product(players, settings.seeds):
                jobs_s[player, key, seed, episodes] = episodes * each_s
    return list(jobs_s.values())


def _episode_s(cost: Cost, split: str, case: Case) -> float:
    report = cost.test_env if split == "test" else cost.evaluation_env
    policy_s = max(0.0, cost.pace.evaluation_step_s - cost.evaluation_env.step_cost_s)
    return episode_length(report, case) * (report.step_cost_s + policy_s)
