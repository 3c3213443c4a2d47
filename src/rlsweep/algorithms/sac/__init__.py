"""Soft actor-critic (Haarnoja et al. 2018), with a learned temperature."""

from typing import Annotated

from pydantic import Field

from rlsweep.algorithms.actor_critic import ActorCriticParams, defaults, derive
from rlsweep.algorithms.base import Algorithm, original_replay_params
from rlsweep.values import Number


class SACParams(ActorCriticParams):
    initial_temperature: Annotated[Number, Field(gt=0)]


SAC = Algorithm(
    SACParams,
    defaults(initial_temperature=0.2),
    actions=("box",),
    agent="rlsweep.algorithms.sac.agent:SACAgent",
    derive=derive,
    needs_bounds=True,
    stochastic=True,
    soft_values=True,
    original_params=original_replay_params("huber"),
    initial_weights={"initial_temperature": "log_alpha"},
)
