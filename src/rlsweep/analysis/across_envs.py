"""Settings compared over several envs, whose raw returns say nothing about each other.

The aggregates are those of Agarwal et al. 2021 (rliable). The intervals are wider than theirs,
which cover too seldom at a few seeds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rlsweep.analysis.estimates import ALPHA, Estimate, t_quantile, variance
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.ranking import default_metric
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import Row, VariantResults, grouped
from rlsweep.analysis.wording import listing, setting

ENV_KEYS = ("env", "env_config", "max_episode_steps", "wrappers", "imports")
RESAMPLES = 1000
Scores = list[np.ndarray]
"""For each env, its normalised scores as [..., seed]."""


@dataclass(frozen=True)
class Scale:
    """The scores that count as 0 and as 1 on an env."""

    env: str
    zero: float
    one: float
    from_random: bool
    to_target: bool

    def normalised(self, scores: np.ndarray) -> np.ndarray:
        return (scores - self.zero) / ((self.one - self.zero) or 1.0)


@dataclass(frozen=True, eq=False)
class Overall:
    """One choice of settings, run on every env."""

    name: str
    scores: Scores
    scales: list[Scale]
    improvement: float | None
    """The chance that a seed of the leader beats a seed of this one on the same env."""
    improvement_interval: tuple[float, float] | None

    @property
    def envs(self) -> int:
        return len(self.scores)

    @cached_property
    def aggregates(self) -> dict[str, Estimate]:
        return {name: bootstrapped(name, self.scores) for name in AGGREGATES}

    @property
    def iqm(self) -> Estimate:
        return self.aggregates["iqm"]


def across_envs(table: Table) -> list[Overall]:
    """Best first. Settings that lack a finished trial on some env are left out."""
    results = [result for result in table.results if result.variant.phase == "sweep"]
    metric = default_metric(results)
    by_env = grouped((s for s in results if s.by_seed(metric)), lambda s: s.scope(metric))
    if len(by_env) < 2 or len(table.rankings) < 2:
        return []
    scales = [_scale(env, found, metric) for env, found in by_env.items()]
    names = shared_names(list(by_env.values()))
    runs: dict[tuple[str, ...], tuple[str, Scores]] = {}
    for name, found in grouped(names, names.__getitem__).items():
        if len(found) == len(by_env):
            scores = [e.normalised(s.values(metric)) for s, e in zip(found, scales, strict=True)]
            runs.setdefault(tuple(result.original for result in found), (name, scores))
    ranked: list[Overall] = []
    for name, scores in sorted(runs.values(), key=lambda run: -iqm(run[1])):
        chance, ends = None, None
        if ranked:
            chance = improvement(ranked[0].scores, scores)
            low, high = share_interval(np.array(chance), ranked[0].scores, scores)
            ends = float(low), float(high)
        ranked.append(Overall(name, scores, scales, chance, ends))
    return ranked


def shared_names(
    panels: Sequence[list[VariantResults]], apart: str | None = None
) -> dict[VariantResults, str]:
    """Names that are the same for the same settings on every env, and at each value of ``apart``.

    ``panels`` has the variants of each env and value. No two of one panel get the same name.
    """

    def short(result: VariantResults, kept: set[str]) -> str:
        swept = [
            f"{key.removeprefix('params.')}={setting(value)}"
            for key, value in result.variant.swept.items()
            if key in kept or (key.split(".")[0] not in (*ENV_KEYS, "algorithm") and key != apart)
        ]
        return " ".join([result.variant.algorithm] * (apart != "algorithm") + swept) or "mean"

    # Within one panel, a setting of the env can be what is compared.
    compared = {
        key
        for panel in panels
        for key in {key for result in panel for key in result.variant.swept} - {"algorithm"}
        if len({setting(result.settings.get(key)) for result in panel}) > 1
    }
    # A group may stand for an env, or for settings; only then does it belong in the name.
    ways: list[Callable[[VariantResults], str]] = [
        lambda result: short(result, set()),
        lambda result: f"{result.variant.group}: {short(result, set())}",
        lambda result: short(result, compared),
        lambda result: f"{result.variant.group}: {short(result, compared)}",
        lambda result: result.name,
    ]
    name = next(way for way in ways if all(len(set(map(way, p))) == len(p) for p in panels))
    return {result: name(result) for panel in panels for result in panel}


def overall_rows(found: list[Overall]) -> list[Row]:
    rows = []
    for overall in found:
        figures = {name: (e.mean, e.low, e.high) for name, e in overall.aggregates.items()}
        chance = overall.improvement, *(overall.improvement_interval or (None, None))
        row: Row = {"settings": overall.name, "envs": overall.envs}
        for name, values in [*figures.items(), ("probability_of_improvement", chance)]:
            row |= zip((name, f"{name}_low", f"{name}_high"), values, strict=True)
        rows.append(row)
    return rows


def overall_findings(found: list[Overall]) -> list[Finding]:
    if len(found) < 2:
        return []
    text = (
        "{best.name:quoted} leads across {best.envs} envs, with {best.iqm} against {second.iqm} "
        "for {second.name:quoted}. That is the interquartile mean, or the mean of the middle "
        "half, of normalised scores: {scale}. On the same env, a "
        "seed of the first beats a seed of the second {second.improvement:percent} of the time."
    )
    scale = normalisation(found[0].scales)
    return [Finding("across_envs", text, best=found[0], second=found[1], scale=scale)]


def normalisation(scales: list[Scale]) -> str:
    """What 0 and 1 stand for."""

    def end(known: str, stand_in: str, lacking: list[str]) -> str:
        if len(lacking) == len(scales):
            return f"each env's {stand_in}"
        return known + (f" (the {stand_in} on {listing(lacking, 3)})" if lacking else "")

    zero = end("random play", "worst seed", [s.env for s in scales if not s.from_random])
    one = end("the env's target", "best seed", [s.env for s in scales if not s.to_target])
    return f"0 is {zero} and 1 is {one}"


def iqm(envs: Scores) -> np.ndarray:
    """The mean of the middle half of scores, each env weighing the same."""
    values = np.concatenate(envs, axis=-1)
    weights = np.concatenate([np.full(e.shape[-1], 1 / e.shape[-1] / len(envs)) for e in envs])
    order = np.argsort(values, axis=-1)
    kept = np.diff(np.clip(np.cumsum(weights[order], axis=-1), 0.25, 0.75), prepend=0.25, axis=-1)
    return 2 * (np.take_along_axis(values, order, axis=-1) * kept).sum(axis=-1)


def mean(envs: Scores) -> np.ndarray:
    return np.asarray(np.mean([env.mean(axis=-1) for env in envs], axis=0))


def median(envs: Scores) -> np.ndarray:
    """The median of the envs' means."""
    return np.asarray(np.median([env.mean(axis=-1) for env in envs], axis=0))


def optimality_gap(envs: Scores) -> np.ndarray:
    """How far scores fall short of 1. Passing 1 makes up for nothing."""
    return mean([np.maximum(1 - env, 0) for env in envs])


AGGREGATES = {f.__name__: f for f in (iqm, mean, median, optimality_gap)}


def bootstrapped(aggregate: str, envs: Scores) -> Estimate:
    """A percentile bootstrap is too narrow at few seeds. This draws one seed fewer than each env
    has, which removes the bootstrap's bias in variance, and takes Student's quantile."""
    statistic = AGGREGATES[aggregate]
    seeds, value = min(map(len, envs)), float(statistic(envs))
    if seeds < 2:
        return Estimate(1, value, None)
    rng = np.random.default_rng(0)
    spread = variance(statistic([rng.choice(env, (RESAMPLES, len(env) - 1)) for env in envs]))
    half_width = t_quantile(seeds - 1) * spread**0.5 if spread else None
    least = 0 if statistic is optimality_gap else -np.inf
    return Estimate(seeds, value, half_width, (least, np.inf))


def improvement(a: Scores, b: Scores) -> float:
    """The chance that a seed of ``a`` beats one of ``b``, averaged over envs. A tie is half."""
    wins = [(np.sign(x[:, None] - y).mean() + 1) / 2 for x, y in zip(a, b, strict=True)]
    return float(np.mean(wins))


def profile(envs: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The share of runs that score above each threshold, each env weighing the same."""
    return mean([env > thresholds[:, None] for env in envs])


def share_interval(share: np.ndarray, *sides: Scores) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's interval for a share of runs, or of pairs of runs from two sides.

    Either varies at most as a binomial share of so many runs does. A bootstrap would give no
    width where every seed wins, as three seeds often do by chance.
    """
    fewest = np.min([[len(env) for env in side] for side in sides], axis=0)
    runs, z = len(fewest) ** 2 / (1 / fewest).sum(), special.ndtri(1 - ALPHA / 2)
    centre = share * runs + z**2 / 2
    half = z * np.sqrt(np.maximum(runs * share * (1 - share), 0) + z**2 / 4)
    low, high = np.clip(np.array([centre - half, centre + half]) / (runs + z**2), 0, 1)
    return low, high


def _scale(env: str, results: list[VariantResults], metric: str) -> Scale:
    seeds = np.concatenate([result.values(metric) for result in results])
    random, target = results[0].random_return, results[0].variant.target_return
    zero = random if random is not None and random < seeds.max() else float(seeds.min())
    one = target if target is not None and target > zero else float(seeds.max())
    return Scale(env, zero, one, from_random=zero == random, to_target=one == target)
