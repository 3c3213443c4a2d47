"""The algorithms that an experiment may name."""

from rlsweep.algorithms.base import Algorithm
from rlsweep.algorithms.dqn import DQN
from rlsweep.algorithms.ppo import PPO

ALGORITHMS: dict[str, Algorithm] = {
    "ppo": PPO,
    "dqn": DQN,
}
