"""The algorithms that an experiment may name, and the choice among them."""

from collections.abc import Sequence

from rlsweep.algorithms.base import Algorithm, Derived, TaskFacts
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
AUTO = "auto"
# With more, PPO has steps enough on most of the benchmark's tasks, and is through them sooner.
_MOST_OFF_POLICY_STEPS = {"dqn": 150_000, "sac": 100_000}


def off_policy_choices(action_kind: str) -> list[str]:
    """Those that ``auto`` may choose for these actions, and that keep a replay buffer."""
    return [name for name in _MOST_OFF_POLICY_STEPS if action_kind in ALGORITHMS[name].actions]


def choose_algorithm(task: TaskFacts, able: Sequence[str]) -> Derived:
    """One of those ``able`` to train this env with the user's settings, in the registry's order.

    A small budget is taken to mean that steps are costly, which no timing could show repeatably.
    """
    if "ppo" not in able or len(able) == 1:
        which = "the only one" if len(able) == 1 else "the first choice of those"
        return Derived(able[0], f"it is {which} that can take these actions and settings")
    if task.goals and not task.goals.problem and not task.observations.cameras:
        for name in _MOST_OFF_POLICY_STEPS:
            if name in able:
                return Derived(name, "it can replay a goal env's episodes with hindsight")
    if task.kind != "single":
        return Derived("ppo", "it makes the most of an env that gives many steps at once")
    if task.observations.cameras:
        return Derived("ppo", "it needs the fewest passes over images, and stores none")
    for name, most_steps in _MOST_OFF_POLICY_STEPS.items():
        if name in able and task.steps <= most_steps:
            return Derived(name, f"replay makes the most of a budget of {task.steps:,} steps")
    return Derived("ppo", f"it is the quickest way through {task.steps:,} steps")
