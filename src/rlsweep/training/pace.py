"""Timing a few small rounds of a variant's real engine, and scaling them to its own size.

The envs are blanks that return at once. The env's own cost is known from its check, and it may be
slow to build or allow only one copy.
"""

import time
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlsweep.algorithms.base import Batch
from rlsweep.envs.adapters.env_adapter import EnvAdapter
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream
from rlsweep.planning.memory_estimate import network_size
from rlsweep.planning.trials import PlannedVariant
from rlsweep.spec.settings import Resources
from rlsweep.training.build import EngineBuilder
from rlsweep.training.job import Job

_TIMED_S, _EPISODE_STEPS = 0.2, 50
_MOST_ENVS, _MOST_ROWS, _MOST_UPDATES, _MOST_UNITS, _MOST_INPUTS = 16, 512, 40, 512, 2**20


class Pace(NamedTuple):
    env_step_s: float
    update_s: float
    evaluation_step_s: float


# Most variants of a sweep shrink to the same job.
_timed: dict[str, Pace] = {}


def pace_of(
    planned: PlannedVariant, resolved: ResolvedEnv, episode_length: float | None = None
) -> Pace:
    """Agents' rows are sampled in another way, in which short episodes cost far more."""
    batch, params = planned.batch, planned.settings.params
    rows = min(_MOST_ROWS, max(2, _MOST_INPUTS // resolved.observations.size))
    envs = min(batch.num_envs, _MOST_ENVS, rows)
    steps = envs * min(batch.steps_per_env, rows // envs)
    updates = min(_MOST_UPDATES, max(1, batch.updates_due(steps, 0)))
    small = Batch(envs, steps, min(batch.minibatch_size, rows), Fraction(updates))
    less = {
        "hiddens": tuple(min(units, _MOST_UNITS) for units in params.hiddens),
        "lstm_size": min(params.memory_size, _MOST_UNITS) or None,
        "buffer_size": 4 * rows,
        "learning_starts": 0,
    }
    shrunk, codec = params.model_copy(update=less), replace(resolved.observations, mask_size=0)
    network, facts, length = planned.parts.get("network"), resolved.facts, _EPISODE_STEPS
    if facts.agents:
        length = min(length, round(episode_length or length))
        length = max(length, len(facts.agents) * facts.turn_based)  # Each has a move.
    else:
        facts = replace(facts, kind="single", block=1)
    playing = facts.sides, facts.turn_based, length, planned.settings.self_play
    key = repr((planned.engine, type(params), less, small, codec, network, playing))
    if key not in _timed:
        changes = {"params": shrunk, "workers": 0, "resources": Resources()}
        settings = planned.settings.model_copy(update=changes)
        blank = replace(resolved, observations=codec, facts=facts, roles=(), time_limit=length)
        blanks = _Blanks(**vars(blank))
        job = Job("", "", "", 0, settings, small, "fast", blanks, 0, network=planned.network)
        # Building the stock engine would start Ray. Its gradient step is torch's.
        _timed[key] = _time(replace(job, autograd=planned.engine == "stock"))
    wider = network_size(resolved, params)[0] / network_size(resolved, shrunk)[0]
    longer = batch.minibatch_size / small.minibatch_size
    return Pace(*(wider * np.multiply(_timed[key], (1, longer, 1))).tolist())


def _time(job: Job) -> Pace:
    with closing(EngineBuilder(in_process=True).build(job)) as engine:
        engine.start(None)
        engine.run_round()  # The first one also allocates.
        engine.sample_time_s = engine.learn_time_s = rounds = 0
        while engine.sample_time_s + engine.learn_time_s < _TIMED_S:
            engine.run_round()
            rounds += 1
        policy, started = engine.policy(), time.perf_counter()
        [episode] = engine.score(policy, Stream.SELECT, range(1))
        return Pace(
            engine.sample_time_s / (rounds * job.batch.steps_per_round),
            engine.learn_time_s / (rounds * int(job.batch.gradient_steps_per_round)),
            (time.perf_counter() - started) / episode["episode_length"],
        )


class _Blanks(ResolvedEnv):
    def make(self, render_mode: str | None = None) -> gym.Env:
        return EnvAdapter(_BlankAgents(self)) if self.facts.agents else _Blank(self)


class _Blank(gym.Env):
    def __init__(self, resolved: ResolvedEnv) -> None:
        self._observation = _observation(resolved)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self._observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._steps += 1
        return self._observation, 1.0, self._steps == _EPISODE_STEPS, False, {}


class _BlankAgents:
    """It gives reports, as an ``AgentsAdapter`` does. An episode lasts the env's time limit."""

    many_agents = True

    def __init__(self, resolved: ResolvedEnv) -> None:
        self._observation, self._facts = _observation(resolved), resolved.facts
        self._length, self.metadata = resolved.time_limit, dict[str, Any]()

    def reset(self, seed: int | None) -> Any:
        self._steps = -1
        return self.step({})

    def step(self, actions: Any) -> Any:
        self._steps += 1
        agents, over = self._facts.agents, self._steps == self._length
        if self._facts.turn_based and not over:
            agents = (agents[self._steps % len(agents)],)
        return [(agent, self._observation, 1.0, over, False, {}) for agent in agents], over

    def close(self) -> None:
        pass


def _observation(resolved: ResolvedEnv) -> Any:
    top: dict[Any, Any] = {}
    for part in resolved.observations.parts:
        branch, *keys, last = top, 0, *part.path
        for key in keys:
            branch = branch.setdefault(key, {})
        branch[last] = np.resize(part.starts or 1, part.shape).astype(part.dtype)
    return top[0]
