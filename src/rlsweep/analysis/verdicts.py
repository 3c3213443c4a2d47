"""What the table's ranking amounts to, in sentences."""

from collections.abc import Iterator
from statistics import fmean

from rlsweep.analysis.caveats import caveats, names
from rlsweep.analysis.races import conclusion
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.significance import MOST_SEEDS
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults, grouped
from rlsweep.analysis.wording import Finding, counted, metric_name, number, quoted, score, setting
from rlsweep.spec.metrics import ON_TRAINING_REWARD, WHOLE_RUN, column_of, reward_free


def figure(result: VariantResults, column: str) -> str:
    """A variant's mean: with its interval, its two groups of seeds, or as a bound."""
    found = result.estimate(column)
    if found is None:
        return "-"
    if groups := result.groups(column):
        mean, high, low = (score(column, v) for v in (found.mean, *map(fmean, groups)))
        return f"{mean} ({counted(len(groups[0]), 'seed')} at {high}, {len(groups[1])} at {low})"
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
            text = f"Returns are not compared, as these versions of {ranking.env} may differ in "
            yield Finding("other_rewards", text + "their rewards.")
    for name, apart in grouped(table.rankings, lambda r: r.entries[0].result.family).items():
        if len(apart) > 1:
            results = [entry.result for ranking in apart for entry in ranking.entries]
            free = [c for c in table.stored.trials if reward_free(c)]
            known = [column for column in free if any(s.by_seed(column) for s in results)]
            advice = "To compare them, report is_success in the env's info, or score all on one "
            advice += "env with evaluation.env_config."
            yield Finding(
                "other_rewards",
                f"The {len(apart)} versions of {name} are ranked apart, as rewards may differ.",
                f"`--rank-by {known[0]}` ranks them together." if known else advice,
            )


def _leader(table: Table, ranking: Ranking) -> Iterator[Finding]:
    if not ranking.contenders:
        return
    best, metric = ranking.contenders[0], ranking.metric
    if metric in WHOLE_RUN and not any(result.reached for result in ranking.contenders):
        text = "No seed of any variant reached the target return, so there is no ranking."
        yield Finding("never_reached", text, "Raise steps or lower target_return.")
        return
    name, scored = quoted(best.name), f"{metric_name(metric)} {figure(best, metric)}"
    seeds_key = "search.confirm.seeds" if table.stored.search else "seeds"
    if len(best.values(metric)) < 2:
        text = f"One seed is too few for a verdict or an interval. So far {name} has {scored}."
        advice = f"Set `{seeds_key}: 5` and run again; only what is missing is trained."
        yield Finding("one_seed", text, advice * (len(best.trials) < 2))
        return
    rivals = [s for s in ranking.entries if s.result in ranking.contenders[1:] and s.verdict]
    if not rivals:
        return
    worse = [s.result for s in rivals if s.verdict == "worse"]
    tied = [s.result for s in rivals if s.verdict == "tied"]
    open_ = [s for s in rivals if s.verdict == "undecided"]
    if len(worse) == len(rivals):
        beaten = f"{quoted(worse[0].name)}, with {figure(worse[0], metric)}"
        beaten = beaten if len(worse) == 1 else f"every other variant. Next comes {beaten}"
        text = f"{name} wins, with {scored}. It is significantly better than {beaten}."
        yield Finding("clear_winner", text)
        return
    if tied:
        helps = metric != "auc" and ranking.shares("auc")
        advice = "To see which learns faster, rank by the area under the training curve: "
        advice += "`--rank-by auc`."
        yield Finding("tied", f"{names([best, *tied])} tie, with {scored}.", advice * helps)
    if open_:
        runner_up, more = quoted(open_[0].result.name), open_[0].more_seeds
        others = f" or from {counted(len(open_) - 1, 'other')}" * (len(open_) > 1)
        text = f"No clear winner: {name} leads with {scored}, but shows no significant "
        text += f"difference from {runner_up}{others}."
        if worse:
            text += f" Significantly worse: {names(worse)}."
        pair = f"the leader from {'the runner-up' if open_[0] is rivals[0] else runner_up}"
        advice = f"At this gap, even {MOST_SEEDS:,} seeds would not separate {pair}."
        if more:
            advice = f"If the gap is real, about {counted(more, 'more seed')} each would "
            advice += f"separate {pair}."
        if table.stored.auto_seeds is None:
            advice += f" `{seeds_key}: auto` adds seeds only where they are needed."
        yield Finding("undecided", text, advice)


def _search(table: Table) -> Iterator[Finding]:
    search = table.stored.search
    if search is None:
        return
    if search.winner is None:
        text = "The search has no confirmed winner yet, and its own scores favour lucky seeds."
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
    metric, seeds = column_of(search.objective), counted(len(winner.result.finished), "seed")
    scored = f"{metric_name(metric)} {figure(winner.result, metric)}"
    if winner is baseline:
        text = "The search found nothing better than your own settings (the baseline), with "
        text += f"{scored} on {seeds}."
        yield Finding("baseline_wins", text, "To beat them, try other ranges or more candidates.")
        return
    name, among = quoted(finalist.variant), len(search.finalists) - 1
    chosen = ", ".join(f"{key}={setting(value)}" for key, value in finalist.settings.items())
    evidence = f"On the {seeds} that chose it among the finalists it has {scored}, against "
    evidence += figure(baseline.result, metric)
    candidate = table.candidates.get(finalist.variant)
    if candidate and candidate.score is not None:
        evidence += f"; in the search it scored {score(metric, candidate.score)}"
    evidence += f". Its settings are {chosen}."
    if not winner.result.scored_as_trained and metric not in ON_TRAINING_REWARD:
        evidence += (
            " The evaluation env chose them, so test them on data that the search never saw."
        )
    own = "your own settings (the baseline)"
    allowing = f", allowing for it being the best of {among}" if among > 1 else ""
    if baseline.verdict is None:
        text = f"There are too few seeds to compare the winner, {name}, with {own}. {evidence}"
        yield Finding("untested_winner", text, "Raise search.confirm.seeds.")
    elif baseline.verdict == "worse":
        yield Finding("beats_baseline", f"The winner, {name}, beats {own}{allowing}. {evidence}")
    else:
        text = f"The winner, {name}, is not significantly better than {own}{allowing}. {evidence}"
        yield Finding("no_better", text, "Keep your settings, or raise search.confirm.seeds.")
