"""Whether RL beat each baseline, and by how much, in words that need no statistics."""

from collections.abc import Iterator

from rlsweep.analysis.baselines import Comparison
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.games import Tally, against, has_stakes
from rlsweep.analysis.paired import Difference
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults
from rlsweep.spec.settings import RANDOM

_INTERVAL = " (95% interval {gain.low:number} to {gain.high:number})"


def baseline_verdicts(table: Table) -> list[Finding]:
    """For each env, the strongest baseline first."""
    where = "On {env}: " * (len(table.comparisons) > 1)
    return [
        finding.extended(where, env=comparison.leader.scope("final_return"))
        for comparison in table.comparisons
        for finding in _verdicts(
            comparison, "search.confirm.seeds" if table.stored.search else "seeds"
        )
    ]


def _verdicts(comparison: Comparison, seeds_key: str) -> Iterator[Finding]:
    for place, (baseline, gain) in enumerate(comparison.gains.items()):
        # That RL beats random play is no news, and the table shows it.
        if baseline.name == RANDOM and place:
            continue
        if comparison.leader.is_game:
            yield _game_verdict(comparison, baseline, gain, seeds_key)
        else:
            yield _verdict(comparison, baseline, gain, seeds_key, first=not place)


def _game_verdict(
    comparison: Comparison, baseline: VariantResults, gain: Difference, seeds_key: str
) -> Finding:
    """The margin of the returns decides, and the sentence gives the games' outcomes."""
    games = against(comparison.leader, baseline.name, comparison.column)
    tally, different = Tally.of(games), int((~games["repeated"]).sum())
    tested = comparison.column == "test_return"
    if gain.sign > 0:
        kind, text = "rl_wins", "RL beats {baseline}: "
    elif gain.sign < 0:
        kind, text = "rl_loses", "{baseline} beats RL: "
    elif gain.low == gain.high:
        kind, text = "rl_ties", "RL and {baseline} tie: "
    else:
        kind, text = "rl_undecided", "No clear winner between RL and {baseline}: "
    text += "{best} wins {tally.win:percent}, draws {tally.draw:percent} and loses "
    text += "{tally.loss:percent} of {games:#" + "test " * tested
    text += "game}" + " (only {different} of them differ)" * (different < len(games))
    text += ", for a mean return of {tally.mean_return:number}" * has_stakes([comparison.leader])
    advice = ""
    if gain.seeds < 2:
        text += ", but one seed is too few for a verdict"
    elif kind == "rl_undecided":
        episodes = "test.episodes" if tested else "evaluation.final_episodes"
        advice = (
            f"Raise `{seeds_key if gain.mostly_seeds or gain.seeds < 3 else episodes}` to tell."
        )
    figures = {"tally": tally, "games": len(games), "different": different, "gain": gain}
    return Finding(kind, text + ".", advice, best=comparison.leader, baseline=baseline, **figures)


def _verdict(
    comparison: Comparison, baseline: VariantResults, gain: Difference, seeds_key: str, first: bool
) -> Finding:
    leader, column = comparison.leader, comparison.column
    tested, behind = column == "test_return", gain.mean < 0
    share = _share(*((baseline, leader) if behind else (leader, baseline)), column)
    by = "{gain.mean:number} per episode" + _INTERVAL * (gain.bounded and gain.low < gain.high)
    by += ", or {share:percent}" * bool(gain.sign and share)
    advice = ""
    if gain.sign > 0:
        kind, text = "rl_wins", "RL beats {baseline} by " + by + "."
    elif gain.sign < 0:
        kind = "rl_loses"
        text = "{baseline} " + "wins: it " * first + "beats RL by " + by + "."
    elif gain.low == gain.high:
        kind, text = "rl_ties", "RL and {baseline} tie: they score the same in every episode."
    else:
        kind = "rl_undecided"
        text = "No clear winner between RL and {baseline}: "
        text += ("{baseline}" if behind else "RL") + " is ahead by " + by
        if gain.seeds < 2:
            text += ", but one seed is too few for a verdict."
        elif gain.episodes < 2:
            text += ", but in one episode, which the env repeats."
            advice = "For a verdict, have reset() draw from many episodes, with self.np_random."
        else:
            text += ", which may be luck."
            episodes = "test.episodes" if tested else "evaluation.final_episodes"
            repeats = 2 * gain.episodes <= len(leader.episodes(column))
            more = f"Raise `{seeds_key if gain.mostly_seeds else episodes}`"
            if repeats and not gain.mostly_seeds:
                more = "Give the env more episodes to draw from"
            advice = f"{more} to narrow the interval." * first
    if first:
        distinct = "distinct " * (gain.episodes < len(leader.episodes(column)))
        text += " Over {gain.episodes:#" + distinct + "test " * tested + "episode}, "
        text += (
            "the policy of {best} averages"
            if gain.seeds < 2
            else ("the {gain.seeds} policies of {best} average")
        )
        text += " {ours:number} and {baseline} {theirs:number}."
    return Finding(
        kind,
        text,
        advice,
        best=leader,
        baseline=baseline,
        metric=column,
        gain=gain.reversed() if behind else gain,
        share=share,
        ours=leader.mean(column),
        theirs=baseline.mean(column),
    )


def _share(winner: VariantResults, loser: VariantResults, column: str) -> float | None:
    """The gap as a share of the loser's return. It means nothing near zero or across it.

    Past 100% it says more of how small that return is, so the two returns speak for themselves.
    """
    high, low = winner.mean(column) or 0, loser.mean(column) or 0
    spread = loser.episodes(column)["episode_return"].std()
    meaningful = high * low > 0 and abs(low) > spread and high - low <= abs(low)
    return (high - low) / abs(low) if meaningful else None
