"""PPO's defaults where agents compete. They take the place of those for any task.

Without an entropy bonus, self-play narrows to a few lines of play and goes in circles among them.
With one, it has a single fixed point, which lies nearer an equilibrium as the bonus falls.
"""

import math

from rlsweep.algorithms.base import Derived, TaskFacts

_UNKNOWN_MOVES = 500


def game_defaults(task: TaskFacts, lr: float, end: int, steps_per_round: int) -> dict[str, Derived]:
    """``lr`` is the first rate, and schedules reach their last value at ``end`` steps."""
    noisy = "a game's result says little about any one move"
    found = {
        "params.num_epochs": Derived(4, noisy),
        "params.minibatch_size": Derived(steps_per_round // 8, noisy),
    }
    found |= _for_best_moves(task) if task.perfect_information else _for_mixing(task, lr, end)
    if task.actions.continuous:  # A Gaussian's entropy has no limit, so its spread would only grow.
        del found["params.entropy_coeff"]
    return found


def _for_best_moves(task: TaskFacts) -> dict[str, Derived]:
    """The policy plays its top move in the end, so training may explore throughout."""
    tactics = "one piece can turn a position, which a small smooth network cannot tell"
    return {
        "params.entropy_coeff": Derived(
            _entropy(0.3, task, up_to_moves=10),
            "nothing is hidden, and varied games teach the best reply to every line of play",
        ),
        "params.gae_lambda": Derived(0.8, "a position's value says more than how one game ended"),
        "params.hiddens": Derived([128, 128], tactics),
        "params.activation": Derived("relu", tactics),
    }


def _for_mixing(task: TaskFacts, lr: float, end: int) -> dict[str, Derived]:
    """The probabilities are the strategy, so they have to come to rest."""
    bonuses = ((0, 0.3), (end * 3 // 10, 0.13), (end, 0.08))
    # The average of a long run moves slowly, and a strong pull would hold learning back with it.
    pull = _rounded(0.2 * min(1, 1_000_000 / end))
    return {
        "params.entropy_coeff": Derived(
            [[step, _entropy(coeff, task, up_to_moves=2)] for step, coeff in bonuses],
            "the agents do not see all that the others do, and a predictable one is exploited",
        ),
        "params.lr": Derived(
            [[0, lr], [end // 2, 0.3 * lr], [end, lr / 10]],
            f"a mixed strategy settles if its steps shrink over the {end:,} steps",
        ),
        "params.magnet": Derived(
            [[0, 0.0], [end // 2, _rounded(pull / 10)], [end, pull]],
            "self-play circles around a mixed strategy, and past weights average out nearer to it",
        ),
    }


def _entropy(coeff: float, task: TaskFacts, up_to_moves: int) -> float:
    """Advantages are standardised, and in a longer game one move makes less of their spread."""
    moves = task.random_play().episode_length or task.time_limit or _UNKNOWN_MOVES
    return _rounded(coeff * min(1, math.sqrt(up_to_moves / moves)))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
