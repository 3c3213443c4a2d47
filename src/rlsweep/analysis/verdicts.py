"""What the table's ranking amounts to."""

from collections.abc import Iterator

from rlsweep.analysis.findings import Finding
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.sequential import conclusion
from rlsweep.analysis.significance import MOST_SEEDS
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import grouped
from rlsweep.analysis.wording import counted, is_share, quoted, setting
from rlsweep.spec.metrics import ON_TRAINING_REWARD, WHOLE_RUN, column_of, reward_free

_SCORE = "{metric:metric} {best:{metric}}"


def verdicts(table: Table) -> list[Finding]:
    """Who won on each env, and what was not compared."""
    found = list(_search(table))
    where = "On {env}: " * (len(table.rankings) > 1)
    for ranking in table.rankings:
        # Beside baselines, "wins" must not read as having beaten them.
        among = " among RL variants" * any(e.result.baseline for e in table.standings_of(ranking))
        test = ranking.sequential
        said = [conclusion(test, among)] if test else _leader(table, ranking, among)
        found += [f.extended(where, env=ranking.env, ranked=ranking.contenders) for f in said]
    return [*found, *_other_rewards(table)]


def _other_rewards(table: Table) -> Iterator[Finding]:
    """Why some returns are not compared, and what can be."""
    promise = " If the reward is the same in all, set `same_reward: true` to rank them by return."
    promise *= not table.stored.versions and not any(r.variant.same_reward for r in table.results)
    for ranking in table.rankings:
        if not ranking.shares("final_return") and ranking.shares(ranking.metric):
            text = "Returns are not compared, as these versions of {env} may differ in their "
            yield Finding("other_rewards", text + "rewards.", promise.strip(), env=ranking.env)
    for name, apart in grouped(table.rankings, lambda r: r.entries[0].result.family).items():
        if len(apart) > 1:
            results = [entry.result for ranking in apart for entry in ranking.entries]
            free = [c for c in table.stored.trials if reward_free(c)]
            known = [column for column in free if any(s.by_seed(column) for s in results)]
            advice = "To compare them, report is_success in the env's info, or score all on one "
            advice += "env with evaluation.env_config."
            yield Finding(
                "other_rewards",
                "The {versions} versions of {env} are ranked apart, as rewards may differ.",
                (f"`--rank-by {known[0]}` ranks them together." if known else advice) + promise,
                versions=len(apart),
                env=name,
            )


def _leader(table: Table, ranking: Ranking, among: str) -> Iterator[Finding]:
    if not ranking.contenders:
        return
    best, metric = ranking.contenders[0], ranking.metric
    if metric in WHOLE_RUN and not any(result.reached for result in ranking.contenders):
        text = "No seed of any variant reached the target return, so there is no ranking."
        yield Finding("never_reached", text, "Raise steps or lower target_return.")
        return
    leader = {"best": best, "metric": metric, "among": among}
    score = _SCORE + " against random play" * (best.is_game and metric == "final_return")
    seeds_key = "search.confirm.seeds" if table.stored.search else "seeds"
    if len(best.values(metric)) < 2:
        text = "One seed is too few for a verdict or an interval. So far {best} has " + score + "."
        advice = f"Set `{seeds_key}: 5` and run again; only what is missing is trained."
        yield Finding("one_seed", text, advice * (len(best.trials) < 2), **leader)
        return
    behind = set(ranking.contenders[1:])
    rivals = [s for s in ranking.entries if s.result in behind and s.verdict]
    if not rivals:
        return
    worse = [s.result for s in rivals if s.verdict == "worse"]
    tied = [s.result for s in rivals if s.verdict == "tied"]
    undecided = [s for s in rivals if s.verdict == "undecided"]
    if len(worse) == len(rivals):
        text = "{best} wins{among}, with " + score + ". It is significantly better than "
        text += "every other variant. Next comes " * (len(worse) > 1)
        text += "{worse[0]}, with {worse[0]:{metric}}."
        yield Finding("clear_winner", text, worse=worse, **leader)
        return
    if tied:
        advice = "To see which learns faster, rank by the area under the training curve: "
        has_auc = ranking.shares("auc") and all(each.by_seed("auc") for each in (best, *tied))
        advice = f"{advice}`--rank-by auc`." if metric != "auc" and has_auc else ""
        text = "{tied} tie, with " + score + "."
        yield Finding("tied", text, advice, tied=[best, *tied], **leader)
    if undecided:
        rival, more, others = undecided[0].result, undecided[0].more_seeds, len(undecided) - 1
        text = "No clear winner{among}: {best} leads with " + score + ", but shows no significant "
        text += "difference from {rival}" + (" or from {others:#other}." if others else ".")
        text += " Significantly worse: {worse}." if worse else ""
        second = "the runner-up" if undecided[0] is rivals[0] else quoted(rival.name)
        advice = f"At this gap, even {MOST_SEEDS:,} seeds would not"
        if more:
            advice = f"If the gap is real, about {counted(more, 'more seed')} each would"
        advice += f" separate the leader from {second}."
        if table.stored.auto_seeds is None:
            advice += f" `{seeds_key}: auto` adds seeds only where they are needed."
        yield Finding("undecided", text, advice, rival=rival, others=others, worse=worse, **leader)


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
    metric, candidate = column_of(search.objective), table.candidates.get(finalist.variant)
    figures = {
        "best": winner.result,
        "baseline": baseline.result,
        "metric": metric,
        "seeds": len(winner.result.finished),
        "finalists": len(search.finalists) - 1,
        "search_score": candidate and candidate.score,
        "settings": ", ".join(f"{k}={setting(value)}" for k, value in finalist.settings.items()),
    }
    own = "your own settings (the baseline)"
    if winner is baseline:
        text = f"The search found nothing better than {own}, with {_SCORE}" + " on {seeds:#seed}."
        advice = "To beat them, try other ranges or more candidates."
        yield Finding("baseline_wins", text, advice, **figures)
        return
    allowing = ", allowing for it being the best of {finalists}" * (len(search.finalists) > 2)
    if baseline.verdict is None:
        kind, advice = "untested_winner", "Raise search.confirm.seeds."
        text = "There are too few seeds to compare the winner, {best}, with " + own
    elif baseline.verdict == "worse":
        kind, advice, text = "beats_baseline", "", "The winner, {best}, beats " + own + allowing
    else:
        kind, advice = "no_better", "Keep your settings, or raise search.confirm.seeds."
        text = "The winner, {best}, is not significantly better than " + own + allowing
    text += ". On the {seeds:#seed} that chose it among the finalists it has " + _SCORE
    text += ", against {baseline:{metric}}"
    if figures["search_score"] is not None:
        text += "; in the search it scored "
        text += "{search_score:percent}" if is_share(metric) else "{search_score:number}"
    text += ". Its settings are {settings}."
    held_out = not winner.result.scored_as_trained and metric not in ON_TRAINING_REWARD
    if held_out and not winner.result.variant.test_key:
        text += " The evaluation env chose them, so add a `test:` env that the search never saw."
    yield Finding(kind, text, advice, **figures)
