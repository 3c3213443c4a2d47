"""What a competitive game, or an env with several roles, adds to the tables for people."""

import pandas as pd

from rlsweep.analysis.games import Tally, against, opponents, side_decides
from rlsweep.analysis.roles import role_scores
from rlsweep.analysis.variants import Row, VariantResults, figure
from rlsweep.analysis.wording import Cell, number, percent

KEY = {
    "won/drawn/lost": "Under `vs` is the percentage of games won/drawn/lost by each trial's "
    "{policy} policy, over all sides.",
    "stakes": "Under `vs` is the mean return of each trial's {policy} policy, over all sides.",
}
TERMS = {
    "match return": "Match return is the mean return in games among the variants' trials.",
    "rating": "The agents compete, so their return in training cannot show progress. The rating "
    "does: it is on the Elo scale, with random play at 0, and does not rank variants.",
    "random play": "Random play is what random actions earn in that role.",
}


def game_cells(result: VariantResults, stakes: bool) -> Row:
    if not result.is_game:
        return {}
    return {
        "match return": figure(result, "match_return"),
        **{f"vs {name}": _tally(against(result, name), stakes) for name in opponents(result)},
        "rating": figure(result, "rating"),
    }


def role_rows(results: list[VariantResults]) -> list[Row]:
    return [
        {
            "variant": result.name,
            "role": score.role,
            "return": score.returns.cell,
            "random play": Cell(number(score.random_return), score.random_return),
            "than random": score.verdict,
        }
        for result in results
        for score in role_scores(result)
    ]


def _tally(games: pd.DataFrame, stakes: bool) -> Cell | None:
    if (tally := Tally.of(games)) is None:
        return None
    if stakes:
        won = "" if side_decides(games) else f"{percent(tally.win)} won"
        return Cell(number(tally.mean_return), tally.mean_return, "stakes", remark=won)
    shares = (percent(share).rstrip("%") for share in (tally.win, tally.draw, tally.loss))
    return Cell("/".join(shares), tally.points, "won/drawn/lost")
