"""One sentence on which settings mattered, which did not, and for which it is too soon to say."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rlsweep.analysis.effects import Effect, effects
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.importance import all_tied, importances, scored_candidates
from rlsweep.analysis.ranking import Ranking, rank
from rlsweep.analysis.sequential import CAPPED
from rlsweep.analysis.setting_verdicts import Outcome, SettingVerdict, setting_verdicts, short_key
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import grouped
from rlsweep.analysis.wording import listing
from rlsweep.results.search import SearchRecord
from rlsweep.spec.metrics import column_of


def what_mattered(table: Table, found: list[Effect]) -> list[Finding]:
    """A sentence for each env, unless it is the same for several. ``found`` has its effects."""
    if table.stored.search:
        return list(_of_search(table.stored.search))
    several, said = len(table.rankings) > 1, []
    for ranking in table.rankings:
        verdicts = setting_verdicts(table, ranking, found)
        for metric, own in {
            ranking.metric: verdicts,
            **_of_speed(table, ranking, verdicts),
        }.items():
            plain = [replace(verdict, remark="") for verdict in own] if several else own
            said += [(ranking.env, (metric, tuple(plain)))] * bool(own)
    where = "on {envs:list}" * several
    return [
        _sentence(list(verdicts), where, metric=metric, envs=[env for env, _ in same])
        for (metric, verdicts), same in grouped(said, lambda pair: pair[1]).items()
    ]


def _of_speed(
    table: Table, ranking: Ranking, verdicts: list[SettingVerdict]
) -> dict[str, list[SettingVerdict]]:
    """Variants that all end at the env's maximum may still differ in how soon they get there."""
    idle = {v.name for v in verdicts if v.outcome == "did_not" and not v.identical}
    if not idle or ranking.metric not in CAPPED or not ranking.shares("auc"):
        return {}
    by_auc = rank([entry.result for entry in ranking.entries], "auc")
    alone = replace(table, rankings=[by_auc])
    again = setting_verdicts(alone, by_auc, effects(alone))
    return {"auc": [v for v in again if v.name in idle and v.outcome == "mattered"]}


def _of_search(search: SearchRecord) -> Iterator[Finding]:
    count, metric = len(scored_candidates(search)), column_of(search.objective)
    if all_tied(search):
        text = "The search's {count:#candidate} tied on {metric:metric}, so it cannot tell which "
        yield Finding("what_mattered", text + "setting matters.", count=count, metric=metric)
    elif count:
        clear = [each.key for each in importances(search) if each.significant]
        verdicts = [
            SettingVerdict(short_key(key), "mattered" if key in clear else "unknown")
            for key in dict.fromkeys([*clear, *search.space])
        ]
        yield _sentence(verdicts, "in the ranges searched", "candidates", metric=metric)


def _sentence(
    verdicts: list[SettingVerdict], where: str, lacking: str = "seeds", **figures: Any
) -> Finding:
    found = grouped(verdicts, lambda verdict: verdict.outcome)
    verbs: dict[Outcome, str] = {
        "mattered": "mattered",
        "did_not": "did not" if "mattered" in found else "did not matter",
        "unknown": "matter" if len(found.get("unknown", [])) > 1 else "matters",
        "only_time": "changed only the time",
    }

    def clause(outcome: Outcome) -> str:
        named = [(v.name, f" ({v.remark})" * bool(v.remark)) for v in found[outcome]]
        start = f"there are too few {lacking} to tell whether " * (outcome == "unknown")
        if len(named) == 1:
            return f"{start}{named[0][0]} {verbs[outcome]}{named[0][1]}"
        return f"{start}{listing(list(map(''.join, named)), 6)} {verbs[outcome]}"

    *first, last = (clause(outcome) for outcome in verbs if outcome in found)
    said = f"{', '.join(first)}, and {last}" if first else last
    text = "For {metric:metric}" + (f" {where}" if where else "") + ", {said}."
    if set(found) == {"only_time"}:
        text = "The number of {said}, and not what was learned."
    return Finding("what_mattered", text, verdicts=verdicts, said=said, **figures)
