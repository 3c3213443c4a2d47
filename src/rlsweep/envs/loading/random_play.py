"""What a fixed number of random steps shows of an env. No clock ends it, so settings may follow."""

from collections import Counter
from contextlib import suppress
from itertools import groupby

import numpy as np

from rlsweep.envs.loading.probe import Row, play
from rlsweep.envs.loading.resolve import LOAD_TIMEOUT_S
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import RandomPlay
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.watchdog import Watch, close_env

_TRUNCATED = 2


def random_play(resolved: ResolvedEnv, steps: int, timeout_s: float | None) -> RandomPlay:
    """It stops at the env's first fault, which the check meets too, and explains."""
    rows: list[Row] = []
    watch = Watch(timeout_s or LOAD_TIMEOUT_S)
    try:
        with global_random_state_kept(), cut_short(0), suppress(Exception, SystemExit):
            seed_global_random_state(0)
            with watch.call():
                env = resolved.make()
            try:
                episode = None
                for row in play(env, watch, resolved.observations, resolved.actions):
                    rows += [row] * (row[0] == episode)  # An episode's first row is its reset.
                    episode = row[0]
                    if len(rows) >= steps:
                        break
            finally:
                close_env(env, watch)
    finally:
        watch.stop()
    return _summary(rows) if rows else RandomPlay()


def _summary(rows: list[Row]) -> RandomPlay:
    episodes = [list(steps) for _, steps in groupby(rows, key=lambda row: row[0])]
    ended = episodes if rows[-1][3] else episodes[:-1]
    rewards = np.nan_to_num([row[2] for row in rows], posinf=0, neginf=0)
    [(_, commonest)] = Counter(rewards.astype(np.float32).tolist()).most_common(1)
    return RandomPlay(
        steps=len(rows),
        episodes=len(ended),
        episode_length=round(sum(map(len, ended)) / len(ended)) if ended else None,
        terminated=sum(steps[-1][3] != _TRUNCATED for steps in ended),
        reward_mean=_rounded(rewards.mean()),
        reward_std=_rounded(rewards.std()),
        reward_density=_rounded(1 - commonest / len(rows)),
    )


def _rounded(value: float) -> float:
    """To two digits, on which machines agree."""
    return float(f"{value:.2g}")
