"""The episode that loading plays, since many envs read data or import a neighbour only in one."""

import time
from bdb import BdbQuit
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from rlsweep.envs.adapters.foreign import has_many_agents
from rlsweep.envs.adapters.masks import MaskReader
from rlsweep.envs.seeds import Stream, generator
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.watchdog import Watch

_MOST_STEPS, _BUDGET_S = 2000, 2.0


def play_an_episode(
    env: gym.Env, watch: Watch, observations: ObservationCodec, actions: ActionCodec
) -> Iterator[None]:
    """Yields after each step."""
    masks = MaskReader(env, observations, actions) if observations.mask_size else None
    rng = generator(0, Stream.CHECK)
    try:
        with watch.call():
            result: tuple = env.reset(seed=0)
        env.action_space.seed(0)
        deadline = time.monotonic() + _BUDGET_S
        for _ in range(_MOST_STEPS):
            with watch.call():
                if has_many_agents(env):
                    result = env.step(_for_each_agent(result[0], masks, actions, rng))
                elif masks:
                    masks.read(result)
                    result = env.step(actions.decode(actions.random(rng, masks.mask)))
                else:
                    result = env.step(env.action_space.sample())
            yield
            if (
                any(result[1:] if has_many_agents(env) else result[2:4])
                or time.monotonic() > deadline
            ):
                break
    except (FileNotFoundError, BdbQuit):
        raise
    except (Exception, SystemExit):
        pass  # The check meets the same fault, and explains it better.


def _for_each_agent(
    reports: Any, masks: MaskReader | None, actions: ActionCodec, rng: Any
) -> dict[Any, Any]:
    chosen = {}
    for agent, *result in reports:
        if not any(result[2:4]):
            if masks:
                masks.read(result)
            chosen[agent] = actions.decode(actions.random(rng, masks.mask if masks else None))
    return chosen
