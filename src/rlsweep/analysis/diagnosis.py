"""What went wrong: one finding for each kind of problem, with its likely cause.

Causes show in the learner's own figures. Each is named only for a seed that did not solve its
task, since a good policy may well be certain, or have changed fast.
"""

import math
from functools import partial
from statistics import fmean

from rlsweep.algorithms.registry import ALGORITHMS
from rlsweep.analysis import evaluation_symptoms, remedies, symptoms
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.game_symptoms import GAME_RULES
from rlsweep.analysis.overfitting import gaps_on_test, training_gap
from rlsweep.analysis.symptoms import Case, Seed
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults, distinct
from rlsweep.errors import StorageError
from rlsweep.results.frames import StoredSweep
from rlsweep.results.trends import Trends, trends_of

MOST_READ = 60
"""Of the trials without stored trends, since reading their episodes takes time."""
MOST_KL = 0.2
LEAST_ENTROPY = 0.05
"""In nats. A policy can be down to this before its first report, so that no fall is seen."""
EARLY = 3
"""The tenths of a run that count as early."""
RULES = (
    *(symptoms.no_reward, symptoms.lessons_left, symptoms.exploited, symptoms.collapsed),
    *(evaluation_symptoms.loops, evaluation_symptoms.greedy_gap, evaluation_symptoms.no_transfer),
    *(symptoms.no_better_than_random, symptoms.flat_curve, symptoms.some_reached),
    symptoms.still_improving,
)
_OVERFITS = {"no_transfer", "overfitting"}
EXPLAINED_BY = {
    "no_better_than_random": {
        *("no_reward", "lessons_left", "exploited", "collapsed", "greedy_gap", "loops"),
        *_OVERFITS,
    },
    "flat_curve": {"no_reward", "lessons_left", "collapsed", "no_better_than_random"},
    "no_transfer": {"loops"},
    "even_with_random": {"no_reward", "lessons_left", "collapsed"},
    "lessons_left": {"no_reward"},
    "still_improving": {"exploited", "no_better_than_random", *_OVERFITS},
    "overfitting": {"exploited", "collapsed", "no_transfer", "loops"},
    "large_updates": _OVERFITS,
    "loops": {"exploited"},
    "greedy_gap": {"exploited", "loops"},
    "entropy_collapsed": {"exploited", *_OVERFITS},
    "identical_episodes": {"no_reward", "lessons_left", "loops"},
}
NEVER_A_FAULT = {"still_improving", "identical_episodes", "harder_test", "even_with_random"}


def problems(table: Table) -> list[Finding]:
    """Each is told in full for the highest variant that has it."""
    ranked = distinct([entry.result for ranking in table.rankings for entry in ranking.entries])
    losers = {entry.result for entry in table.entries if entry.verdict == "worse"}
    found: dict[str, list[Finding]] = {}
    read = skipped = 0
    compared = {result: each for each in table.comparisons for result in each.contenders}
    for result in ranked:
        summaries = [table.stored.manifests[t["trial"]].summary for t in result.finished]
        unread = sum(summary.trends is None for summary in summaries)
        if unread and read >= MOST_READ:
            skipped += 1
        elif seeds := _seeds(table.stored, result):
            read += unread
            baselines = compared[result].baselines if result in compared else []
            gap = training_gap(compared[result], result) if result in compared else None
            for finding in _symptoms(Case(result, seeds, baselines), result in losers, gap):
                found.setdefault(finding.kind, []).append(finding)
    findings = [finding for each in table.comparisons for finding in gaps_on_test(each)]
    for first, *rest in found.values():
        others = [result for finding in rest for result in finding.subjects]
        also = " The same holds for {others}." if others else ""
        findings.append(first.extended(after=also, others=others))
    if skipped:
        text = "The training of {skipped:#variant} was not checked for problems."
        advice = "`table --where variant=NAME` checks one."
        findings.append(Finding("unchecked", text, advice, skipped=skipped))
    return sorted(findings, key=lambda finding: finding.kind in {*NEVER_A_FAULT, "unchecked"})


def _symptoms(case: Case, beaten: bool, gap: Finding | None) -> list[Finding]:
    rules = GAME_RULES if case.result.is_game else RULES
    found = [finding for finding in (*(rule(case) for rule in rules), gap) if finding]
    result, success = case.result, case.result.mean("success_rate")
    # Low entropy is also how a finished policy looks, so it takes a poor result to blame it.
    poor = beaten or result.reached == 0 or (success is not None and success < 0.5)
    if poor or any(finding.kind not in NEVER_A_FAULT for finding in found):
        found += filter(None, [_entropy_collapsed(case)])
    found += filter(None, [_large_updates(case), _identical_episodes(case)])
    kinds = {finding.kind for finding in found}
    return [finding for finding in found if kinds.isdisjoint(EXPLAINED_BY.get(finding.kind, ()))]


def _seeds(stored: StoredSweep, result: VariantResults) -> list[Seed]:
    seeds = []
    for trial in result.finished:
        summary = stored.manifests[trial["trial"]].summary
        if (trends := summary.trends) is None:
            try:
                trends = trends_of(partial(stored.trial_rows, trial["trial"]), trial["env_steps"])
            except StorageError:
                # The table needs no episodes. The report, which does, names the damaged file.
                continue
        seeds.append(Seed(trial, Trends(**trends), summary.lessons, summary.ratings))
    return seeds


def _identical_episodes(case: Case) -> Finding | None:
    if not all(seed.trends.identical for seed in case.seeds):
        return None
    return case.finding(
        "identical_episodes",
        "plays the same episode every time: all evaluation episodes of a seed are identical, so "
        "its score rests on one start state.",
        "If the task should vary, draw the start state from self.np_random in reset().",
    )


def _large_updates(case: Case) -> Finding | None:
    unsolved = [seed for seed in case.seeds if not case.solved(seed)]
    advice = f"Try {remedies.smaller_updates(case.result)}."
    if hit := [seed for seed in unsolved if _mean_kl(seed) > MOST_KL]:
        text = "takes updates that are too large ({among}, approx_kl, which measures how far a "
        text += "round moves the policy, averaged {kl:number}, where 0.01 to 0.05 is usual)."
        return case.finding("large_updates", text, advice, hit, kl=_mean_kl(hit[0]))
    is_new = not case.result.settings.get("start_from")
    if hit := [seed for seed in unsolved if is_new and _froze_at_once(seed)]:
        text = "takes updates that are too large ({among}, they froze the policy before its first "
        text += "report: its entropy and its approx_kl were 0 from then on)."
        return case.finding("large_updates", text, advice, hit)
    if ALGORITHMS[case.result.variant.algorithm].soft_values:
        return None
    if hit := [seed for seed in unsolved if abs(_last_q(seed)) > 10 * _q_bound(case, seed)]:
        return case.finding(
            "large_updates",
            "has Q values, its estimates of return, that diverged, as when updates are too large "
            "({among}, q_mean ended at {q:number} though returns were from {lowest:number} to "
            "{highest:number}).",
            advice,
            hit,
            q=_last_q(hit[0]),
            lowest=hit[0].trends.lowest_return or 0,
            highest=hit[0].trends.highest_return or 0,
        )
    return None


def _entropy_collapsed(case: Case) -> Finding | None:
    """For a learner that explores by its policy's own entropy alone."""

    def early(seed: Seed) -> tuple[str, float] | None:
        name = "action_std" if "action_std" in seed.trends.health else "entropy"
        first, *tenths = seed.trends.health.get(name, [None])
        low = next((v for v in reversed(tenths[:EARLY]) if v is not None), None)
        if first is None or low is None:
            return None
        return (name, low) if low <= max(first / 10, LEAST_ENTROPY * (name == "entropy")) else None

    if "params.entropy_coeff" not in case.result.settings:
        return None
    hit = [seed for seed in case.seeds if not case.solved(seed) and early(seed)]
    if not hit or not (figures := early(hit[0])):
        return None
    return case.finding(
        "entropy_collapsed",
        "stopped exploring early: its entropy, the randomness of its actions, collapsed ({among}, "
        "{column} was down to {low:number} within {share:percent} of the steps).",
        f"Try {remedies.smaller_updates(case.result)}, or {remedies.explore(case.result)}.",
        hit,
        column=figures[0],
        low=figures[1],
        share=EARLY / 10,
    )


def _mean_kl(seed: Seed) -> float:
    """While the policy still moved: one that huge updates have frozen has a KL of 0 ever after."""
    tenths = seed.trends.health.get("approx_kl", [])[1:]
    return fmean([value for value in tenths if value is not None and value > 1e-4] or [0])


def _froze_at_once(seed: Seed) -> bool:
    health = seed.trends.health
    figures = [*health.get("approx_kl", [1]), *health.get("entropy", [1])]
    return all(abs(value) < 0.01 for value in figures if value is not None)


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
