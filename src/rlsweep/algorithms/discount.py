"""The discount factor that suits a task's episodes."""

from rlsweep.algorithms.base import Derived, TaskFacts

GAMMA = 0.99
# In steps: gamma is 1 - 1 / horizon.
_SHORTEST_HORIZON, _LONGEST_HORIZON = 20, 200
_LONG_EPISODE, LONG_GAMMA = 500, 0.999
SPARSE_DENSITY = 0.05


def fifth_of(length: int) -> float:
    """The gamma whose horizon is a fifth of an episode, as in TD-MPC2 (Hansen et al. 2024)."""
    return round(1 - 1 / min(max(length / 5, _SHORTEST_HORIZON), _LONGEST_HORIZON), 4)


def episode_gamma(task: TaskFacts) -> Derived | None:
    play = task.random_play()
    # Random play that fails early says nothing of how long good play lasts.
    length = task.time_limit or (None if play.terminated else play.episode_length)
    if not length or not play.steps:
        return None
    if length > _LONG_EPISODE and not play.terminated:
        return Derived(LONG_GAMMA, f"random play never ended an episode of {length:,} steps early")
    gamma = fifth_of(length)
    if gamma < GAMMA and play.reward_density < SPARSE_DENSITY:
        return Derived(GAMMA, "the reward seldom changes, so what counts may be far off")
    return Derived(gamma, f"episodes last up to {length:,} steps")
