"""Random play: the episodes that every other check looks at."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import psutil

from rlsweep.envs.adapters.env_adapter import remote_of
from rlsweep.envs.adapters.state import State, state_of
from rlsweep.envs.adapters.vec_env import Record, Sampler, TimeStep, VecEnv
from rlsweep.envs.checks.checked_env import CheckedEnv
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.seeds import Stream, generator

ENDLESS_STEPS = 1_000_000
_CHECKED_STEPS, _UNCHECKED_RUN = 2000, 100
_ENOUGH_STEPS, _ENOUGH_EPISODES, _LEAST_STEPS, _MOST_STEPS = 1000, 20, 3, 5000
_BUDGET_S, _BUDGET_WITHOUT_AN_END_S, _BUDGET_FOR_A_BASELINE_S = 0.6, 3.0, 5.0
_BUDGET_TO_PROVE_ENDLESS_S = 20.0
_REPLAY_STEPS, _REPLAY_S = 300, 0.2


@dataclass
class Trace:
    """What followed one reset, for as long as replaying it is cheap."""

    obs: list[np.ndarray] = field(default_factory=list)
    actions: list[np.ndarray] = field(default_factory=list)
    digests: list[int] = field(default_factory=list)
    """Of the reset and of each step."""


@dataclass
class Play:
    traces: list[Trace] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    steps: int = 0
    first_state: State = field(default_factory=dict)
    is_baseline: bool = False
    """False if the clock ended it, so that its returns would depend on the machine."""
    step_cost_s: float = 0.0
    step_waits: bool = False

    def of_episodes(self, key: str) -> list[Any]:
        return [record.get(key) for record in self.records]


def digest(step: TimeStep) -> int:
    return hash(tuple(np.asarray(part).tobytes() for part in step[:4]))


def replays(env: VecEnv, traces: Sequence[Trace], between: Callable[[], Any] = tuple) -> bool:
    """Whether the same actions give the same steps. ``between`` is called after each."""
    for index, trace in enumerate(traces):
        steps = Sampler(env, index).replay(trace.actions)
        for expected, step in zip(trace.digests, steps, strict=False):
            between()
            if digest(step) != expected:
                return False
    return True


def is_enough(episodes: int, steps: int) -> bool:
    """For the random policy's return. ``episodes`` are those that have ended."""
    if steps >= _MOST_STEPS:
        return episodes > 0
    return steps >= _ENOUGH_STEPS and episodes >= _ENOUGH_EPISODES


def _is_out_of_time(episodes: int, steps: int, elapsed_s: float) -> bool:
    """Play goes on past a moment only if it will soon be enough."""
    if not episodes:
        return elapsed_s > _BUDGET_WITHOUT_AN_END_S
    needed = min(_MOST_STEPS, max(_ENOUGH_STEPS, _ENOUGH_EPISODES * steps / episodes))
    return elapsed_s > _BUDGET_S and elapsed_s * needed / steps > _BUDGET_FOR_A_BASELINE_S


def play_randomly(
    sampler: Sampler,
    resolved: ResolvedEnv,
    rng: np.random.Generator,
    state: Callable[[], State],
    enough: Callable[[int, int], bool],
) -> Play:
    """Until the finished episodes and the steps are ``enough``, or time is up."""
    play, traced, start = Play(), True, 0.0

    def at_random(step: TimeStep) -> np.ndarray:
        actions = resolved.padding.random_actions(rng, step.obs, step.agents)
        if traced:
            play.traces[-1].obs.append(step.obs)
            play.traces[-1].actions.append(actions)
        return actions

    for step in sampler.run(at_random):
        if not play.traces:
            play.first_state, start = state(), time.perf_counter()
        if traced:
            play.traces += [Trace()] * (sampler.episode_index == len(play.traces))
            play.traces[-1].digests.append(digest(step))
        play.steps += step.env_steps
        play.records += [end.record for end in step.ends if end.record]
        steps, elapsed = play.steps, time.perf_counter() - start
        traced = steps < _LEAST_STEPS or (steps < _REPLAY_STEPS and elapsed < _REPLAY_S)
        play.is_baseline = enough(len(play.records), steps)
        is_late = steps >= _LEAST_STEPS and _is_out_of_time(len(play.records), steps, elapsed)
        if play.is_baseline or is_late:
            break
    return play


def play_checked(env: CheckedEnv) -> Play:
    """Random play of one env, with what a step costs. Its first episode is played to the end."""

    def enough(episodes: int, steps: int) -> bool:
        return is_enough(episodes, steps) if episodes else steps >= _CHECKED_STEPS

    sampler, rng, process = Sampler(env), generator(0, Stream.CHECK), psutil.Process()
    start, cpu_start = time.perf_counter(), time.process_time()
    sleeps_before = process.num_ctx_switches().voluntary
    play = play_randomly(sampler, env.resolved, rng, lambda: state_of(env.env), enough)
    busy_share = (time.process_time() - cpu_start) / (time.perf_counter() - start)
    # On a loaded machine a busy env also gets a low share, but it does not sleep.
    sleeps = process.num_ctx_switches().voluntary - sleeps_before
    play.step_waits = busy_share < 0.5 and sleeps > play.steps / 2
    if remote_of(env.env):  # We only ever wait, while the other interpreter does the work.
        play.step_waits, busy_share = False, 1.0
    play.step_cost_s = _cost_s(env, play) * (1.0 if play.step_waits else min(1.0, busy_share))
    if not play.records:
        play.records = _play_to_the_end(sampler, env, rng, start + env.times_s["reset"][0])
        play.steps = env.steps
    return play


def _play_to_the_end(
    sampler: Sampler, env: CheckedEnv, rng: np.random.Generator, start: float
) -> list[Record]:
    """A long episode gets a few seconds, or longer if that can show that it never ends."""
    codec, cpu_start, first = env.resolved.actions, time.process_time(), env.steps
    # Drawing an action can cost more than a step, so each is used many times over.
    pool = [[codec.random(rng)] for _ in range(1000)]

    def drawn() -> Iterator[Any]:
        while True:
            for index in rng.integers(len(pool), size=_UNCHECKED_RUN).tolist():
                yield pool[index] if env.mask is None else [codec.random(rng, env.mask)]

    def has_time() -> bool:
        if (elapsed := time.perf_counter() - start) <= _BUDGET_WITHOUT_AN_END_S:
            return True
        in_all = ENDLESS_STEPS / max(1, env.steps - first)
        slow = (time.process_time() - cpu_start) * in_all > _BUDGET_TO_PROVE_ENDLESS_S
        late = elapsed > 2 * _BUDGET_TO_PROVE_ENDLESS_S
        return not (late or slow or env.steps - first < _CHECKED_STEPS or env.resolved.time_limit)

    actions, env.checks_steps = drawn(), False
    steps = sampler.run(lambda _: next(actions))
    try:
        while env.steps < ENDLESS_STEPS and has_time():
            for step in islice(steps, _UNCHECKED_RUN):
                if step.over:
                    return [end.record for end in step.ends if end.record]
        return []
    finally:
        env.checks_steps = True


def _cost_s(env: CheckedEnv, play: Play) -> float:
    """A step with its share of a reset. First calls warm things up, so they are left out."""
    step_s, reset_s = env.times_s["step"][1:], env.times_s["reset"][1:]
    resets_a_step = len(play.records) / (len(step_s) + 1)
    return float(np.mean(step_s) + (np.mean(reset_s) * resets_a_step if reset_s else 0.0))
