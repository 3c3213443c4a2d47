"""Deep Q-learning (Mnih et al. 2015), with double Q, dueling heads and n-step returns."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from rlsweep.algorithms.base import (
    Algorithm,
    Amount,
    Derived,
    ReplayParams,
    Stock,
    TaskFacts,
    original_replay_params,
)
from rlsweep.algorithms.goal_recipe import goal_defaults
from rlsweep.algorithms.schedules import budget, falling_lr, schedule_steps
from rlsweep.values import Positive, Schedule, levels

_UPDATES_PER_STEP, _LEAST_UPDATES = 0.125, 8000


def _probability(setting: Any) -> Any:
    if max(levels(setting)) > 1:
        raise ValueError("is a probability, so it cannot be over 1.\nGive values from 0 to 1.")
    return setting


class DQNParams(ReplayParams):
    target_update_steps: Positive
    epsilon: Annotated[Schedule, AfterValidator(_probability)]
    max_hold: Annotated[Positive, Field(le=100_000)] | None
    cut_n_step: bool
    double_q: bool
    dueling: bool

    @property
    def network_counts(self) -> tuple[int, int]:
        return 1, 1


def derive(task: TaskFacts) -> dict[str, Derived]:
    steps = schedule_steps(task)
    derived = {
        "params.lr": falling_lr(task),
        "params.epsilon": Derived([[0, 1.0], [steps // 5, 0.05]], budget(task)),
    }
    if (updates := min(0.5, round(_LEAST_UPDATES / steps, 2))) > _UPDATES_PER_STEP:
        derived["params.updates_per_step"] = Derived(updates, budget(task))
    if all(part.kind == "one_hot" for part in task.observations.parts):
        # Dividing by the deviation would magnify the rarest values the most.
        derived["params.normalize_observations"] = Derived(False, "every input is 0 or 1")
    return derived | goal_defaults(task)


DQN = Algorithm(
    DQNParams,
    defaults={
        "num_envs": 16,
        "params": {
            "steps_per_round": 64,
            "minibatch_size": 128,
            "lr": [[0, 2e-3], [30_000, 2e-3], [100_000, 1e-4]],
            "gamma": 0.99,
            "grad_clip": 10.0,
            "hiddens": [64, 64],
            "activation": "relu",
            "normalize_observations": True,
            "observation_epsilon": 0.0,
            "normalize_rewards": True,
            "updates_per_step": _UPDATES_PER_STEP,
            "buffer_size": 100_000,
            "learning_starts": 1000,
            "target_update_steps": 128,
            "epsilon": [[0, 1.0], [10_000, 0.05]],
            "max_hold": 100,
            "cut_n_step": True,
            "double_q": True,
            "dueling": True,
            "n_step": 3,
            "prioritized": False,
            "prioritized_beta": 1.0,
            "td_loss": "mse",
            "hindsight": False,
        },
    },
    actions=("discrete",),
    agent="rlsweep.algorithms.dqn.agent:DQNAgent",
    derive=derive,
    stock=Stock(
        "rlsweep.training.stock.dqn:StockDQN",
        rllib_settings={"tau": Amount, "td_error_loss_fn": Literal["huber", "mse"]},
        lacks=("max_hold", "cut_n_step", "hindsight"),
    ),
    original_params=original_replay_params("huber") | {"max_hold": None, "cut_n_step": False},
)
