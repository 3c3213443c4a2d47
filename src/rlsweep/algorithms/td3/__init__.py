"""Twin delayed DDPG (Fujimoto et al. 2018): two critics, a delayed actor, and noisy targets."""

from typing import Annotated

from pydantic import Field

from rlsweep.algorithms.actor_critic import ActorCriticParams, defaults, derive
from rlsweep.algorithms.base import Algorithm, original_replay_params
from rlsweep.values import Number, Positive, Schedule


class DeterministicParams(ActorCriticParams):
    exploration_noise: Schedule


class TD3Params(DeterministicParams):
    policy_delay: Positive
    target_noise: Annotated[Number, Field(ge=0)]
    target_noise_clip: Annotated[Number, Field(ge=0)]


TD3 = Algorithm(
    TD3Params,
    defaults(exploration_noise=0.2, policy_delay=2, target_noise=0.2, target_noise_clip=0.5),
    actions=("box",),
    agent="rlsweep.algorithms.td3.agent:TD3Agent",
    derive=derive,
    needs_bounds=True,
    original_params=original_replay_params("mse"),
)
