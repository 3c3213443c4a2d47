"""A stored sweep's trials, gathered into the results of each variant."""

import math
from dataclasses import replace
from typing import Any

from rlsweep.analysis.estimates import ALPHA
from rlsweep.analysis.variants import Records, Row, VariantResults, distinct, grouped
from rlsweep.results.frames import StoredSweep
from rlsweep.results.records import VariantRecord
from rlsweep.results.trends import Moments


def with_zero_shares(trials: list[Row]) -> list[Row]:
    """One env's trials. An outcome or a success that a scored trial never saw has a share of 0."""
    shares = [c for c in trials[0] if c == "success_rate" or c.startswith("outcome.")]
    seen = [c for c in shares if any(trial[c] is not None for trial in trials)]
    return [
        trial | {c: 0.0 for c in seen if trial[c] is None and trial["final_return"] is not None}
        for trial in trials
    ]


def trial_rows(stored: StoredSweep) -> list[Row]:
    """``stored.trials`` as plain rows, with None for what is missing or not finite."""
    return [
        {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
        for row in stored.trials.to_dict("records")
    ]


def variant_results(stored: StoredSweep) -> list[VariantResults]:
    """Each variant's results, in the experiment's order."""
    envs = stored.sweep.envs
    families = {
        v.name: envs[v.env_key].recipe.get("facts", {}).get("name") if v.env_key in envs else None
        for v in stored.sweep.variants
    }
    by_env = grouped(trial_rows(stored), lambda t: families[t["variant"]] or t["env"]).values()
    rows = [row for same in by_env for row in with_zero_shares(same)]
    trials = grouped(rows, lambda trial: trial["variant"])
    level = stored.auto_seeds.level if stored.auto_seeds else ALPHA
    records = Records(stored)

    def results(variant: VariantRecord) -> VariantResults:
        trained, scored = envs.get(variant.env_key), envs.get(variant.scoring_env_key)
        random, play = scored.random_return if scored else None, None
        if scored and random is not None and (scored.random_episodes or 0) > 1:
            play = Moments(scored.random_episodes or 0, random, (scored.random_std or 0) ** 2)
        return VariantResults(
            variant,
            trials.get(variant.name, []),
            random_return=random,
            level=level,
            training_random_return=trained.random_return if trained else None,
            random_play=play,
            family=families[variant.name] or variant.env,
            records=records,
        )

    found = _mark_identical([results(variant) for variant in stored.sweep.variants])
    found = _with_same_reward(stored, found)
    by_scoring = grouped(distinct(found), lambda result: result.variant.scoring_env)
    tops = {env: _maximum(same) for env, same in by_scoring.items()}
    return [replace(result, maximum=tops[result.variant.scoring_env]) for result in found]


def _with_same_reward(stored: StoredSweep, results: list[VariantResults]) -> list[VariantResults]:
    """The promise covers one experiment's settings of one env, not other folders or older code."""

    def promise(result: VariantResults) -> tuple[Any, ...]:
        version = stored.versions.get(result.name)
        return result.family, *((version.folder, version.age) if version else ())

    rewards: dict[Any, Any] = {}
    promised = [result for result in results if result.variant.same_reward]
    for (family, *origin), same in grouped(promised, promise).items():
        label = f"{family} ({mark})" if (mark := ", ".join(filter(None, origin))) else family
        trained = {result.variant.env for result in same}
        for greedy, alike in grouped(same, lambda result: bool(result.variant.greedy)).items():
            scored = {result.variant.scoring_env for result in alike}
            labels = (
                label if len(trained) > 1 else min(trained),
                label + " (sampled)" * (not greedy) if len(scored) > 1 else min(scored),
            )
            rewards |= dict.fromkeys(alike, labels)
    return [replace(r, rewards=rewards[r]) if r in rewards else r for r in results]


def _maximum(results: list[VariantResults]) -> float:
    """Envs state no maximum. It shows as a top return, at or past the target, that seeds share."""
    scores = [value for result in results for value in result.by_seed("final_return").values()]
    top, target = max(scores, default=math.inf), results[0].variant.target_return
    return top if target is not None and top >= target and scores.count(top) > 1 else math.inf


def _mark_identical(results: list[VariantResults]) -> list[VariantResults]:
    """Variants are identical if every seed of one has its fingerprint in the other."""
    owners: dict[tuple[Any, ...], str] = {}
    same_as = {}
    for result in sorted(results, key=lambda result: -len(result.finished)):
        scope = result.variant.env, result.variant.scoring_env, result.variant.phase
        marks = [(*scope, t["seed"], t["fingerprint"], t["final_return"]) for t in result.finished]
        if not all(trial["fingerprint"] for trial in result.finished):
            continue
        found = {owners.get(mark) for mark in marks}
        if len(found) == 1 and None not in found:
            same_as[result.name] = found.pop()
        else:
            owners |= {mark: result.name for mark in marks if mark not in owners}
    return [replace(result, same_as=same_as.get(result.name)) for result in results]
