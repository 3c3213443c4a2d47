"""PPO's defaults that follow from the task."""

from rlsweep.algorithms.base import Derived, TaskFacts
from rlsweep.envs.request import RandomPlay

LR, GAMMA, STEPS_PER_ROUND = 1e-3, 0.99, 2048
_SMALLEST_ROUND, _FEWEST_ROUNDS = 512, 40
# In steps: gamma is 1 - 1 / horizon.
_SHORTEST_HORIZON, _LONGEST_HORIZON = 20, 200
_LONG_EPISODE, _LONG_GAMMA = 500, 0.999
_SPARSE_DENSITY = 0.05


def derive(task: TaskFacts) -> dict[str, Derived]:
    found = {"params.lr": _lr(task), "params.steps_per_round": _steps_per_round(task)}
    if gamma := _gamma(task):
        found["params.gamma"] = gamma
        if gamma.value < GAMMA:
            found["params.gae_lambda"] = Derived(0.9, "values over a short horizon are soon right")
        elif gamma.value == _LONG_GAMMA:
            found["params.gae_lambda"] = Derived(
                0.98, "values over a long horizon are learned late"
            )
    if not task.actions.continuous and _is_unrewarded(task.random_play()):
        reason = "most steps pay nothing, and repeated choices would miss a sequence that does"
        found["params.noise_correlation"] = Derived(0.3, reason)
    return found


def _lr(task: TaskFacts) -> Derived:
    """It ends above 0, so that a trial whose budget is raised goes on learning."""
    end = max(task.steps, _FEWEST_ROUNDS * _SMALLEST_ROUND)
    reason = f"a policy settles if its steps shrink towards the end of {end:,} steps"
    return Derived([[0, LR], [end // 2, LR], [end, LR / 10]], reason)


def _steps_per_round(task: TaskFacts) -> Derived:
    size = STEPS_PER_ROUND
    while size > _SMALLEST_ROUND and size * _FEWEST_ROUNDS > task.steps:
        size //= 2
    return Derived(size, f"{task.steps:,} steps then make {-(-task.steps // size):,} rounds")


def _gamma(task: TaskFacts) -> Derived | None:
    play = task.random_play()
    # Random play that fails early says nothing of how long good play lasts.
    length = task.time_limit or (None if play.terminated else play.episode_length)
    if not length or not play.steps:
        return None
    if length > _LONG_EPISODE and not play.terminated:
        return Derived(_LONG_GAMMA, f"random play never ended an episode of {length:,} steps early")
    # A fifth of the episode, as in TD-MPC2 (Hansen et al. 2024).
    gamma = round(1 - 1 / min(max(length / 5, _SHORTEST_HORIZON), _LONGEST_HORIZON), 4)
    if gamma < GAMMA and play.reward_density < _SPARSE_DENSITY:
        return Derived(GAMMA, "the reward seldom changes, so what counts may be far off")
    return Derived(gamma, f"episodes last up to {length:,} steps")


def _is_unrewarded(play: RandomPlay) -> bool:
    """Whether the reward is nearly always 0. Any other constant has a mean beyond its spread."""
    is_sparse = play.steps > 0 and play.reward_density < _SPARSE_DENSITY
    return is_sparse and abs(play.reward_mean) <= play.reward_std
