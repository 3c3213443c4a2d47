"""What went wrong in a competitive game. docs/diagnosis.md gives each rule.

Return in training says nothing there: a policy that gets stronger meets a stronger opponent. So
these rules go by the rating and by games against other players.
"""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import pandas as pd
from scipy import special

from rlsweep.analysis import remedies
from rlsweep.analysis.estimates import ALPHA
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.games import Tally, against, against_trials, has_stakes, margins, opponents
from rlsweep.analysis.roles import role_scores
from rlsweep.analysis.significance import exceeds
from rlsweep.analysis.symptoms import Case, Seed, lessons_left, no_reward
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults
from rlsweep.analysis.wording import quoted
from rlsweep.results.trends import Moments
from rlsweep.spec.settings import RANDOM

LEAST_SIDE_GAP = 0.25
"""Between two sides' win rates."""


class Rating(NamedTuple):
    env_steps: int
    value: float
    error: float

    def exceeds(self, other: "Rating", tests: int = 1) -> bool:
        margin = special.ndtri(1 - ALPHA / 2 / tests) * math.hypot(self.error, other.error)
        return bool(self.value - other.value > margin)


_RANDOM_PLAY = Rating(0, 0.0, 0.0)


def never_decided(case: Case) -> Finding | None:
    """Evenly matched players can draw every game, so the games against random play must agree."""
    games = against(case.result, RANDOM)
    return no_reward(case) if games["episode_return"].nunique() == 1 else None


def no_better_than_random(case: Case) -> Finding | None:
    tally = Tally.of(against(case.result, RANDOM))
    if tally is None or _beats_random(case.result):
        return None
    text = "is not clearly better than random play: {tally} of {tally.games:#game} against it."
    if has_stakes([case.result]):
        text = "is not clearly better than random play, over {tally.games:#game} against it."
    advice = remedies.nothing_learned(case.result)
    if any(_beats_random(other) for other in case.baselines if other.name != RANDOM):
        return case.finding("no_better_than_random", text, advice, tally=tally)
    advice.append("But in some games, such as rock-paper-scissors, nothing beats random play.")
    return case.finding("even_with_random", text, advice, tally=tally)


def rating_fell(case: Case) -> Finding | None:
    def peak(seed: Seed) -> Rating:
        return max(_ratings(seed), key=lambda rating: rating.value)

    def fell(seed: Seed) -> bool:
        high, last, tests = peak(seed), _ratings(seed)[-1], len(seed.ratings) * len(case.seeds)
        rose = high.exceeds(_RANDOM_PLAY, tests)
        return rose and last.value < 0.75 * high.value and high.exceeds(last, tests)

    if not (hit := [seed for seed in case.seeds if seed.ratings and fell(seed)]):
        return None
    return case.finding(
        "collapsed",
        "got weaker again ({among}, its rating reached {peak.value:.0f} by {peak.env_steps:,} "
        "steps and ended at {last:.0f}).",
        f"Try {remedies.smaller_updates(case.result)}.",
        hit,
        peak=peak(hit[0]),
        last=_ratings(hit[0])[-1].value,
    )


def still_improving(case: Case) -> Finding | None:
    """One seed's ratings are too noisy to show a rise, so the seeds are averaged."""

    def mean_at(share: float) -> Rating:
        steps, values, errors = zip(*(_at(curve, share) for curve in curves), strict=True)
        return Rating(max(steps), fmean(values), math.hypot(*errors) / len(errors))

    if not (curves := [_ratings(seed) for seed in case.seeds if seed.ratings]):
        return None
    half, late, last = map(mean_at, (0.5, 0.8, 1))
    rose = last.value - half.value > last.value / 4 > 0 and last.exceeds(half)
    if not rose or last.value - late.value < last.value / 20:
        return None
    return case.finding(
        "still_improving",
        "was still improving when its {steps:,} steps ran out (its rating rose from "
        "{half:.0f} to {last:.0f} in the second half).",
        f"Try {remedies.more_steps(case.result)}.",
        steps=case.result.variant.steps,
        half=half.value,
        last=last.value,
    )


GAME_RULES = (never_decided, lessons_left, rating_fell, no_better_than_random, still_improving)


def game_notes(table: Table) -> list[Finding]:
    """What is worth knowing of each game's top variant, and is no fault."""
    leaders = [r.contenders[0] for r in table.rankings if r.contenders and r.contenders[0].is_game]
    return [note for best in leaders for note in (*_uneven_sides(best), *_plateau(table, best))]


def _uneven_sides(result: VariantResults) -> Iterator[Finding]:
    """Sides of different roles are not expected to win alike."""
    groups = {quoted(name): against(result, name) for name in opponents(result)}
    groups["the other trials"] = against_trials(result)
    gaps = []
    for name, games in groups.items():
        wins = {side: _moments(own["outcome"].eq("win")) for side, own in games.groupby("side")}
        if len(order := sorted(wins, key=lambda side: -wins[side].mean)) > 1:
            high, low = wins[order[0]], wins[order[-1]]
            if high.mean - low.mean >= LEAST_SIDE_GAP and exceeds(high, low, len(groups)):
                gaps.append((name, (order[0], order[-1]), (high.mean, low.mean)))
    if gaps and not role_scores(result):
        name, sides, rates = max(gaps, key=lambda gap: gap[2][0] - gap[2][1])
        text = "The side matters: against {opponent}, {best} wins {rates[0]:percent} as "
        text += "{sides[0]:quoted} and {rates[1]:percent} as {sides[1]:quoted}."
        yield Finding("uneven_sides", text, best=result, opponent=name, sides=sides, rates=rates)


def _plateau(table: Table, result: VariantResults) -> Iterator[Finding]:
    def flat(ratings: list[Rating]) -> bool:
        half, last = _at(ratings, 0.5), ratings[-1]
        near = abs(last.value - half.value) < last.value / 10
        return len(ratings) > 3 and near and last.exceeds(_RANDOM_PLAY)

    summaries = (table.stored.manifests[trial["trial"]].summary for trial in result.finished)
    curves = [[Rating(*point) for point in summary.ratings] for summary in summaries]
    if 2 * sum(flat(curve) for curve in curves if curve) > len(curves):
        text = "The rating of {best} stopped rising: most seeds had reached theirs by half-way."
        yield Finding("plateau", text, best=result)


def _beats_random(result: VariantResults) -> bool:
    """Over its seeds, or in any one of them."""
    games = against(result, RANDOM)
    if not (gains := margins(result, games)):
        return False
    seeds = [_moments(own["margin"]) for _, own in games.groupby("seed")]
    ahead = (exceeds(seed, Moments(seed.n, 0.0, 0.0), len(seeds)) for seed in seeds)
    return gains.difference().sign > 0 or any(ahead)


def _ratings(seed: Seed) -> list[Rating]:
    return [Rating(*point) for point in seed.ratings]


def _at(ratings: list[Rating], share: float) -> Rating:
    """The one nearest to this share of the run."""
    return min(ratings, key=lambda rating: abs(rating.env_steps - share * ratings[-1].env_steps))


def _moments(values: pd.Series) -> Moments:
    return Moments(len(values), float(values.mean()), float(values.astype(float).var()))
