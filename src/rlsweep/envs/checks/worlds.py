"""Random play in a World: a block of a vector env, or an env with many agents."""

import time
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.state import State, changed
from rlsweep.envs.adapters.vector_world import VectorWorld
from rlsweep.envs.adapters.worlds import ManyAgents, Record, Tick, World
from rlsweep.envs.checks import copies
from rlsweep.envs.checks.play import is_enough, is_out_of_time
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.request import EnvRequest
from rlsweep.envs.seeds import Stream, generator
from rlsweep.errors import InputError, TrialError

_REPLAY_TICKS, _BLOCK_STEPS = 30, 1000


@dataclass
class WorldPlay:
    records: list[Record] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0.0
    env_bytes: int = 0
    warnings: list[str] = field(default_factory=list)
    repeats: bool = False
    is_baseline: bool = False
    stale: State = field(default_factory=dict)

    @property
    def step_cost_s(self) -> float:
        return self.seconds / max(1, self.steps)


def play_world(resolved: ResolvedEnv, request: EnvRequest, timeout_s: float) -> WorldPlay:
    block = resolved.facts.block if resolved.facts.kind == "vector" else None
    before, play = copies.resident_bytes(), WorldPlay()
    try:
        with closing(SeededEnv(resolved, 0, Stream.CHECK, 0, timeout_s, block=block)) as env:
            world: World = VectorWorld(env) if block else ManyAgents(env)
            first, first_state = world.reset(0), env.state()
            trace = _play(world, first, play)
            play.env_bytes = max(0, copies.resident_bytes() - before) // world.width
            same_start = _same(world.reset(0), first)
            play.stale = changed(first_state, env.state())
            play.repeats = same_start and all(_same(world.step(a), tick) for a, tick in trace)
    except TrialError as error:
        line, _, remedy = str(error).partition("\n")
        place, _, cause = line.partition(": ")
        raise InputError(place, cause, remedy.strip()) from None
    found = []
    if not play.repeats:
        cause = (
            "the env's randomness ignores its seed: the same seed and actions gave other results."
        )
        found.append((cause, "It trains, but runs will not repeat exactly."))
    if not play.records and not block:
        cause = f"no episode ended in {play.steps:,} steps of random play."
        limit = "the agent's Max Step" if resolved.factory.is_unity else "max_episode_steps"
        found.append((cause, f"If it never ends, set {limit}."))
    play.warnings = [str(InputError(request.place("env"), *each)) for each in found]
    return play


def _play(world: World, tick: Tick, play: WorldPlay) -> list[tuple[np.ndarray, Tick]]:
    """Returns the beginning of the first episode, as each action and what it led to."""
    rng, resolved, start = generator(0, Stream.CHECK), world.env.resolved, time.perf_counter()
    trace, codec = list[tuple[np.ndarray, Tick]](), resolved.observations
    while not is_out_of_time(len(play.records), play.steps, time.perf_counter() - start):
        play.is_baseline = is_enough(len(play.records), play.steps)
        # A vector env is only timed here. Its baseline comes from the play of one env.
        if play.is_baseline or (isinstance(world, VectorWorld) and play.steps >= _BLOCK_STEPS):
            break
        if tick.over:
            tick = world.reset(world.env.episode_index + 1)
        masks = codec.masks(tick.rows) if codec.mask_size else [None] * len(tick.rows)
        actions = np.array([resolved.actions.random(rng, mask) for mask in masks])
        began = time.perf_counter()
        tick = world.step(actions)
        play.seconds += time.perf_counter() - began
        play.steps += tick.steps
        play.records += tick.records.values()
        if world.env.episode_index == 0 and len(trace) < _REPLAY_TICKS:
            trace.append((actions, tick))
    return trace


def _same(first: Tick, second: Tick) -> bool:
    return all(np.array_equal(a, b) for a, b in zip(first[:5], second[:5], strict=True))
