"""Plays greedy episodes and reports their returns."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from rlsweep.envs.adapters.seeded import SeededEnv
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.errors import TrialError
from rlsweep.evaluation.policy import Policy

# A greedy policy can walk in a circle for ever, in an env that random play always finishes.
UNLIMITED_EPISODE_CAP = 10_000


def score(
    policy: Policy,
    slot: SeededEnv,
    episodes: Iterable[int],
    after_step: Callable[[], None] | None = None,
) -> list[dict[str, Any]]:
    """A row for each episode index: its return, its length and the recorded info.

    An episode depends on its index alone, so the indexes may be split over processes in any way.
    ``after_step`` is called after each reset and each step.
    """
    cap = None if slot.resolved.time_limit else UNLIMITED_EPISODE_CAP
    with global_random_state_kept():
        return [_play(policy, slot, index, cap, after_step) for index in episodes]


def _play(
    policy: Policy,
    slot: SeededEnv,
    index: int,
    cap: int | None,
    after_step: Callable[[], None] | None,
) -> dict[str, Any]:
    # This makes scores repeatable even for an env that draws from the global generators.
    seed_global_random_state(slot.seed(index))
    flat, done = slot.reset(index), False
    while True:
        if after_step:
            after_step()
        if done or slot.episode_length == cap:
            totals = {"episode_return": slot.episode_return, "episode_length": slot.episode_length}
            return slot.recorded() | totals
        if not np.isfinite(flat).all():
            raise _not_finite(flat, slot)
        flat, _, terminated, truncated = slot.step(policy.act(flat), flat)
        done = terminated or truncated


def _not_finite(flat: np.ndarray, slot: SeededEnv) -> TrialError:
    index = int(np.isfinite(flat).argmin())
    name = slot.resolved.observations.describe(index)
    return TrialError(f"the env gave {flat[index]} in {name} ({slot.position()}).")
