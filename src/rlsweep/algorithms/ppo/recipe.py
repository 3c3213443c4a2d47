"""PPO's defaults that follow from the task."""

from rlsweep.algorithms.base import Derived, TaskFacts
from rlsweep.algorithms.discount import GAMMA, LONG_GAMMA, SPARSE_DENSITY, episode_gamma
from rlsweep.algorithms.ppo.game_recipe import game_defaults
from rlsweep.envs.request import RandomPlay

LR, STEPS_PER_ROUND = 1e-3, 2048
_SMALLEST_ROUND, _FEWEST_ROUNDS = 512, 40


def derive(task: TaskFacts) -> dict[str, Derived]:
    found = {"params.lr": _lr(task), "params.steps_per_round": _steps_per_round(task)}
    if gamma := episode_gamma(task):
        found["params.gamma"] = gamma
        if gamma.value < GAMMA:
            found["params.gae_lambda"] = Derived(0.9, "values over a short horizon are soon right")
        elif gamma.value == LONG_GAMMA:
            found["params.gae_lambda"] = Derived(0.98, "far-off values are learned late")
    if task.competitive:
        return found | game_defaults(task, LR, _schedule_end(task), _steps_per_round(task).value)
    if not task.actions.continuous and _is_unrewarded(task.random_play()):
        reason = "most steps pay nothing, and repeated choices would miss a sequence that does"
        found["params.noise_correlation"] = Derived(0.3, reason)
    return found


def _schedule_end(task: TaskFacts) -> int:
    return max(task.steps, _FEWEST_ROUNDS * _SMALLEST_ROUND)


def _lr(task: TaskFacts) -> Derived:
    """It ends above 0, so that a trial whose budget is raised goes on learning."""
    end = _schedule_end(task)
    reason = f"a policy settles if its steps shrink towards the end of {end:,} steps"
    return Derived([[0, LR], [end // 2, LR], [end, LR / 10]], reason)


def _steps_per_round(task: TaskFacts) -> Derived:
    size = STEPS_PER_ROUND
    while size > _SMALLEST_ROUND and size * _FEWEST_ROUNDS > task.steps:
        size //= 2
    return Derived(size, f"{task.steps:,} steps then make {-(-task.steps // size):,} rounds")


def _is_unrewarded(play: RandomPlay) -> bool:
    """Whether the reward is nearly always 0. Any other constant has a mean beyond its spread."""
    is_sparse = play.steps > 0 and play.reward_density < SPARSE_DENSITY
    return is_sparse and abs(play.reward_mean) <= play.reward_std
