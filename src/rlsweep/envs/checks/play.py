"""Random play: the episodes that every other check looks at."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

from rlsweep.envs.adapters.foreign import remote_of
from rlsweep.envs.adapters.info import dotted_keys
from rlsweep.envs.adapters.masks import mask_source
from rlsweep.envs.adapters.state import State, state_of
from rlsweep.envs.checks.probe import Probe
from rlsweep.envs.seeds import Stream, generator

ENDLESS_STEPS = 1_000_000
_CHECKED_STEPS, _UNCHECKED_RUN = 2000, 100
_ENOUGH_STEPS, _ENOUGH_EPISODES, _LEAST_STEPS, _MOST_STEPS = 1000, 20, 3, 5000
_BUDGET_S, _BUDGET_WITHOUT_AN_END_S, _BUDGET_FOR_A_BASELINE_S = 0.6, 3.0, 5.0
_BUDGET_TO_PROVE_ENDLESS_S = 20.0
_REPLAY_STEPS, _REPLAY_S = 300, 0.2


@dataclass
class Episode:
    """``trace`` has an entry for the reset and each step, for as long as replaying is cheap."""

    actions: list[Any] = field(default_factory=list)
    masks: list[np.ndarray | None] = field(default_factory=list)
    trace: list[tuple[int, float, bool]] = field(default_factory=list)
    total: float = 0.0
    length: int = 0
    ended: bool = False
    cut_itself: bool = False
    last_info_keys: tuple[str, ...] = ()
    info_keys: set[str] = field(default_factory=set)
    """Those of any step."""
    is_success: bool | None = None

    def note(self, probe: Probe) -> None:
        info, self.cut_itself = probe.info, self.ended and probe.cut_itself
        self.last_info_keys = tuple(dotted_keys(info))
        self.info_keys.update(self.last_info_keys)
        success = info.get("is_success")
        self.is_success = None if success is None else bool(np.all(success))


@dataclass(frozen=True)
class Play:
    episodes: list[Episode]
    first_state: State
    step_cost_s: float
    step_waits: bool
    mask_source: str | None
    is_baseline: bool
    """False if the clock ended it, so that its returns would depend on the machine."""

    @property
    def ended(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.ended]

    @property
    def steps(self) -> int:
        return sum(episode.length for episode in self.episodes)


def trace_entry(
    flat: np.ndarray, reward: float = 0.0, done: bool = False
) -> tuple[int, float, bool]:
    return hash(flat.tobytes()), reward, done


def is_enough(episodes: int, steps: int) -> bool:
    """For the random policy's return. ``episodes`` are those that have ended."""
    if steps >= _MOST_STEPS:
        return episodes > 0
    return steps >= _ENOUGH_STEPS and episodes >= _ENOUGH_EPISODES


def is_out_of_time(episodes: int, steps: int, elapsed_s: float) -> bool:
    """Play goes on past a moment only if it will soon be enough."""
    if not episodes:
        return elapsed_s > _BUDGET_WITHOUT_AN_END_S
    needed = min(_MOST_STEPS, max(_ENOUGH_STEPS, _ENOUGH_EPISODES * steps / episodes))
    return elapsed_s > _BUDGET_S and elapsed_s * needed / steps > _BUDGET_FOR_A_BASELINE_S


def play_randomly(probe: Probe) -> Play:
    rng, process = generator(0, Stream.CHECK), psutil.Process()
    episodes = [Episode(trace=[trace_entry(probe.reset(0))])]
    first_state, keys = state_of(probe.env), getattr(probe.env.observation_space, "spaces", ())
    offered = mask_source(probe.env, (keys, probe.info))
    start, cpu_start = time.perf_counter(), time.process_time()
    sleeps_before = process.num_ctx_switches().voluntary
    steps = 0
    while True:
        episode, elapsed = episodes[-1], time.perf_counter() - start
        traced = steps < _LEAST_STEPS or (steps < _REPLAY_STEPS and elapsed < _REPLAY_S)
        ended = len(episodes) - (not episode.ended)
        enough = is_enough(ended, steps) if ended else steps >= _CHECKED_STEPS
        if enough or (steps >= _LEAST_STEPS and is_out_of_time(ended, steps, elapsed)):
            break
        if episode.ended:
            entry = trace_entry(probe.reset(len(episodes)))
            episodes.append(episode := Episode(trace=[entry] if traced else []))
        action = probe.resolved.actions.random(rng, mask := probe.mask)
        flat, reward, episode.ended = probe.step(action)
        steps, episode.length, episode.total = steps + 1, probe.steps, episode.total + reward
        episode.note(probe)
        if traced:
            episode.actions.append(action)
            episode.masks.append(mask)
            episode.trace.append(trace_entry(flat, reward, episode.ended))
    busy_share = (time.process_time() - cpu_start) / (time.perf_counter() - start)
    # On a loaded machine a busy env also gets a low share, but it does not sleep.
    waits = busy_share < 0.5 and process.num_ctx_switches().voluntary - sleeps_before > steps / 2
    if remote_of(probe.env):  # We only ever wait, while the other interpreter does the work.
        waits, busy_share = False, 1.0
    cost_s = _cost_s(probe, episodes) * (1.0 if waits else min(1.0, busy_share))
    if not episodes[0].ended:
        _play_to_the_end(probe, episodes[0], rng, start)
    return Play(episodes, first_state, cost_s, waits, offered, enough)


def _play_to_the_end(
    probe: Probe, episode: Episode, rng: np.random.Generator, start: float
) -> None:
    """A long episode gets a few seconds, or longer if that can show that it never ends."""
    codec, cpu_start, first = probe.resolved.actions, time.process_time(), probe.steps
    # Drawing an action can cost more than a step, so each is used many times over.
    pool = [codec.random(rng) for _ in range(1000)]
    while not episode.ended and probe.steps < ENDLESS_STEPS:
        if time.perf_counter() - start > _BUDGET_WITHOUT_AN_END_S:
            in_all = ENDLESS_STEPS / max(1, probe.steps - first)
            late = time.perf_counter() - start > 2 * _BUDGET_TO_PROVE_ENDLESS_S
            slow = (time.process_time() - cpu_start) * in_all > _BUDGET_TO_PROVE_ENDLESS_S
            if late or slow or probe.steps - first < _CHECKED_STEPS or probe.resolved.time_limit:
                break
        run = rng.integers(len(pool), size=_UNCHECKED_RUN).tolist()
        chosen = (pool[i] if probe.mask is None else codec.random(rng, probe.mask) for i in run)
        episode.ended = probe.run_on(map(codec.decode, chosen))
    episode.length = probe.steps
    episode.note(probe)
    episode.total += float(np.sum(probe.unchecked_return))


def _cost_s(probe: Probe, episodes: list[Episode]) -> float:
    """A step with its share of a reset. First calls warm things up, so they are left out."""
    step_s, reset_s = probe.times_s["step"][1:], probe.times_s["reset"][1:]
    resets_a_step = sum(episode.ended for episode in episodes) / (len(step_s) + 1)
    return float(np.mean(step_s) + (np.mean(reset_s) * resets_a_step if reset_s else 0.0))
