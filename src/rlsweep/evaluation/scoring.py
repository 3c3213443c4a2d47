"""Plays evaluation episodes and reports their returns."""

import math
import zlib
from collections.abc import Callable, Iterable
from typing import Any

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.seeds import Stream, generator, global_random_state_kept, seed_global_random_state
from rlsweep.evaluation.agents import score_agents
from rlsweep.networks.policy import Policy


def score(
    policy: Policy,
    env: SeededEnv,
    episodes: Iterable[int],
    after_step: Callable[[], None] | None = None,
    sample: bool = False,
) -> list[dict[str, Any]]:
    """A row for each episode index: its return, its length and the recorded info.

    An episode depends on its index alone, so the indexes may be split over processes in any way.
    ``after_step`` is called after each reset and each step. Actions are greedy unless ``sample``.
    """
    with global_random_state_kept():
        if env.resolved.facts.kind == "many_agents":
            return score_agents(policy, env, list(episodes), after_step, sample)
        return [_play(policy, env, index, after_step, sample) for index in episodes]


def _play(
    policy: Policy, env: SeededEnv, index: int, after_step: Callable[[], None] | None, sample: bool
) -> dict[str, Any]:
    # This makes scores repeatable even for an env that draws from the global generators.
    seed_global_random_state(env.seed(index))
    codec = env.resolved.observations
    rows = codec.empty(1)
    row, floats, done = env.reset(index, rows[0]), codec.floats(rows[0]), False
    state = policy.initial_state(1)
    rng = generator(env.seed(index), Stream.ACTIONS) if sample else None
    trajectory = 0  # Equal returns do not prove that two episodes were the same.
    while True:
        trajectory = zlib.crc32(row.data, trajectory)
        if after_step:
            after_step()
        if done:
            totals = {"episode_return": env.episode_return, "episode_length": env.episode_length}
            return {"trajectory": trajectory} | env.recorded() | totals
        if not math.isfinite(floats @ floats):
            env.require_finite(row)
        noise = None if rng is None else policy.head.noise(rng, 1)
        actions, _, state = policy.act(rows, noise, state)
        done = any(env.step(actions[0], row)[2:])
