"""Settings compared over several envs, whose raw returns say nothing about each other."""

from dataclasses import dataclass

import numpy as np

from rlsweep.analysis.estimates import Estimate, t_quantile, variance
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.ranking import default_metric
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import Row, VariantResults, grouped
from rlsweep.analysis.wording import setting

ENV_KEYS = ("env", "env_config", "max_episode_steps", "wrappers", "imports")
RESAMPLES = 1000


@dataclass(frozen=True)
class Overall:
    """One choice of settings, run on every env."""

    name: str
    envs: int
    iqm: Estimate
    improvement: float | None
    """The chance that a seed of the leader beats a seed of this one on the same env."""


def across_envs(table: Table) -> list[Overall]:
    """Best first. Settings that lack a finished trial on some env are left out."""
    results = [result for result in table.results if result.variant.phase == "sweep"]
    metric = default_metric(results)
    by_env = grouped((s for s in results if s.by_seed(metric)), lambda s: s.variant.scoring_env)
    if len(by_env) < 2 or len(table.rankings) < 2:
        return []
    scales = {env: _scale(table, found, metric) for env, found in by_env.items()}
    runs: dict[tuple[str, ...], tuple[str, list[np.ndarray]]] = {}
    for name, found in _by_settings([s for same in by_env.values() for s in same]).items():
        if [result.variant.scoring_env for result in found] == list(by_env):
            normalised = [
                (result.values(metric) - floor) / span
                for result, (floor, span) in zip(found, scales.values(), strict=True)
            ]
            runs.setdefault(tuple(result.original for result in found), (name, normalised))
    ranked = sorted(runs.values(), key=lambda run: -iqm(run[1]))
    return [
        Overall(name, len(by_env), iqm_estimate(own), improvement(ranked[0][1], own) if n else None)
        for n, (name, own) in enumerate(ranked)
    ]


def overall_rows(found: list[Overall]) -> list[Row]:
    return [
        {
            "settings": overall.name,
            "envs": overall.envs,
            "iqm": overall.iqm.mean,
            "iqm_low": overall.iqm.low,
            "iqm_high": overall.iqm.high,
            "probability_of_improvement": overall.improvement,
        }
        for overall in found
    ]


def overall_findings(found: list[Overall]) -> list[Finding]:
    if len(found) < 2:
        return []
    text = (
        "{best.name:quoted} leads across {best.envs} envs, with {best.iqm} against {second.iqm} "
        "for {second.name:quoted}. That is the interquartile mean, or the mean of the middle "
        "half, of scores normalised so that random play is 0 and the target 1. On the same env, a "
        "seed of the first beats a seed of the second {second.improvement:percent} of the time."
    )
    return [Finding("across_envs", text, best=found[0], second=found[1])]


def iqm(envs: list[np.ndarray]) -> np.ndarray:
    """The mean of the middle half of scores, each env weighing the same. Each is [..., seed]."""
    values = np.concatenate(envs, axis=-1)
    weights = np.concatenate([np.full(e.shape[-1], 1 / e.shape[-1] / len(envs)) for e in envs])
    order = np.argsort(values, axis=-1)
    kept = np.diff(np.clip(np.cumsum(weights[order], axis=-1), 0.25, 0.75), prepend=0.25, axis=-1)
    return 2 * (np.take_along_axis(values, order, axis=-1) * kept).sum(axis=-1)


def iqm_estimate(envs: list[np.ndarray]) -> Estimate:
    """A percentile bootstrap is too narrow at few seeds. This draws one seed fewer than each env
    has, which removes the bootstrap's bias in variance, and takes Student's quantile."""
    seeds, mean = min(map(len, envs)), float(iqm(envs))
    if seeds < 2:
        return Estimate(1, mean, None)
    rng = np.random.default_rng(0)
    spread = variance(iqm([rng.choice(env, (RESAMPLES, len(env) - 1)) for env in envs]))
    return Estimate(seeds, mean, t_quantile(seeds - 1) * spread**0.5 if spread else None)


def improvement(a: list[np.ndarray], b: list[np.ndarray]) -> float:
    """The chance that a seed of ``a`` beats one of ``b``, averaged over envs. A tie is half."""
    wins = [(np.sign(x[:, None] - y).mean() + 1) / 2 for x, y in zip(a, b, strict=True)]
    return float(np.mean(wins))


def _scale(table: Table, results: list[VariantResults], metric: str) -> tuple[float, float]:
    """The return that counts as 0, and the distance to the one that counts as 1."""
    variant, seeds = results[0].variant, np.concatenate([s.values(metric) for s in results])
    record = table.stored.sweep.envs.get(variant.scoring_env_key)
    floor = record.random_return if record else None
    if floor is None or floor >= seeds.max():
        floor = float(seeds.min())
    target = variant.target_return
    top = target if target is not None and target > floor else float(seeds.max())
    return floor, (top - floor) or 1.0


def _by_settings(results: list[VariantResults]) -> dict[str, list[VariantResults]]:
    def name(result: VariantResults) -> str:
        swept = [
            f"{key.removeprefix('params.')}={setting(value)}"
            for key, value in result.variant.swept.items()
            if key.split(".")[0] not in (*ENV_KEYS, "algorithm")
        ]
        return " ".join([result.variant.algorithm, *swept])

    # A group may stand for an env, or for settings; only then does it belong in the name.
    if len({(name(result), result.variant.scoring_env) for result in results}) == len(results):
        return grouped(results, name)
    return grouped(results, lambda result: f"{result.variant.group}: {name(result)}")
