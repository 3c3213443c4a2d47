"""Random play: the episodes that every other check looks at."""

import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import psutil

from rlsweep.envs.checks.probe import Probe
from rlsweep.envs.loading.ownership import is_user_file
from rlsweep.envs.seeds import Stream, generator
from rlsweep.envs.spaces.actions import ActionCodec

ENDLESS_STEPS = 10_000
_ENOUGH_STEPS, _ENOUGH_EPISODES, _LEAST_STEPS = 1000, 20, 3
_BUDGET_S, _BUDGET_WITHOUT_AN_END_S = 0.6, 3.0
_REPLAY_STEPS, _REPLAY_S = 300, 0.2


@dataclass
class Episode:
    """``trace`` has an entry for the reset and each step, for as long as replaying is cheap."""

    actions: list[Any] = field(default_factory=list)
    trace: list[tuple[int, float, bool]] = field(default_factory=list)
    total: float = 0.0
    length: int = 0
    ended: bool = False
    info_keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Play:
    episodes: list[Episode]
    first_state: dict[str, str]
    step_cost_s: float
    step_waits: bool

    @property
    def ended(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.ended]

    @property
    def steps(self) -> int:
        return sum(episode.length for episode in self.episodes)


def random_action(actions: ActionCodec, rng: np.random.Generator) -> Any:
    if actions.kind == "box":
        return rng.uniform(-1, 1, actions.width).astype(np.float32)
    choice = rng.integers(actions.sizes)
    return int(choice[0]) if actions.kind == "discrete" else choice


def trace_entry(
    flat: np.ndarray, reward: float = 0.0, done: bool = False
) -> tuple[int, float, bool]:
    return hash(flat.tobytes()), reward, done


def state_of(owner: Any, prefix: str = "self", depth: int = 2) -> dict[str, str]:
    """The plain attributes of an env, and of the user's own objects in it, as text."""
    found = {}
    for name, value in getattr(owner, "__dict__", {}).items():
        key = f"{prefix}.{name}"
        if isinstance(value, np.ndarray):
            found[key] = repr(value.tobytes())
        elif isinstance(value, int | float | str | list | tuple | dict | set | np.generic):
            found[key] = repr(value)
        elif depth > 1 and _is_users_object(value):
            found |= state_of(value, key, depth - 1)
    return found


def _is_users_object(value: Any) -> bool:
    code = getattr(type(value).__init__, "__code__", None)
    return code is not None and is_user_file(code.co_filename)


def play_randomly(probe: Probe) -> Play:
    rng, process = generator(0, Stream.CHECK), psutil.Process()
    episodes = [Episode(trace=[trace_entry(probe.reset(0))])]
    first_state = state_of(probe.bare)
    start, cpu_start = time.perf_counter(), time.process_time()
    sleeps_before = process.num_ctx_switches().voluntary
    steps = 0
    while True:
        episode, elapsed = episodes[-1], time.perf_counter() - start
        traced = steps < _LEAST_STEPS or (steps < _REPLAY_STEPS and elapsed < _REPLAY_S)
        if steps >= _LEAST_STEPS and _is_enough(episodes, steps, elapsed):
            break
        if episode.ended:
            entry = trace_entry(probe.reset(len(episodes)))
            episodes.append(episode := Episode(trace=[entry] if traced else []))
        action = random_action(probe.resolved.actions, rng)
        flat, reward, episode.ended = probe.step(action)
        steps, episode.length, episode.total = steps + 1, probe.steps, episode.total + reward
        episode.info_keys = tuple(probe.info)
        if traced:
            episode.actions.append(action)
            episode.trace.append(trace_entry(flat, reward, episode.ended))
    busy_share = (time.process_time() - cpu_start) / (time.perf_counter() - start)
    # On a loaded machine a busy env also gets a low share, but it does not sleep.
    waits = busy_share < 0.5 and process.num_ctx_switches().voluntary - sleeps_before > steps / 2
    cost_s = _cost_s(probe, episodes) * (1.0 if waits else min(1.0, busy_share))
    return Play(episodes, first_state, cost_s, waits)


def _is_enough(episodes: list[Episode], steps: int, elapsed: float) -> bool:
    if not episodes[0].ended:
        return steps >= ENDLESS_STEPS or elapsed > _BUDGET_WITHOUT_AN_END_S
    return elapsed > _BUDGET_S or (steps >= _ENOUGH_STEPS and len(episodes) > _ENOUGH_EPISODES)


def _cost_s(probe: Probe, episodes: list[Episode]) -> float:
    """A step with its share of a reset. First calls warm things up, so they are left out."""
    step_s, reset_s = probe.times_s["step"][1:], probe.times_s["reset"][1:]
    resets_a_step = sum(episode.ended for episode in episodes) / (len(step_s) + 1)
    return float(np.mean(step_s) + (np.mean(reset_s) * resets_a_step if reset_s else 0.0))
