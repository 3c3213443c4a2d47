"""Proximal policy optimisation (Schulman et al. 2017)."""

import math
from fractions import Fraction
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool

from rlsweep.algorithms.base import (
    Algorithm,
    Amount,
    Batch,
    BatchError,
    Params,
    Share,
    Stock,
    above_zero,
)
from rlsweep.algorithms.discount import GAMMA
from rlsweep.algorithms.ppo.recipe import LR, STEPS_PER_ROUND, derive
from rlsweep.values import Number, Positive, Schedule, levels


def _at_most_one(setting: Any) -> Any:
    if max(levels(setting)) > 1:
        raise ValueError("is a share, so it cannot be over 1.\nGive values from 0 to 1.")
    return setting


class PPOParams(Params):
    num_epochs: Positive
    gae_lambda: Share
    clip_param: Annotated[Schedule, AfterValidator(above_zero)]
    entropy_coeff: Schedule
    vf_loss_coeff: Annotated[Number, Field(ge=0)]
    clip_rewards: bool
    init_std: Annotated[Number, Field(gt=0)]
    noise_correlation: Annotated[Number, Field(ge=0, lt=1)]
    target_kl: Annotated[Number, Field(gt=0)] | None
    lstm_size: Annotated[Positive, Field(le=4096)] | None
    magnet: Annotated[Schedule, AfterValidator(_at_most_one)]

    def batch(self, num_envs: int, steps: int, scale: int) -> Batch:
        if self.minibatch_size > steps:
            raise BatchError(
                f"params.minibatch_size is {self.minibatch_size}, more than the {steps} steps "
                "of a round.",
                f"Lower it to {steps} or less, or raise params.steps_per_round.",
                ("minibatch_size", "steps_per_round"),
            )
        updates = Fraction(math.ceil(self.num_epochs * steps / self.minibatch_size))
        return Batch(num_envs * scale, steps * scale, self.minibatch_size * scale, updates)

    def fitted(self, written: Any) -> Params:
        if "minibatch_size" not in written:
            update = {"minibatch_size": min(self.minibatch_size, self.steps_per_round)}
        elif "steps_per_round" not in written:
            # A round that was shrunk for a small budget still has to hold the user's minibatch.
            least = min(self.minibatch_size, STEPS_PER_ROUND)
            update = {"steps_per_round": max(self.steps_per_round, least)}
        else:
            update = {}
        return self.model_copy(update=update)

    @property
    def memory_size(self) -> int:
        return self.lstm_size or 0

    @property
    def network_counts(self) -> tuple[int, int]:
        return 2, 0


PPO = Algorithm(
    PPOParams,
    defaults={
        "num_envs": 16,
        "params": {
            "steps_per_round": STEPS_PER_ROUND,
            "minibatch_size": 128,
            "lr": LR,
            "gamma": GAMMA,
            "grad_clip": 0.5,
            "hiddens": [64, 64],
            "activation": "tanh",
            "normalize_observations": True,
            "observation_epsilon": 0.0,
            "num_epochs": 10,
            "gae_lambda": 0.95,
            "clip_param": 0.2,
            "entropy_coeff": 0.0,
            "vf_loss_coeff": 0.5,
            "normalize_rewards": True,
            "clip_rewards": False,
            "init_std": 0.7,
            "noise_correlation": 0.6,
            "target_kl": None,
            "lstm_size": None,
            "magnet": 0.0,
        },
    },
    actions=("discrete", "multi_discrete", "box", "mixed"),
    agent="rlsweep.algorithms.ppo.agent:PPOAgent",
    derive=derive,
    stochastic=True,
    stock=Stock(
        "rlsweep.training.stock.ppo:StockPPO",
        rllib_settings={
            "use_kl_loss": StrictBool,
            "kl_coeff": Amount,
            "kl_target": Amount,
            "vf_clip_param": Amount,
            "use_critic": StrictBool,
        },
        lacks=("lstm_size", "target_kl", "noise_correlation", "magnet"),
    ),
    original_params={
        "init_std": 1.0,
        "noise_correlation": 0.0,
        "target_kl": None,
        "lstm_size": None,
        "observation_epsilon": 1e-8,
        "clip_rewards": True,
        "magnet": 0.0,
    },
    initial_weights={"init_std": "log_std"},
)
