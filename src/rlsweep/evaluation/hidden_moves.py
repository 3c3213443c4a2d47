"""Whether a player of a turn-based game is meant to know what the others have played."""

from itertools import islice
from typing import Any

import numpy as np

from rlsweep.envs.adapters.multi_agent import MultiAgentEnv
from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.adapters.vec_env import Sampler, TimeStep
from rlsweep.envs.seeds import seed_global_random_state

_GAMES, _TURNS = 16, 24


def hides_moves(env: SeededEnv, agent: str) -> bool:
    """Whether other moves by the others can leave ``agent`` with the same observations.

    So it is in rock-paper-scissors played in turns. Each random game here has the same seed, and
    the agent's own draws, so that only the others' moves tell them apart.
    """
    known: dict[tuple[bytes, ...], tuple[bytes, ...]] = {}
    for game in range(_GAMES):
        for seen, moves in _histories(env, env.resolved.facts.agents.index(agent), game):
            if known.setdefault(seen, moves) != moves:
                return True
    return False


def _histories(
    env: SeededEnv, agent: int, game: int
) -> list[tuple[tuple[bytes, ...], tuple[bytes, ...]]]:
    """For each turn of the agent: its observations so far, and the others' moves."""
    own, others = np.random.default_rng(_GAMES), np.random.default_rng(game)
    seen: list[bytes] = []
    moves: list[bytes] = []
    found = []

    def act(step: TimeStep) -> Any:
        is_own = step.acts & (step.agents == agent)
        rng = own if is_own.any() else others
        actions = env.resolved.padding.random_actions(rng, step.obs, step.agents)
        if is_own.any():
            seen.append(step.obs[is_own].tobytes())
            found.append((tuple(seen), tuple(sorted(moves))))
        else:
            moves.append(actions[step.acts].tobytes())
        return actions

    seed_global_random_state(env.seed(0))
    for step in islice(Sampler(MultiAgentEnv(env)).run(act), _TURNS):
        if step.over:
            break
    return found
