"""Deep deterministic policy gradient (Lillicrap et al. 2016): TD3 without its three changes."""

from typing import ClassVar

from rlsweep.algorithms.actor_critic import defaults, derive
from rlsweep.algorithms.base import Algorithm
from rlsweep.algorithms.td3 import TD3, DeterministicParams


class DDPGParams(DeterministicParams):
    critics: ClassVar[int] = 1
    policy_delay: ClassVar[int] = 1
    target_noise: ClassVar[float] = 0.0
    target_noise_clip: ClassVar[float] = 0.0


DDPG = Algorithm(
    DDPGParams,
    defaults(exploration_noise=0.2),
    ("box",),
    TD3.agent,
    derive=derive,
    needs_bounds=True,
    original_params=TD3.original_params,
)
