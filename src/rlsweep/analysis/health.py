"""Faults that show in the learner's own figures. Each is named only for a seed that did not
solve its task, since a good policy may well be certain, or have changed fast."""

import math
from statistics import fmean

from rlsweep.analysis import remedies
from rlsweep.analysis.symptoms import Case, Seed, Symptom
from rlsweep.analysis.wording import number

MOST_KL = 0.2
LEAST_ENTROPY = 0.05
"""In nats. A policy can be down to this before its first report, so that no fall is seen."""
EARLY = 3
"""The tenths of a run that count as early."""


def large_updates(case: Case) -> Symptom:
    unsolved = [seed for seed in case.seeds if not case.solved(seed)]
    advice = f"Try {remedies.smaller_updates(case.result)}."
    if hit := [seed for seed in unsolved if _mean_kl(seed) > MOST_KL]:
        return (
            f"takes updates that are too large ({case.among(hit)}, approx_kl, which measures how "
            f"far a round moves the policy, averaged {number(_mean_kl(hit[0]))}, where 0.01 to "
            "0.05 is usual).",
            advice,
        )
    # SAC's values also hold the entropy bonus, which returns do not bound.
    if case.result.variant.algorithm == "sac":
        return None
    if hit := [seed for seed in unsolved if abs(_last_q(seed)) > 10 * _q_bound(case, seed)]:
        return (
            f"has Q values, its estimates of return, that diverged, as when updates are too large "
            f"({case.among(hit)}, q_mean ended at {number(_last_q(hit[0]))} though returns were "
            f"from {number(hit[0].trends.lowest_return or 0)} to "
            f"{number(hit[0].trends.highest_return or 0)}).",
            advice,
        )
    return None


def entropy_collapsed(case: Case) -> Symptom:
    """Only PPO explores by its policy's own entropy alone."""

    def early(seed: Seed) -> tuple[str, float] | None:
        name = "action_std" if "action_std" in seed.trends.health else "entropy"
        first, *tenths = seed.trends.health.get(name, [None])
        low = next((v for v in reversed(tenths[:EARLY]) if v is not None), None)
        if first is None or low is None:
            return None
        return (name, low) if low <= max(first / 10, LEAST_ENTROPY * (name == "entropy")) else None

    if case.result.variant.algorithm != "ppo":
        return None
    hit = [seed for seed in case.seeds if not case.solved(seed) and early(seed)]
    if not hit or not (figures := early(hit[0])):
        return None
    name, low = figures
    return (
        "stopped exploring early: its entropy, the randomness of its actions, collapsed "
        f"({case.among(hit)}, {name} was down to {number(low)} within {EARLY}0% of the steps).",
        f"Try {remedies.smaller_updates(case.result)}, or {remedies.explore(case.result)}.",
    )


def _mean_kl(seed: Seed) -> float:
    """While the policy still moved: one that huge updates have frozen has a KL of 0 ever after."""
    tenths = seed.trends.health.get("approx_kl", [])[1:]
    return fmean([value for value in tenths if value is not None and value > 1e-4] or [0])


def _last_q(seed: Seed) -> float:
    return seed.trends.health.get("q_mean", [0])[-1] or 0


def _q_bound(case: Case, seed: Seed) -> float:
    """Values are bootstrapped past a time limit, so they may rightly exceed any return."""
    trends, gamma = seed.trends, case.result.settings.get("params.gamma", 0.99)
    if trends.lowest_return is None or trends.highest_return is None or gamma == 1:
        return math.inf
    length = seed.trial["env_steps"] / max(1, seed.trial["episodes"])
    largest = max(abs(trends.lowest_return), abs(trends.highest_return)) or 1
    if not case.result.settings.get("params.normalize_rewards"):
        largest = max(1, largest)  # An untrained net's outputs, which tiny returns are far below.
    return largest * max(1, 1 / (1 - gamma) / length)
