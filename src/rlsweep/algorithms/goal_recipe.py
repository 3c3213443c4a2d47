"""The defaults that suit a goal env, for every algorithm with a replay buffer."""

from rlsweep.algorithms.base import Derived, TaskFacts
from rlsweep.algorithms.discount import GAMMA, fifth_of


def goal_defaults(task: TaskFacts) -> dict[str, Derived]:
    if task.goals is None:
        return {}
    if task.goals.problem:
        return {"params.hindsight": Derived(False, task.goals.problem)}
    gamma = min(GAMMA, fifth_of(task.time_limit or 0))
    return {
        "params.hindsight": Derived(True, "the env has goals and compute_reward"),
        "params.gamma": Derived(gamma, "hindsight brings the rewards near"),
    }
