"""A rating over training, from each policy's games against random play and earlier policies.

Wins against random play soon reach 100%, while games between a trial's own policies still show
progress. Bradley and Terry's model gives them one scale, which is Elo's.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

RANDOM_PLAY = -1
"""Stands for random play among policies, which go by their env steps. Its rating is 0."""
_ELO = 400 / math.log(10)

Result = tuple[int, int, int, float]
"""A player, its opponent, how many games they played, and the player's points."""
Rating = tuple[int, float, float]
"""A player, its rating and the standard error."""


def points(games: Sequence[dict[str, Any]]) -> float:
    """1 for a win and 0.5 for a draw, where all wins are by as much.

    Otherwise a game counts by its margin, since in poker the loser may well win most hands.
    """
    margins = np.array([game["margin"] for game in games])
    decided = margins[~np.isclose(margins, 0)]
    lead = decided.sum() / np.abs(decided).mean() if len(decided) else 0.0
    return float(len(games) + lead) / 2


def ratings(results: Sequence[Result]) -> list[Rating]:
    """Each pair that met is also given one draw, so a clean sweep is a finite lead."""
    import choix

    players = sorted({RANDOM_PLAY, *(player for result in results for player in result[:2])})
    index, wins = {player: n for n, player in enumerate(players)}, np.zeros((len(players),) * 2)
    for player, opponent, games, won in results:
        wins[index[player], index[opponent]] += won + 0.5
        wins[index[opponent], index[player]] += games - won + 0.5
    strengths = choix.ilsr_pairwise_dense(wins, max_iter=10_000, tol=1e-6)
    chances = 1 / (1 + np.exp(strengths[None] - strengths[:, None]))
    weights = (wins + wins.T) * chances * chances.T
    information = (np.diag(weights.sum(axis=1)) - weights)[1:, 1:]
    errors = np.sqrt(np.diag(np.linalg.inv(information)))
    return [
        (player, round(_ELO * float(lead), 1), round(_ELO * float(error), 1))
        for player, lead, error in zip(
            players[1:], strengths[1:] - strengths[0], errors, strict=True
        )
    ]


def opponents_after(count: int) -> list[int]:
    """Which of the first ``count`` policies the next one plays: the latest, and ever fewer before.

    The list holds no policy that an earlier one lacked, besides the latest.
    """
    return [count - 1, *opponents_after(count & (count - 1))] if count else []
