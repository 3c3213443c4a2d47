"""Timing a short trial of a variant: its own engine on its own env, with no Ray and no store.

The trial is cut down to what takes a moment, and its pace is scaled back up.
"""

import logging
import math
import pkgutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from importlib import import_module
from typing import NamedTuple

from rlsweep.algorithms.base import Batch
from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.checks.check import CheckReport
from rlsweep.envs.printing import cut_short
from rlsweep.envs.seeds import Stream
from rlsweep.errors import RlsweepError, TrialError
from rlsweep.evaluation.scoring import play, policy_player
from rlsweep.importing import own_process, uncollected
from rlsweep.networks.policy import Policy
from rlsweep.planning.trials import PlannedVariant
from rlsweep.spec.settings import Recovery, Resources
from rlsweep.training.build import EngineBuilder
from rlsweep.training.job import Job

_ROUND_S, _BUILD_S, _EVALUATION_SHARE = 0.2, 2.0, 0.2
_MOST_ENVS, _MOST_ROWS, _MOST_UPDATES, _MOST_UNITS, _MOST_INPUTS = 64, 512, 40, 512, 2**20
# It takes only a core that is idle, and ends by itself if its parent is killed.
_BUSY_LOOP = """
import os, sys, time
getattr(os, "nice", int)(19)
end = time.time() + float(sys.argv[1])
while time.time() < end: sorted(map(str, range(999)))
"""


class Pace(NamedTuple):
    env_step_s: float
    """Of sampling, with the env's own time."""
    update_s: float
    evaluation_step_s: float
    """For each step of an episode's length."""


def short_job(planned: PlannedVariant, report: CheckReport, scorer: CheckReport) -> Job:
    """It has no more envs than one process of the real trial, as some envs allow only one copy."""
    settings, batch, block = planned.settings, planned.batch, planned.facts.block
    rows = min(_MOST_ROWS, max(2, _MOST_INPUTS // report.resolved.observations.size))
    steps = min(rows, _ROUND_S / max(report.step_cost_s, 1e-9))
    blocks = min(min(_MOST_ENVS, steps) / block, _BUILD_S / max(report.build_s, 1e-9))
    share = len(batch.split_by_worker(settings.workers, block)[0])
    envs = min(share, block * max(1, int(blocks)))
    steps = envs * max(1, min(batch.steps_per_env, int(steps / envs)))
    updates = batch.gradient_steps_per_round * min(
        Fraction(1), Fraction(rows, batch.steps_per_round)
    )
    small = Batch(
        envs,
        steps,
        min(batch.minibatch_size, rows),
        Fraction(min(_MOST_UPDATES, math.ceil(updates))) if updates > 1 else updates,
    )
    params = settings.params
    less = {
        "hiddens": tuple(min(units, _MOST_UNITS) for units in params.hiddens),
        "lstm_size": min(params.memory_size, _MOST_UNITS) or None,
        "buffer_size": 4 * max(rows, steps),
        "learning_starts": 0,
        "lr": 1e-5,  # A rate at which learning diverges would end the timing.
    }
    changes = {
        "params": params.model_copy(update=less),
        "workers": 0,
        "overlap": False,
        "resources": Resources(gpus=settings.resources.gpus),
    }
    return Job(
        *("", "", planned.name, 0, settings.model_copy(update=changes), small),
        *("fast", report.resolved, 0),
        # Building the stock engine would start Ray. Its gradient step is torch's.
        autograd=planned.engine == "stock" or settings.resources.gpus > 0,
        evaluation_env=scorer.resolved if settings.evaluation or settings.test else None,
        network=planned.network,
    )


def start_s(algorithm: str) -> float:
    """In a new process: the CPU time that a trial's process takes to start."""
    own_process()
    logging.disable(logging.WARNING)  # RLlib's remarks on its own configuration
    with uncollected():
        pkgutil.resolve_name(ALGORITHMS[algorithm].agent)
        import_module("rlsweep.training.trial")
    return time.process_time()


def pace_of(job: Job, seconds: float, timeout_s: float, busy_cores: int = 0) -> Pace:
    """For a process of our own. Cores slow each other, so ``busy_cores`` others work meanwhile."""
    import torch

    changes: dict[str, object] = {"recovery": Recovery(env_timeout=timeout_s)}
    if job.settings.resources.gpus and not torch.cuda.is_available():
        changes["resources"] = Resources()
    job = replace(job, settings=job.settings.model_copy(update=changes))
    try:
        with cut_short(0):
            return _time(job, seconds, busy_cores)
    except RlsweepError:
        raise
    except Exception as error:
        raise TrialError(f"{type(error).__name__}: {error}") from None


def _time(job: Job, seconds: float, busy_cores: int) -> Pace:
    batch, evaluation_s = job.batch, seconds * _EVALUATION_SHARE
    with closing(EngineBuilder(in_process=True).build(job)) as engine:
        engine.start(None)
        while not batch.updates_due(engine.env_steps, 0):  # The first update also allocates.
            engine.run_round()
        engine.sample_time_s = engine.learn_time_s = updates = 0
        first = engine.env_steps
        with _busy(busy_cores, 3 * seconds):
            while (
                not updates or engine.sample_time_s + engine.learn_time_s < seconds - evaluation_s
            ):
                engine.run_round()
                updates = batch.updates_due(engine.env_steps, first)
            return Pace(
                engine.sample_time_s / (engine.env_steps - first),
                engine.learn_time_s / updates,
                _evaluation_step_s(job, engine.policy(), evaluation_s),
            )


class _TimeIsUpError(Exception):
    pass


def _evaluation_step_s(job: Job, policy: Policy, seconds: float) -> float:
    """An episode may be long, so play is cut off."""
    if job.evaluation_env is None:
        return 0.0
    times_s: list[float] = []

    def after_step() -> None:
        if env.episode_length:  # A reset counts towards the step that follows it.
            times_s.append(time.perf_counter())
            if times_s[-1] - times_s[0] > seconds:
                raise _TimeIsUpError

    env = SeededEnv(job.evaluation_env, 0, Stream.SELECT, 0, job.settings.recovery.env_timeout)
    with closing(env), suppress(_TimeIsUpError):
        play(policy_player(policy), env, range(1000), after_step)
    return (times_s[-1] - times_s[0]) / (len(times_s) - 1)


@contextmanager
def _busy(cores: int, most_s: float) -> Iterator[None]:
    command = [sys.executable, "-IS", "-c", _BUSY_LOOP, str(most_s)]
    with ExitStack() as stack:
        for _ in range(cores):
            stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
        yield
