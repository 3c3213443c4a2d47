"""What the table's ranking amounts to, in sentences."""

from collections.abc import Iterator

from rlsweep.analysis.caveats import caveats, names
from rlsweep.analysis.races import conclusion
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.significance import MOST_SEEDS
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.analysis.wording import Finding, counted, number, quoted, setting
from rlsweep.spec.metrics import WHOLE_RUN, column_of, reward_free


def figure(result: VariantResults, column: str) -> str:
    """A variant's mean: with its interval, its two groups of seeds, or as a bound."""
    found = result.estimate(column)
    if found is None:
        return "-"
    if groups := result.groups(column):
        parts = ", ".join(f"{len(group)} at {number(group.mean())}" for group in groups)
        return f"{number(found.mean)} ({parts})"
    return f"≥ {number(found.mean)}" if column in WHOLE_RUN and result.censored else str(found)


def verdicts(table: Table) -> list[Finding]:
    """Who won, then all that qualifies it."""
    found = list(_search(table))
    for ranking in table.rankings:
        where = f"On {ranking.env}: " if len(table.rankings) > 1 else ""
        said = [conclusion(ranking.race)] if ranking.race else _leader(table, ranking)
        found += [Finding(f.rule, where + f.text, f.advice) for f in said]
    return [*found, *_other_rewards(table), *caveats(table)]


def _other_rewards(table: Table) -> Iterator[Finding]:
    """Why some returns are not compared, and what can be."""
    for ranking in table.rankings:
        if not ranking.shares("final_return") and ranking.shares(ranking.metric):
            text = f"The variants of {ranking.env} were scored on envs that differ, perhaps in "
            yield Finding("other_rewards", text + "their rewards, so no returns are compared.")
    for name, apart in grouped(table.rankings, lambda r: r.entries[0].result.family).items():
        if len(apart) > 1:
            results = [entry.result for ranking in apart for entry in ranking.entries]
            free = [c for c in table.stored.trials if reward_free(c)]
            known = [column for column in free if any(s.by_seed(column) for s in results)]
            advice = "To compare them, report is_success in the env's info, or score all on one "
            advice += "env with evaluation.env_config."
            yield Finding(
                "other_rewards",
                f"The {len(apart)} forms of {name} may differ in reward, so each is ranked apart.",
                f"`--rank-by {known[0]}` ranks them together." if known else advice,
            )


def _leader(table: Table, ranking: Ranking) -> Iterator[Finding]:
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
    lead = f"{quoted(best.name)} leads on {metric} with {figure(best, metric)}"
    worse = [s.result for s in rivals if s.verdict == "worse"]
    tied = [s.result for s in rivals if s.verdict == "tied"]
    open_ = [s for s in rivals if s.verdict == "undecided"]
    if len(worse) == len(rivals):
        next_ = f"{quoted(worse[0].name)}, with {figure(worse[0], metric)}"
        beaten = next_ if len(worse) == 1 else f"every other; next comes {next_}"
        yield Finding("clear_winner", f"{lead} and beats {beaten}.")
        return
    if tied:
        text = f"{names([best, *tied])} tie on {metric} ({figure(best, metric)})."
        helps = metric != "auc" and ranking.shares("auc")
        advice = "Compare how fast they learn with --rank-by auc." * helps
        yield Finding("tied", text, advice)
    if open_:
        runner_up, more = quoted(open_[0].result.name), open_[0].more_seeds
        others = f" or from {counted(len(open_) - 1, 'other')}" * (len(open_) > 1)
        text = f"{lead}, with no significant difference from {runner_up}{others}."
        if worse:
            text += f" Significantly worse: {names(worse)}."
        whom = "the runner-up" if open_[0] is rivals[0] else runner_up
        advice = f"At this gap not even {MOST_SEEDS:,} seeds would decide against {whom}."
        if more:
            advice = f"If the gap holds, about {counted(more, 'more seed')} each would decide "
            advice += f"against {whom}."
        if table.stored.auto_seeds is None:
            key = "search.confirm.seeds" if table.stored.search else "seeds"
            advice += f" `{key}: auto` adds seeds only where they are needed."
        yield Finding("undecided", text, advice)


def _search(table: Table) -> Iterator[Finding]:
    search = table.stored.search
    if search is None:
        return
    if search.winner is None:
        text = "The search has no confirmed winner, and its own scores favour lucky seeds."
        yield Finding("unconfirmed", text, "Run the experiment again to finish it.")
        return
    ranking = next((r for r in table.rankings if r.by == search.objective), None)
    confirmed = {entry.result.name: entry for entry in ranking.entries} if ranking else {}
    finalist = next((f for f in search.finalists if f.variant == search.winner), None)
    winner = confirmed.get(search.winner)
    baseline = next(
        (confirmed.get(f.variant) for f in search.finalists if f.candidate is None), None
    )
    if finalist is None or winner is None or baseline is None:
        return
    metric, seeds = column_of(search.objective), counted(len(winner.result.finished), "fresh seed")
    score = f"{figure(winner.result, metric)} on {metric}"
    if winner is baseline:
        text = f"On {seeds} the baseline wins with {score}, so best.yaml has the file's settings."
        yield Finding("baseline_wins", text, "To beat them, try other ranges or more candidates.")
        return
    chosen = ", ".join(f"{key}={setting(value)}" for key, value in finalist.settings.items())
    text = (
        f"On {seeds} the winner, {quoted(finalist.variant)} ({chosen}), scores {score} against "
        f"the baseline's {figure(baseline.result, metric)}"
    )
    candidate = table.candidates.get(finalist.variant)
    if candidate and candidate.score is not None:
        text += f"; in the search it scored {number(candidate.score)}"
    among = len(search.finalists) - 1
    allowing = f", allowing for it being the best of {among}" if among > 1 else ""
    if baseline.verdict is None:
        advice = "Raise search.confirm.seeds."
        yield Finding("untested_winner", f"{text}. That is too few seeds to compare them.", advice)
    elif baseline.verdict == "worse":
        yield Finding("beats_baseline", f"{text}. It beats the baseline{allowing}.")
    else:
        text += f". It is not significantly better than the baseline{allowing}."
        yield Finding("no_better", text, "Keep the file's settings, or raise search.confirm.seeds.")
