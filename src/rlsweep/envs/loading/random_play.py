"""What a fixed number of random steps shows of an env. No clock ends it, so settings may follow."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rlsweep.envs.loading.probe import play_calls
from rlsweep.envs.loading.resolve import LOAD_TIMEOUT_S
from rlsweep.envs.loading.resolved import ResolvedEnv
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import RandomPlay
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.watchdog import Watch, close_env


@dataclass
class _Trajectory:
    """One agent's part of an episode. Summed over agents, a zero-sum game's rewards vanish."""

    rewards: list[float] = field(default_factory=list)
    terminated: bool = False
    truncated: bool = False


def random_play(resolved: ResolvedEnv, steps: int, timeout_s: float | None) -> RandomPlay:
    """It stops at the env's first fault, which the check meets too, and explains."""
    trajectories: dict[tuple[int, Any], _Trajectory] = {}
    watch = Watch(timeout_s or LOAD_TIMEOUT_S)
    try:
        with global_random_state_kept(), cut_short(0), suppress(Exception, SystemExit):
            seed_global_random_state(0)
            with watch.call():
                env = resolved.make()
            try:
                episode = None
                for call in play_calls(
                    env, watch, resolved.observations, resolved.actions, resolved.roles
                ):
                    for agent, _, reward, terminated, truncated, _ in call.reports:
                        if own := trajectories.get((call.episode, agent)):
                            own.rewards.append(float(np.asarray(reward).item()))
                            own.terminated, own.truncated = bool(terminated), bool(truncated)
                        else:  # No action led to its first observation.
                            trajectories[call.episode, agent] = _Trajectory()
                    steps -= call.episode == episode  # An episode's first call is its reset.
                    episode = call.episode
                    if steps <= 0:
                        break
            finally:
                close_env(env, watch)
    finally:
        watch.stop()
    played = [own for own in trajectories.values() if own.rewards]
    return _summary(played) if played else RandomPlay()


def _summary(played: list[_Trajectory]) -> RandomPlay:
    ended = [own for own in played if own.terminated or own.truncated]
    lengths = [len(own.rewards) for own in ended]
    rewards = np.nan_to_num(np.concatenate([own.rewards for own in played]), posinf=0, neginf=0)
    [(_, commonest)] = Counter(rewards.astype(np.float32).tolist()).most_common(1)
    return RandomPlay(
        steps=len(rewards),
        episodes=len(ended),
        episode_length=round(sum(lengths) / len(ended)) if ended else None,
        terminated=sum(own.terminated for own in ended),
        reward_mean=_rounded(rewards.mean()),
        reward_std=_rounded(rewards.std()),
        reward_density=_rounded(1 - commonest / len(rewards)),
    )


def _rounded(value: float) -> float:
    """To two digits, on which machines agree."""
    return float(f"{value:.2g}")
