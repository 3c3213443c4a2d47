"""Choosing between two ways to play: greedy or sampled actions, an earlier policy or the last.

The plain choice (greedy, last) stands unless episodes that chose nothing yet show the other better.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

Row = dict[str, Any]
PlayEpisodes = Callable[[range], list[Row]]
"""Plays the episodes of these indexes. Two players get the same start from the same index."""

SIGNIFICANCE = 0.05
# A lucky earlier mixed strategy may be far easier to exploit, which no score would show.
GAME_SIGNIFICANCE = 0.005


def episode_key(row: Row) -> list[float]:
    """Equal for episodes that are one and the same."""
    return [row.get("trajectory", 0), row["episode_return"]]


def is_better(challenger: Sequence[Row], incumbent: Sequence[Row]) -> bool:
    """A one-sided paired t-test of the returns. One episode shows nothing."""
    pairs = zip(challenger, incumbent, strict=True)
    gains = np.array([ours["episode_return"] - theirs["episode_return"] for ours, theirs in pairs])
    return _is_positive(gains, SIGNIFICANCE)


def is_ahead(games: Sequence[Row], sides: int, deterministic: bool = False) -> bool:
    """The same for games against the incumbent, where a deal from every side counts as one.

    Between ``deterministic`` players, an opening that comes up again counts once.
    """
    deals = [games[n : n + sides] for n in range(0, len(games), sides)]
    if deterministic:
        deals = list({str(list(map(episode_key, deal))): deal for deal in deals}.values())
    margins = np.array([sum(game["margin"] for game in deal) for deal in deals])
    return _is_positive(margins, SIGNIFICANCE if deterministic else GAME_SIGNIFICANCE)


def _is_positive(gains: np.ndarray, significance: float) -> bool:
    from scipy.special import stdtrit

    if len(gains) < 2:
        return False
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > stdtrit(len(gains) - 1, 1 - significance) * error)


def wins(
    challenger: PlayEpisodes,
    incumbent: PlayEpisodes,
    first: int,
    most: int,
    held_out: bool = False,
    chosen_on: Collection[list[float]] = (),
) -> bool:
    """Plays ``first`` episodes of each, and goes on to ``most`` only if the challenger leads.

    A ``held_out`` env stands for cases that it does not hold. So there an episode that comes up
    again counts once, and not at all if the challenger was ``chosen_on`` it.
    """
    ours, theirs = challenger(range(first)), incumbent(range(first))
    if sum(row["episode_return"] for row in ours) <= sum(row["episode_return"] for row in theirs):
        return False
    rest = range(first, max(2, most))
    pairs = list(zip(ours + challenger(rest), theirs + incumbent(rest), strict=True))
    if held_out:
        new = (pair for pair in pairs if episode_key(pair[0]) not in chosen_on)
        pairs = list({tuple(episode_key(pair[1])): pair for pair in new}.values())
    return is_better([pair[0] for pair in pairs], [pair[1] for pair in pairs])
