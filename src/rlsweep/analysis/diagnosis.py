"""What went wrong, in sentences: one for each kind of problem."""

from functools import partial

from rlsweep.analysis.caveats import names
from rlsweep.analysis.health import entropy_collapsed, large_updates
from rlsweep.analysis.symptoms import RULES, Case, Seed
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults, distinct
from rlsweep.analysis.wording import Finding, counted, quoted
from rlsweep.errors import StorageError
from rlsweep.results.frames import StoredSweep
from rlsweep.results.trends import Trends, trends_of

MOST_READ = 60
"""Trials of format 1 have no stored trends, and reading their episodes takes time."""
EXPLAINED_BY = {
    "no_better_than_random": {"no_reward", "exploited", "collapsed", "greedy_gap", "no_transfer"},
    "still_improving": {"exploited", "no_better_than_random", "no_transfer"},
    "greedy_gap": {"exploited"},
    "identical_episodes": {"no_reward"},
}
NEVER_A_FAULT = {"still_improving", "identical_episodes"}


def problems(table: Table) -> list[Finding]:
    """Each is told in full for the highest variant that has it."""
    ranked = distinct([entry.result for ranking in table.rankings for entry in ranking.entries])
    losers = {entry.result for entry in table.entries if entry.verdict == "worse"}
    found: dict[str, list[tuple[VariantResults, tuple[str, str]]]] = {}
    read = skipped = 0
    for result in ranked:
        summaries = [table.stored.manifests[t["trial"]].summary for t in result.finished]
        unread = sum(summary.trends is None for summary in summaries)
        if unread and read >= MOST_READ:
            skipped += 1
        elif seeds := _seeds(table.stored, result):
            read += unread
            for rule, said in _symptoms(Case(result, seeds), result in losers).items():
                found.setdefault(rule, []).append((result, said))
    findings = []
    for rule, ((result, (text, advice)), *rest) in found.items():
        also = f" The same holds for {names([other for other, _ in rest])}." if rest else ""
        findings.append(Finding(rule, f"{quoted(result.name)} {text}{also}", advice))
    if skipped:
        text = f"The training of {counted(skipped, 'variant')} was not checked for problems."
        findings.append(Finding("unchecked", text, "`table --where variant=NAME` checks one."))
    return sorted(findings, key=lambda finding: finding.rule in {*NEVER_A_FAULT, "unchecked"})


def _symptoms(case: Case, beaten: bool) -> dict[str, tuple[str, str]]:
    found = {rule.__name__: said for rule in RULES if (said := rule(case))}
    result = case.result
    # Low entropy is also how a finished policy looks, so it takes a poor result to blame it.
    poor = beaten or result.reached == 0 or (result.mean("success_rate") or 1) < 0.5
    if poor or result.mean("success_rate") == 0 or set(found) - NEVER_A_FAULT:
        found |= {"entropy_collapsed": said} if (said := entropy_collapsed(case)) else {}
    found |= {"large_updates": said} if (said := large_updates(case)) else {}
    if "exploited" in found:
        found.pop("entropy_collapsed", None)
    if all(seed.trends.identical for seed in case.seeds):
        found["identical_episodes"] = (
            "plays the same episode every time: all evaluation episodes of a seed are identical, "
            "so its score rests on one start state.",
            "If the task should vary, draw the start state from self.np_random in reset().",
        )
    return {r: said for r, said in found.items() if EXPLAINED_BY.get(r, set()).isdisjoint(found)}


def _seeds(stored: StoredSweep, result: VariantResults) -> list[Seed]:
    seeds = []
    for trial in result.finished:
        trends = stored.manifests[trial["trial"]].summary.trends
        if trends is None:
            try:
                trends = trends_of(partial(stored.trial_rows, trial["trial"]), trial["env_steps"])
            except StorageError:
                # The table needs no episodes. The report, which does, names the damaged file.
                continue
        seeds.append(Seed(trial, Trends(**trends)))
    return seeds
