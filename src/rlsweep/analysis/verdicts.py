"""What the table's ranking amounts to, in sentences."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from rlsweep.analysis.estimates import ALPHA, MOST_SEEDS, corrected_p_values
from rlsweep.analysis.ranking import TIMINGS, Ranking, scores
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import WHOLE_RUN, VariantResults, grouped
from rlsweep.analysis.wording import Finding, counted, listing, number, quoted, setting


def figure(result: VariantResults, column: str) -> str:
    """A variant's mean with its interval, or its bound if a seed missed the target."""
    found = result.estimate(column)
    if found is None:
        return "-"
    return f"≥ {number(found.mean)}" if column in WHOLE_RUN and result.censored else str(found)


def verdicts(table: Table) -> list[Finding]:
    """Who won, then all that qualifies it."""
    found = list(_search(table))
    for ranking in table.rankings:
        where = f"On {ranking.env}: " if len(table.rankings) > 1 else ""
        found += [Finding(f.rule, where + f.text, f.advice) for f in _leader(ranking)]
    return [*found, *_identical(table), *_incomplete(table)]


def _names(results: list[VariantResults]) -> str:
    return listing([quoted(result.name) for result in results])


def _leader(ranking: Ranking) -> Iterator[Finding]:
    if not ranking.contenders:
        return
    best, metric = ranking.contenders[0], ranking.metric
    if metric in WHOLE_RUN and not any(result.reached for result in ranking.contenders):
        advice = "Raise steps or lower target_return."
        yield Finding("never_reached", "No seed of any variant reached the target.", advice)
        return
    if len(best.values(metric)) < 2:
        text = f"{quoted(best.name)} scores {figure(best, metric)} on {metric} with one seed, "
        advice = "Set seeds: 5 and run again; finished trials are kept."
        yield Finding("one_seed", text + "which allows no interval and no verdict.", advice)
        return
    rivals = [s for s in ranking.entries if s.result in ranking.contenders[1:] and s.verdict]
    if not rivals:
        return
    lead = f"{quoted(best.name)} leads on {metric} ({figure(best, metric)})"
    worse = [s.result for s in rivals if s.verdict == "worse"]
    tied = [s.result for s in rivals if s.verdict == "tied"]
    open_ = [s for s in rivals if s.verdict == "undecided"]
    if len(worse) == len(rivals):
        next_ = f"{quoted(worse[0].name)} ({figure(worse[0], metric)})"
        beaten = next_ if len(worse) == 1 else f"every other; next comes {next_}"
        yield Finding("clear_winner", f"{lead} and beats {beaten}.")
        return
    beats = f" It beats {_names(worse)}." if worse else ""
    if tied:
        text = f"{_names([best, *tied])} tie on {metric} ({figure(best, metric)})."
        advice = "" if metric == "auc" else "Compare how fast they learn with --rank-by auc."
        yield Finding("tied", text, advice)
    if open_:
        needs = sorted((s.more_seeds, s.result.name) for s in open_ if s.more_seeds)
        advice = f"At these gaps not even {MOST_SEEDS:,} seeds would decide."
        if needs:
            more, name = needs[0]
            advice = f"If the gap holds, about {counted(more, 'more seed')} each would decide"
            advice += f" against {quoted(name)}." if len(open_) > 1 else "."
        text = f"{lead}, with no significant difference from "
        text += f"{_names([s.result for s in open_])}.{beats}"
        yield Finding("undecided", text, advice)


def _search(table: Table) -> Iterator[Finding]:
    search = table.stored.search
    if search is None:
        return
    ranking = table.rankings[0] if table.rankings else None
    confirmed = {s.result.name: s.result for s in ranking.entries} if ranking else {}
    if search.winner is None:
        text = "The search has no confirmed winner, and its own scores favour lucky seeds."
        yield Finding("unconfirmed", text, "Run the experiment again to finish it.")
        return
    metric, winner = search.objective, confirmed.get(search.winner)
    baseline = next(
        (confirmed.get(f.variant) for f in search.finalists if f.candidate is None), None
    )
    if winner is None or baseline is None:
        return
    score = scores(list(confirmed.values()), metric)
    tested = [name for name, values in score.items() if len(values) > 1]
    finalist = next(f for f in search.finalists if f.variant == winner.name)
    chosen = ", ".join(f"{key}={setting(value)}" for key, value in finalist.settings.items())
    text = (
        f"On {counted(len(winner.finished), 'fresh seed')} the winner, {quoted(winner.name)} "
        f"({chosen}), scores {figure(winner, metric)} on {metric} against the baseline's "
        f"{figure(baseline, metric)}"
    )
    candidate = table.candidates.get(winner.name)
    if candidate and candidate.score is not None:
        text += f"; in the search it scored {number(candidate.score)}"
    if winner.name not in tested or baseline.name not in tested:
        advice = "Raise search.confirm.seeds."
        yield Finding("untested_winner", f"{text}. That is too few seeds to compare them.", advice)
        return
    p = corrected_p_values([score[name] for name in tested])
    ahead = np.mean(score[winner.name]) > np.mean(score[baseline.name])
    among = sum(finalist.candidate is not None for finalist in search.finalists)
    allowing = f", allowing for it being the best of {among}" if among > 1 else ""
    if ahead and p[tested.index(winner.name), tested.index(baseline.name)] < ALPHA:
        yield Finding("beats_baseline", f"{text}. It beats the baseline{allowing}.")
    else:
        shown = f" as far as these seeds show{allowing}" if ahead else ""
        advice = "Keep the file's settings" + (", or raise search.confirm.seeds." if ahead else ".")
        yield Finding("no_better", f"{text}. It is no better than the baseline{shown}.", advice)


def _identical(table: Table) -> Iterator[Finding]:
    sets = [same for same in grouped(table.results, lambda s: s.original).values() if len(same) > 1]
    if sets and any(ranking.metric not in TIMINGS for ranking in table.rankings):
        more = f" The same holds for {counted(len(sets) - 1, 'more set')}." if len(sets) > 1 else ""
        text = f"{_names(sets[0])} learned the same, bit for bit, so the set counts once.{more}"
        yield Finding("identical", text)


def _incomplete(table: Table) -> Iterator[Finding]:
    statuses = Counter(trial["status"] for result in table.results for trial in result.trials)
    total = statuses.total()
    if statuses["failed"]:
        hit = _names([result for result in table.results if result.count("failed")])
        yield Finding(
            "failed",
            f"{statuses['failed']} of {counted(total, 'trial')} failed, in {hit}. The figures "
            "leave them out, which flatters a variant whose bad seeds crash.",
            "`rlsweep table --trials` shows the errors.",
        )
    waiting = [f"{statuses[s]} {s}" for s in ("running", "interrupted", "pending") if statuses[s]]
    if waiting:
        text = f"Of {counted(total, 'trial')}, {listing(waiting)}: the figures leave them out."
        advice = "" if statuses["running"] else "Run the experiment again to finish them."
        yield Finding("unfinished", text, advice)
