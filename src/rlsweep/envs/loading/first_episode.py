"""The episode that loading plays, since many envs read data or import a neighbour only in one."""

import time
from bdb import BdbQuit
from collections.abc import Iterator

import gymnasium as gym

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
                if masks:
                    masks.read(result)
                    result = env.step(actions.decode(actions.random(rng, masks.mask)))
                else:
                    result = env.step(env.action_space.sample())
            yield
            if any(result[2:4]) or time.monotonic() > deadline:
                break
    except (FileNotFoundError, BdbQuit):
        raise
    except (Exception, SystemExit):
        pass  # The check meets the same fault, and explains it better.
