"""Gaps between training, validation and test that exceed noise. docs/diagnosis.md has the rules."""

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from rlsweep.analysis.baselines import Comparison
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.paired import Gains
from rlsweep.analysis.significance import exceeds
from rlsweep.analysis.variants import VariantResults
from rlsweep.results.trends import Moments
from rlsweep.spec.settings import RANDOM

LEAST_LOSS = 0.1
"""Of what the policy gained over random play. A smaller gap may be real, but is no problem."""
MORE_VARIED = "Train on more varied episodes, or try a smaller network or fewer steps."


def training_gap(comparison: Comparison, result: VariantResults) -> Finding | None:
    """From the training env to a held-out evaluation env. No baseline plays the first."""
    trained, final = result.by_seed("train_return"), result.mean("final_return")
    start, random = result.training_random_return, result.random_return
    # Variants that train on several envs and are scored on one are likely designs of a reward.
    if result.scored_as_trained or not trained or not comparison.ranking.shares("train_return"):
        return None
    if final is None or start is None or random is None:
        return None
    level, harder = result.mean("train_return") or 0, max(0.0, start - random)
    if level <= start or level - harder - final <= LEAST_LOSS * (level - start):
        return None
    returns = result.episodes("final_return")["episode_return"]
    expected = returns.index.get_level_values("seed").map(trained).to_numpy(float) - harder
    lost = _gains(comparison, result, "final_return", expected - returns)
    tests = len(comparison.contenders)
    if lost and lost.seeds == 1:
        is_real = exceeds(gaps := _moments(expected - returns, lost), Moments(gaps.n, 0, 0), tests)
    else:
        is_real = bool(lost and _significant(lost, result.level / tests))
    if not is_real:
        return None
    return Finding(
        "overfitting",
        "{variant} seems to be overfitting its training env: it scores {trained:number} there and "
        "{final:number} on the evaluation env (random play gets {start:number} and "
        "{random:number}).",
        f"Unless that env is harder or pays less: {MORE_VARIED[0].lower()}{MORE_VARIED[1:]}",
        variant=result,
        trained=level,
        final=final,
        start=start,
        random=random,
    )


def gaps_on_test(comparison: Comparison) -> Iterator[Finding]:
    """From validation to test, for the policies that validation chose."""
    leader = comparison.leader
    chosen, tested = leader.mean("best_return"), leader.mean("test_return")
    if chosen is None or tested is None:
        return
    played = [
        b for b in comparison.baselines if b.by_seed("best_return") and b.by_seed("test_return")
    ]
    # A trained baseline may be overfitting as well.
    no_rules = RANDOM, *leader.variant.trained_baselines
    rule = next((baseline for baseline in played if baseline.name not in no_rules), None)
    random = next((baseline for baseline in played if baseline.name == RANDOM), None)
    floor = random.mean("best_return") if random else leader.random_return
    least = LEAST_LOSS * abs(chosen - (floor or 0))
    where = "its training env" if leader.scored_as_trained else "validation"
    scores = "{chosen:number} on " + where + " and {tested:number} on the test env"
    figures = {"variant": leader, "chosen": chosen, "tested": tested}
    advice = MORE_VARIED
    if not leader.scored_as_trained:
        advice = "Trust the test return, and give the evaluation env more varied episodes."
    if rule is None:
        if _fell(comparison, None, 1.0, least):
            text = "{variant} is overfitting, or the test env is harder: it scores " + scores + "."
            yield Finding("test_gap", text, "A rule under `baselines:` tells which.", **figures)
        return
    theirs = rule.mean("best_return") or 0, rule.mean("test_return") or 0
    scores += ", where {rule} scores {theirs[0]:number} and {theirs[1]:number}."
    figures |= {"rule": rule, "theirs": theirs}
    scale = 1.0
    if random and (room := theirs[0] - (floor or 0)) > 0:
        # Where good play is worth less, as in shorter episodes, a lead shrinks with no fault.
        ratio = max(0.0, theirs[1] - (random.mean("test_return") or 0)) / room
        scale = min(1.0, ratio) if chosen > theirs[0] else max(1.0, ratio)
    if _fell(comparison, rule, scale, least):
        yield Finding(
            "test_gap", "{variant} is overfitting: it scores " + scores, advice, **figures
        )
    elif theirs[0] - theirs[1] > (chosen - tested) / 2 and _fell(comparison, None, 1.0, least):
        text = "The test env is harder, with no sign of overfitting: {variant} scores " + scores
        yield Finding("harder_test", text, **figures)


def _fell(comparison: Comparison, rule: VariantResults | None, scale: float, least: float) -> bool:
    """Whether the leader's return, or its lead over ``rule``, is significantly lower on test."""
    leader = comparison.leader

    def lead(column: str) -> pd.Series:
        own = leader.episodes(column)["episode_return"]
        return own - rule.episodes(column)["episode_return"].reindex(own.index) if rule else own

    before, after = scale * lead("best_return"), lead("test_return")
    a = _gains(comparison, leader, "best_return", before)
    b = _gains(comparison, leader, "test_return", after)
    drops = (before.groupby("seed").mean() - after.groupby("seed").mean()).dropna()
    if a is None or b is None or drops.empty:
        return False
    if len(drops) == 1:
        return bool(drops.iloc[0] > least) and exceeds(_moments(before, a), _moments(after, b))
    # A seed's skill is in both of its scores and cancels. The two envs' episodes add their noise.
    fall = replace(
        a,
        mean=drops.mean(),
        seeds=len(drops),
        episodes=min(a.episodes, b.episodes),
        by_seed=drops.var() / len(drops),
        by_episode=a.by_episode + b.by_episode,
        shared=a.shared + b.shared,
    )
    return fall.mean > least and _significant(fall, leader.level)


def _moments(values: pd.Series, gains: Gains) -> Moments:
    """One seed is tested on its episodes, of which those that repeat count once."""
    return Moments(gains.episodes, float(values.mean()), float(values.var()))


def _significant(fall: Gains, level: float) -> bool:
    """Only a fall is ever named, so the test is one-sided."""
    return fall.difference(2 * level).sign > 0


def _gains(
    comparison: Comparison, result: VariantResults, column: str, values: pd.Series
) -> Gains | None:
    if values.empty or not all(map(math.isfinite, values)):
        return None
    seeds = values.index.get_level_values("seed").to_numpy()
    return Gains.of(
        values.to_numpy(float), seeds, comparison.episode_labels(result, column).to_numpy()
    )
