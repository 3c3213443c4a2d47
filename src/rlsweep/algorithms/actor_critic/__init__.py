"""What SAC, TD3 and DDPG share: an actor, critics with slowly moving targets, and replay."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from rlsweep.algorithms.base import Derived, ReplayParams, TaskFacts
from rlsweep.algorithms.discount import GAMMA, episode_gamma
from rlsweep.algorithms.goal_recipe import goal_defaults
from rlsweep.algorithms.schedules import falling_lr
from rlsweep.values import Number

_NUM_ENVS = 16
_LEAST_WARMUP, _MOST_WARMUP = 1000, 10_000


class ActorCriticParams(ReplayParams):
    critics: ClassVar[int] = 2
    tau: Annotated[Number, Field(gt=0, le=1)]
    noise_correlation: Annotated[Number, Field(ge=0, lt=1)]

    @property
    def network_counts(self) -> tuple[int, int]:
        return 1 + self.critics, self.critics


def defaults(**params: Any) -> dict[str, Any]:
    shared = {
        "steps_per_round": 64,
        "minibatch_size": 128,
        "lr": 2e-3,
        "gamma": GAMMA,
        "grad_clip": None,
        "hiddens": [64, 64],
        "activation": "relu",
        "normalize_observations": True,
        "observation_epsilon": 0.0,
        "normalize_rewards": True,
        "updates_per_step": 0.5,
        "buffer_size": 1_000_000,
        "learning_starts": _LEAST_WARMUP,
        "n_step": 3,
        "prioritized": False,
        "prioritized_beta": 1.0,
        "td_loss": "mse",
        "hindsight": False,
        "tau": 0.01,
        "noise_correlation": 0.9,
    }
    return {"num_envs": _NUM_ENVS, "params": shared | params}


def derive(task: TaskFacts) -> dict[str, Derived]:
    derived = {"params.lr": falling_lr(task)}
    if (warmup := _warmup(task)).value > _LEAST_WARMUP:
        derived["params.learning_starts"] = warmup
    # Critics bootstrap every few steps, so their errors add up over a long horizon.
    if (gamma := episode_gamma(task)) and gamma.value < GAMMA:
        derived["params.gamma"] = gamma
    if task.goals:
        derived["params.hiddens"] = Derived([128] * 3, "one policy has to reach every goal")
    return derived | goal_defaults(task)


def _warmup(task: TaskFacts) -> Derived:
    """Once learning starts the noise shrinks, so a distant reward has to be met before that."""
    length = task.time_limit or task.random_play().episode_length
    whole_episodes, most = _NUM_ENVS * (length or task.steps), min(task.steps // 5, _MOST_WARMUP)
    if whole_episodes <= most:
        return Derived(whole_episodes, f"{_NUM_ENVS} episodes of {length:,} steps take that long")
    return Derived(most, f"episodes are long for a budget of {task.steps:,} steps")
