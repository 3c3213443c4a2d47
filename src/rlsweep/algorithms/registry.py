"""The algorithms that an experiment may name."""

from rlsweep.algorithms.base import Algorithm
from rlsweep.algorithms.ddpg import DDPG
from rlsweep.algorithms.dqn import DQN
from rlsweep.algorithms.ppo import PPO
from rlsweep.algorithms.sac import SAC
from rlsweep.algorithms.td3 import TD3

ALGORITHMS: dict[str, Algorithm] = {
    "ppo": PPO,
    "dqn": DQN,
    "sac": SAC,
    "td3": TD3,
    "ddpg": DDPG,
}
# For examples in messages. It takes every kind of action.
SUGGESTED = "ppo"
