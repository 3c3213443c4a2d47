"""A rough time for a trial, from the env's measured cost and typical costs of the engines."""

import math
from dataclasses import dataclass
from itertools import pairwise

from rlsweep.envs.check import CheckReport
from rlsweep.planning.marks import evaluation_steps
from rlsweep.planning.trials import PlannedVariant
from rlsweep.spec.params import DQNParams

# Seconds on one core of a 2-core EPYC.
STARTUP_S = 12.0
_WORKER_STARTUP_S = 4.0
_SYNC_S = {"fast": 0.8e-3, "stock": 4e-3}  # for each worker, in each round
_STEP_S = {"fast": 4e-6, "stock": 60e-6}
_FORWARD_S = {"fast": 14e-6, "stock": 600e-6}  # shared by the envs of one process
_UPDATE_S = {"fast": 110e-6, "stock": 2400e-6}
_ROW_S, _STOCK_REPLAY_ROW_S = 0.6e-6, 280e-6
_WEIGHT_ROW_S, _PIXEL_ROW_S = 75e-12, 50e-9
_EVALUATION_STEP_S = 10e-6


@dataclass(frozen=True)
class Forecast:
    train_s: float
    evaluation_s: tuple[float, float]
    """With episodes as long as a random policy's, and as long as the time limit."""
    worker_startup_s: float

    def total_s(self, bound: int) -> float:
        return self.train_s + self.evaluation_s[bound]


def forecast(planned: PlannedVariant, report: CheckReport, workers: int, cores: int) -> Forecast:
    """One trial with the variant's batch, whatever ``workers`` it has itself."""
    batch, engine, settings = planned.batch, planned.engine, planned.settings
    processes = max(1, workers)
    crowding = max(1.0, processes / cores)
    env_s = report.step_cost_s * (1.0 if report.step_waits else crowding)
    pixels = report.recipe.observations.size - report.recipe.observations.vector_size
    envs = math.ceil(batch.num_envs / processes)
    own_s = envs * (_STEP_S[engine] + 2 * pixels * _PIXEL_ROW_S) + _FORWARD_S[engine]
    round_s = batch.steps_per_env * (envs * env_s + own_s * crowding) + workers * _SYNC_S[engine]
    rounds = math.ceil(settings.steps / batch.steps_per_round)
    updates = rounds * float(batch.gradient_steps_per_round)
    if isinstance(settings.params, DQNParams):
        updates = batch.updates_due(settings.steps, settings.params.learning_starts)
    train_s = rounds * round_s + updates * _update_s(planned, report, pixels)

    episodes = 0
    if evaluation := settings.evaluation:
        count = len(evaluation_steps(settings.steps, batch.steps_per_round, evaluation))
        episodes = count * math.ceil(evaluation.episodes / processes)
        episodes += 2 * math.ceil(evaluation.final_episodes / processes)
    step_s = env_s + (_EVALUATION_STEP_S + 2 * pixels * _PIXEL_ROW_S) * crowding
    shortest = report.mean_episode_length or report.steps
    longest = max(shortest, report.recipe.time_limit or 0)
    evaluation_s = episodes * shortest * step_s, episodes * longest * step_s
    return Forecast(train_s, evaluation_s, _WORKER_STARTUP_S * workers / min(processes, cores))


def _update_s(planned: PlannedVariant, report: CheckReport, pixels: int) -> float:
    params, recipe = planned.settings.params, report.recipe
    sizes = [recipe.observations.vector_size, *params.hiddens, recipe.actions.outputs]
    # Two networks: policy and value, or Q and its target.
    weights = 2 * sum(inputs * outputs for inputs, outputs in pairwise(sizes))
    row_s = _ROW_S + weights * _WEIGHT_ROW_S + pixels * _PIXEL_ROW_S
    if planned.engine == "stock" and isinstance(params, DQNParams):
        row_s += _STOCK_REPLAY_ROW_S
    return _UPDATE_S[planned.engine] + planned.batch.minibatch_size * row_s
