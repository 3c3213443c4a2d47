"""The env steps at which a trial reports and evaluates.

They never depend on ``steps``, so a trial that is continued matches one that ran longer.
"""

from rlsweep.spec.settings import Evaluation


def next_report(env_steps: int) -> int:
    return _widening(env_steps, gap=500, keep=100)


def next_evaluation(env_steps: int, evaluation: Evaluation) -> int:
    if evaluation.every is None:
        return _widening(env_steps, gap=5000, keep=8)
    return (env_steps // evaluation.every + 1) * evaluation.every


def evaluation_steps(steps: int, steps_per_round: int, evaluation: Evaluation) -> list[int]:
    """Where evaluations fall: on the first round end at or past each mark, and at the end."""
    found = [0]
    while found[-1] < steps:
        mark = min(next_evaluation(found[-1], evaluation), steps)
        found.append(-(-mark // steps_per_round) * steps_per_round)
    return found[1:]


def _widening(env_steps: int, gap: int, keep: int) -> int:
    """The next multiple of a gap that doubles whenever ``keep`` of them fit in the steps so far."""
    while env_steps >= gap * keep:
        gap *= 2
    return (env_steps // gap + 1) * gap
