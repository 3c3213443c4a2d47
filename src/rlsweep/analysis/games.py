"""A competitive game's results: who won how often, against whom and from which side."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rlsweep.analysis.paired import Gains
from rlsweep.analysis.variants import Row, VariantResults, baseline_episodes
from rlsweep.analysis.wording import percent
from rlsweep.spec.settings import RANDOM

OUTCOMES = ("win", "draw", "loss")


@dataclass(frozen=True)
class Tally:
    """Some games from one player's view. ``win``, ``draw`` and ``loss`` are shares."""

    games: int
    win: float
    draw: float
    loss: float
    mean_return: float

    @classmethod
    def of(cls, games: pd.DataFrame) -> Self | None:
        if games.empty:
            return None
        win, draw, loss = (float(games["outcome"].eq(name).mean()) for name in OUTCOMES)
        return cls(len(games), win, draw, loss, float(games["episode_return"].mean()))

    @property
    def points(self) -> float:
        return self.win + self.draw / 2

    def __str__(self) -> str:
        return f"{percent(self.win)} won, {percent(self.draw)} drawn, {percent(self.loss)} lost"


def games_of(result: VariantResults, column: str = "final_return") -> pd.DataFrame:
    """Those of its finished trials, on the env that gives this column."""
    assert result.records is not None
    stored = result.records.stored
    if result.baseline:
        games = baseline_episodes(stored, result.variant, column)
        games = games[games["seed"].isin([trial["seed"] for trial in result.finished])]
        return games.assign(opponent=RANDOM, opponent_trial=None)
    games = result.records.matches.get(result.name, stored.matches[:0])
    return games[games["split"] == ("test" if column == "test_return" else "validation")]


def against(result: VariantResults, baseline: str, column: str = "final_return") -> pd.DataFrame:
    """Its games against a baseline or random play."""
    games = games_of(result, column)
    return games[games["opponent_trial"].isna() & (games["opponent"] == baseline)]


def against_trials(result: VariantResults) -> pd.DataFrame:
    games = games_of(result)
    return games[games["opponent_trial"].notna()]


def opponents(result: VariantResults) -> list[str]:
    """Random play, and then the baselines."""
    return list(dict.fromkeys([RANDOM, *result.variant.baselines])) if result.is_game else []


def has_stakes(results: list[VariantResults]) -> bool:
    """Whether some wins pay more than others, as in poker. A win rate can then mislead."""
    played = (games_of(result) for result in results if result.is_game)
    sizes = (games["margin"][games["outcome"] != "draw"].abs() for games in played)
    return any(not np.allclose(size, size.max()) for size in sizes)


def side_decides(games: pd.DataFrame) -> bool:
    """Whether one side nearly always gets the most, as where sides are paid on different scales."""
    wins = games["outcome"].eq("win").groupby(games["side"]).mean()
    return bool(wins.max() - wins.min() > 0.75)


def margins(result: VariantResults, games: pd.DataFrame, sign: int = 1) -> Gains | None:
    """Its return less the other sides'. A game from each side is one sample, so seats cancel."""
    if games.empty or not np.isfinite(gains := games["margin"].to_numpy(float)).all():
        return None
    sets = games.groupby(["seed", games["episode"] // len(result.variant.sides)]).ngroup()
    return Gains.of(sign * gains, games["seed"].to_numpy(), sets.to_numpy())


def mirrored(games: pd.DataFrame) -> pd.DataFrame:
    """With the opponent's outcomes and returns."""
    outcome = games["outcome"].map(dict(zip(OUTCOMES, OUTCOMES[::-1], strict=True)))
    return games.assign(outcome=outcome, episode_return=games["episode_return"] - games["margin"])


def head_to_head(result: VariantResults, other: VariantResults) -> Tally | None:
    """With two sides, the other's games against it count too, so both read the same result."""
    own, theirs = against_trials(result), against_trials(other)
    parts = [own[own["opponent"] == other.name]]
    if len(result.variant.sides) == 2:
        parts.append(mirrored(theirs[theirs["opponent"] == result.name]))
    return Tally.of(pd.concat([part for part in parts if len(part)] or parts[:1]))


def game_columns(result: VariantResults) -> Row:
    """Its part of the results table."""
    row: Row = {}
    for name in opponents(result):
        tally = Tally.of(against(result, name))
        row |= {f"{key}_rate.{name}": tally and getattr(tally, key) for key in OUTCOMES}
        row[f"return_against.{name}"] = tally and tally.mean_return
    return row
