"""Evaluation episodes of an env with many agents."""

from collections.abc import Callable, Sequence

import numpy as np

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.worlds import ManyAgents, Record
from rlsweep.envs.seeds import Stream, generator, seed_global_random_state
from rlsweep.networks.policy import Policy

Callback = Callable[[], None] | None


def score_agents(
    policy: Policy, env: SeededEnv, episodes: Sequence[int], after_step: Callback, sample: bool
) -> list[Record]:
    """In Unity, episode n is that of the nth agent to begin: the first to end would be short."""
    world = ManyAgents(env)
    found = _play(policy, world, 0, set(episodes), after_step, sample) if world.each_alone else {}
    # One that never began, because those before it were cut, gets a reset of its own too.
    rows = [found.get(n) or _play(policy, world, n, {0}, after_step, sample)[0] for n in episodes]
    return [{key: value for key, value in row.items() if key != "terminated"} for row in rows]


def _play(
    policy: Policy,
    world: ManyAgents,
    index: int,
    wanted: set[int],
    after_step: Callback,
    sample: bool,
) -> dict[int, Record]:
    env = world.env
    seed_global_random_state(env.seed(index))
    rng, tick = generator(env.seed(index), Stream.ACTIONS), world.reset(index)
    found: dict[int, Record] = {}
    states: dict[int, np.ndarray] = {}
    last_end = 0
    while True:
        if after_step:
            after_step()
        for row, record in tick.records.items():
            key = int(tick.agents[row]) if world.each_alone else 0
            found.setdefault(key, record)
            last_end = env.episode_length if key <= max(wanted) else last_end
        if not env.resolved.time_limit and env.episode_length - last_end >= env.resolved.patience:
            cut = {key: record | {"cut": True} for key, record in world.unfinished().items()}
            return cut | found
        if wanted <= found.keys():
            return found
        agents, state = tick.agents.tolist(), policy.initial_state(len(tick.rows))
        if state is not None:
            for row, agent in enumerate(agents):
                state[row] = states.get(agent, 0.0)
        noise = policy.head.noise(rng, len(agents)) if sample else None
        actions, _, state = policy.act(tick.rows, noise, state)
        if state is not None:
            states.update(zip(agents, state, strict=True))
        tick = world.step(actions)
