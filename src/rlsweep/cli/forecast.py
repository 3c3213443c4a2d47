"""Rough times for a trial and a sweep, from the env's measured cost and the machine's pace."""

import math
import timeit
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from rlsweep.algorithms.dqn import DQNParams
from rlsweep.envs.checks.check import CheckReport
from rlsweep.planning.cpus import fair_concurrency, wanted_cpus
from rlsweep.planning.machine import local_cores
from rlsweep.planning.order import running_order, shape
from rlsweep.planning.report_schedule import evaluation_steps
from rlsweep.planning.trials import PlannedVariant, trials_of
from rlsweep.sweep.plan import Plan

_WORTH_WORKERS = 1.5  # a smaller gain is within the error of these forecasts

# Seconds on one reference core. Timing the yardstick scales the rest to any other machine.
_YARDSTICK_S = 0.5e-3
_RUN_S = 12.0  # Ray's start and end, and the report
_PROCESS_S = 4.0  # importing RLlib
_SYNC_S = {"fast": 0.8e-3, "stock": 4e-3}  # for each worker, in each round
_STEP_S = {"fast": 4e-6, "stock": 60e-6}
_FORWARD_S = {"fast": 14e-6, "stock": 600e-6}  # shared by the envs of one process
_UPDATE_S = {"fast": 110e-6, "stock": 2400e-6}
_ROW_S, _STOCK_REPLAY_ROW_S = 0.6e-6, 280e-6
_WEIGHT_ROW_S, _PIXEL_ROW_S = 75e-12, 50e-9
_EVALUATION_STEP_S = 10e-6


@dataclass(frozen=True)
class Machine:
    cores: int
    slowness: float
    """How many times as long it computes as the machine that the costs above come from."""


@dataclass(frozen=True)
class Forecast:
    train_s: float
    evaluation_s: tuple[float, float]
    """With episodes as long as a random policy's, and as long as the time limit."""

    def total_s(self, bound: int) -> float:
        return self.train_s + self.evaluation_s[bound]


def this_machine() -> Machine:
    """Paced on small array operations, which is what most of training is."""
    rows, weights = np.full((16, 32), 0.1, np.float32), np.full((32, 32), 0.1, np.float32)
    times_s = timeit.repeat(lambda: np.tanh(rows @ weights + 1).sum(), number=100, repeat=50)
    return Machine(local_cores(), min(times_s) / _YARDSTICK_S)


def best_workers(
    planned: PlannedVariant, report: CheckReport, machine: Machine
) -> tuple[int, float]:
    """The worker count that would finish a trial soonest, and its speed-up over none."""
    most = min(planned.batch.num_envs, machine.cores * (4 if report.step_waits else 1))
    times_s = {n: forecast(planned, report, n, machine).total_s(0) for n in range(most + 1)}
    best = min(times_s, key=times_s.__getitem__)
    speedup = times_s[0] / times_s[best]
    return (best, speedup) if speedup >= _WORTH_WORKERS else (0, 1.0)


def sweep_s(plan: Plan, machine: Machine) -> tuple[float, float]:
    """The whole command, at either bound of ``Forecast.evaluation_s``."""
    cores, forecasts = machine.cores, {}
    for planned in plan.variants:
        report = plan.check(planned)
        assert report is not None
        forecasts[planned.name] = forecast(planned, report, planned.settings.workers, machine)
    cap = fair_concurrency(plan.variants, cores) or cores
    totals_s = np.full(2, _RUN_S * machine.slowness)
    order = (trial.planned for trial in running_order(trials_of(plan.variants)))
    # Each stretch of trials of one shape starts its own processes: the learners, then the workers.
    for _, group in groupby(order, lambda planned: (planned.settings.workers, shape(planned))):
        stretch = list(group)
        settings = stretch[0].settings
        at_once = max(1, min(cap, len(stretch), math.floor(cores / wanted_cpus(settings))))
        starts = 1 + math.ceil(at_once * settings.workers / cores)
        times_s = np.array([[forecasts[p.name].total_s(b) for b in (0, 1)] for p in stretch])
        totals_s += starts * _PROCESS_S * machine.slowness
        totals_s += np.maximum(times_s.sum(axis=0) / at_once, times_s.max(axis=0))
    return float(totals_s[0]), float(totals_s[1])


def forecast(
    planned: PlannedVariant, report: CheckReport, workers: int, machine: Machine
) -> Forecast:
    """One trial with the variant's batch, whatever ``workers`` it has itself."""
    batch, engine, settings = planned.batch, planned.engine, planned.settings
    processes = max(1, workers)
    crowding = max(1.0, processes / machine.cores)
    env_s = report.step_cost_s * (1.0 if report.step_waits else crowding)
    pixels = report.resolved.observations.size - report.resolved.observations.vector_size
    envs = math.ceil(batch.num_envs / processes)
    own_s = envs * (_STEP_S[engine] + 2 * pixels * _PIXEL_ROW_S) + _FORWARD_S[engine]
    engine_s = batch.steps_per_env * own_s * crowding + workers * _SYNC_S[engine]
    round_s = batch.steps_per_env * envs * env_s + engine_s * machine.slowness
    rounds = math.ceil(settings.steps / batch.steps_per_round)
    updates = rounds * float(batch.gradient_steps_per_round)
    if isinstance(settings.params, DQNParams):
        updates = batch.updates_due(settings.steps, settings.params.learning_starts)
    train_s = rounds * round_s + updates * _update_s(planned, report, pixels) * machine.slowness

    episodes = 0
    if evaluation := settings.evaluation:
        count = len(evaluation_steps(settings.steps, batch.steps_per_round, evaluation))
        episodes = count * math.ceil(evaluation.episodes / processes)
        episodes += 2 * math.ceil(evaluation.final_episodes / processes)
    step_s = env_s + (_EVALUATION_STEP_S + 2 * pixels * _PIXEL_ROW_S) * crowding * machine.slowness
    shortest = report.mean_episode_length or report.steps
    longest = max(shortest, report.resolved.time_limit or 0)
    evaluation_s = episodes * shortest * step_s, episodes * longest * step_s
    return Forecast(train_s, evaluation_s)


def _update_s(planned: PlannedVariant, report: CheckReport, pixels: int) -> float:
    params, resolved = planned.settings.params, report.resolved
    sizes = [resolved.observations.vector_size, *params.hiddens, resolved.actions.outputs]
    # Two networks: policy and value, or Q and its target.
    weights = 2 * sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    row_s = _ROW_S + weights * _WEIGHT_ROW_S + pixels * _PIXEL_ROW_S
    if planned.engine == "stock" and isinstance(params, DQNParams):
        row_s += _STOCK_REPLAY_ROW_S
    return _UPDATE_S[planned.engine] + planned.batch.minibatch_size * row_s
