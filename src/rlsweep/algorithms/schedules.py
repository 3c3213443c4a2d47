"""The schedules that the off-policy algorithms derive from the budget."""

from rlsweep.algorithms.base import Derived, TaskFacts


def schedule_steps(task: TaskFacts) -> int:
    """A folder keeps its schedules, so those of a quick first try must leave time to learn."""
    return max(task.steps, 10_000)


def budget(task: TaskFacts) -> str:
    return f"the budget is {task.steps:,} steps"


def falling_lr(task: TaskFacts) -> Derived:
    """A rate that learns quickly also unlearns, and is too coarse for the last of the score."""
    steps = schedule_steps(task)
    return Derived([[0, 2e-3], [min(steps // 2, 30_000), 2e-3], [steps, 1e-4]], budget(task))
