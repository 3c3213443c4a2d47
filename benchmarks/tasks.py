"""The tasks that the defaults are measured on.

A score with a ``zoo_steps`` is from the RL Baselines3 Zoo's benchmark.md: one tuned run, played
greedily, on LunarLander-v2 and MuJoCo's v3. Each other score says where it is from.
"""

import math
from dataclasses import dataclass, field
from pathlib import Path

ENVS = Path(__file__).parents[1] / "envs"


@dataclass(frozen=True)
class Task:
    env: str
    algorithm: str
    steps: int
    score: float
    zoo_steps: int | None = None
    idle: float = -math.inf
    """The return of doing nothing, where that may beat random play."""
    env_settings: dict = field(default_factory=dict)

    def experiment(self, **more):
        basics = {"env": self.env, "algorithm": self.algorithm, "steps": self.steps}
        return basics | self.env_settings | more


def shipped(file):
    return {"imports": [str(ENVS / file)]}


# Its observation also holds the mission as a sentence.
MINIGRID = {
    "imports": ["minigrid"],
    "wrappers": [{"FilterObservation": {"filter_keys": ["image", "direction"]}}],
}
CAR, K, M = "MountainCarContinuous-v0", 1000, 1_000_000

TUNING = {
    "swimmer-ppo": Task("Swimmer-v5", "ppo", 200 * K, 281.6, M),
    # The optimum, by value iteration.
    "taxi-ppo": Task("Taxi-v3", "ppo", 300 * K, 7.93, idle=-200),
    "taxi-dqn": Task("Taxi-v3", "dqn", 150 * K, 7.93, idle=-200),
    "door-key-ppo": Task(
        "MiniGrid-DoorKey-5x5-v0", "ppo", 100 * K, 0.964, 100 * K, env_settings=MINIGRID
    ),
    "lunar-lander-dqn": Task("LunarLander-v3", "dqn", 100 * K, 154.4, 100 * K),
    "mountain-car-dqn": Task("MountainCar-v0", "dqn", 120 * K, -100.8, 120 * K),
    "continuous-car-sac": Task(CAR, "sac", 20 * K, 94.7, 50 * K, idle=0),
    "continuous-car-ppo": Task(CAR, "ppo", 20 * K, 88.3, 20 * K, idle=0),
    "pendulum-sac": Task("Pendulum-v1", "sac", 12 * K, -157.0, 20 * K),
    "pendulum-ppo": Task("Pendulum-v1", "ppo", 100 * K, -172.2, 100 * K),
    "cartpole-ppo": Task("CartPole-v1", "ppo", 50 * K, 500, 100 * K),
    "cartpole-dqn": Task("CartPole-v1", "dqn", 50 * K, 500, 50 * K),
    # The shortest path. The env has no time limit of its own.
    "cliff-dqn": Task(
        "CliffWalking-v1", "dqn", 30 * K, -13, idle=-200, env_settings={"max_episode_steps": 200}
    ),
    # Straight to the target: 8 steps that pay 1 each, and 200 for the hit.
    "arm-ppo": Task("SixAxisArm-v0", "ppo", 50 * K, 208, env_settings=shipped("arm.py")),
}
# No default was chosen by these.
SET_ASIDE = {
    "hopper-ppo": Task("Hopper-v5", "ppo", 150 * K, 2410.4, M),
    "lunar-lander-ppo": Task("LunarLander-v3", "ppo", 300 * K, 242.1, M),
    "mountain-car-ppo": Task("MountainCar-v0", "ppo", 200 * K, -110.4, M),
    "acrobot-dqn": Task("Acrobot-v1", "dqn", 100 * K, -76.6, 100 * K),
    # Gymnasium's reward threshold.
    "reacher-sac": Task("Reacher-v5", "sac", 20 * K, -3.75),
    # The optimum within the time limit, by value iteration.
    "frozen-lake-dqn": Task("FrozenLake-v1", "dqn", 50 * K, 0.744),
    # The optimum: shortest job first.
    "scheduler-ppo": Task(
        "Scheduler-v0", "ppo", 50 * K, 9.98, env_settings=shipped("scheduler.py")
    ),
    # The goal's reward.
    "dungeon-dqn": Task("Dungeon-v0", "dqn", 10 * K, 50, env_settings=shipped("dungeon.py")),
}
TASKS = TUNING | SET_ASIDE
