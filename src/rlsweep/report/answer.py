"""What the report opens with: who won, how sure that is, what went wrong and what to do next."""

from dataclasses import dataclass, replace

from rlsweep.analysis.baselines import Comparison
from rlsweep.analysis.caveats import env_warnings
from rlsweep.analysis.diagnosis import NEVER_A_FAULT
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.games import Tally, against, has_stakes, mirrored
from rlsweep.analysis.ranking import Ranking, best_trial
from rlsweep.analysis.scaling.timing import recommended
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import VariantResults
from rlsweep.analysis.wording import counted, number, quoted
from rlsweep.report.blocks import score
from rlsweep.report.glossary import column_title
from rlsweep.spec.metrics import WHOLE_RUN
from rlsweep.spec.settings import RANDOM

NOTES = ("identical", "chosen_algorithm")
ASIDES = (*NOTES, "split_seeds", "more_split_seeds")
"""Caveats that go with the ranking, unless they are about the seeds of a leader."""


@dataclass(frozen=True)
class Leader:
    """The top variant on one env."""

    result: VariantResults
    env: str
    status: str
    decided: bool
    metric: str
    troubled: bool
    alike: bool
    """Whether all variants learned the same, so that only the speed differs."""
    baseline: VariantResults | None = None
    """One that scores higher, and so takes the headline."""
    opponent: str = RANDOM
    """In a game: the strongest baseline."""

    @property
    def tally(self) -> Tally | None:
        """In a game, outcomes say more than a return against random play does."""
        if not self.result.is_game or self.metric not in ("final_return", "test_return"):
            return None
        games = against(self.result, self.opponent, self.metric)
        return Tally.of(mirrored(games) if self.baseline else games)

    @property
    def top(self) -> VariantResults:
        return self.baseline or self.result

    @property
    def score(self) -> str:
        if tally := self.tally:
            outcomes = str(tally).replace("% ", "%\N{NO-BREAK SPACE}")
            return number(tally.mean_return) if has_stakes([self.result]) else outcomes
        return score(self.top, self.metric)

    @property
    def basis(self) -> str:
        what = column_title(self.metric)
        if self.tally:
            what = "Mean return" if has_stakes([self.result]) else "Games"
            what += f" against {'RL' if self.baseline else quoted(self.opponent)}"
        return f"{what}, {counted(len(self.result.finished), 'seed')}"


@dataclass(frozen=True)
class Answer:
    leaders: list[Leader]
    demonstrations: list[Finding]
    verdicts: list[Finding]
    workers: list[Finding]
    problems: list[Finding]
    next_steps: list[str]
    asides: list[Finding]
    on_workers: bool
    """Whether the workers are the news: all variants learned the same, or the batch hurt."""


def answer(found: SweepFindings) -> Answer:
    table, said, workers = found.table, [*found.baselines, *found.verdicts], found.headlines
    faults = [finding for finding in found.problems if finding.kind not in NEVER_A_FAULT]
    faults += [finding for finding in found.caveats if finding.kind == "unlearned_winner"]
    leaders = [_leader(table, ranking, faults) for ranking in table.rankings if ranking.contenders]
    # With several envs, advice stays with the sentence that says which env it is for.
    moved = [] if len(table.rankings) > 1 else [*workers, *said]
    steps = [finding.advice for finding in moved if finding.advice]
    if any(leader.troubled for leader in leaders):
        steps.insert(0, "Fix the leader's training first: a ranking of faulty runs says little.")
    elif leaders:
        steps.append(_use(table, leaders))
    tops = {leader.result for leader in leaders}
    asides = [
        finding
        for finding in found.caveats
        if finding.kind in ASIDES
        if finding.kind in NOTES or tops.isdisjoint(finding.subjects)
    ]
    problems = [*found.problems, *(f for f in found.caveats if f not in asides)]
    problems += env_warnings(table)
    if not said:
        said, asides = asides, []
    on_workers = any(leader.alike for leader in leaders)
    on_workers |= any(finding.kind != "recommendation" for finding in workers)
    steps = list(dict.fromkeys(steps))
    return Answer(leaders, found.demonstrations, said, workers, problems, steps, asides, on_workers)


def _leader(table: Table, ranking: Ranking, faults: list[Finding]) -> Leader:
    best, metric = ranking.contenders[0], ranking.metric
    rivals = [entry for entry in ranking.entries if entry.result in ranking.contenders[1:]]
    found = {entry.verdict for entry in rivals}
    family = next((f for f in table.families if best in f.timed), None)
    status, decided = "Leads, but no clear winner", False
    if not rivals and family:
        best, metric, status, decided = recommended(family), "steps_per_s", "Recommended", True
    elif not rivals:
        status = "Result"
    elif metric in WHOLE_RUN and not best.reached:
        status = "No variant reached the target"
    elif found == {"worse"}:
        status, decided = "Winner", True
    elif found <= {"worse", "tied"}:
        status = "Tied for first"
    troubled = any(best in f.subjects or f.kind == "unlearned_winner" for f in faults)
    env = ranking.env if len(table.rankings) > 1 else ""
    leader = Leader(best, env, status, decided, metric, troubled, alike=bool(family and not rivals))
    against = next((c for c in table.comparisons if c.ranking is ranking and c.decides), None)
    return _with_baselines(leader, against) if against else leader


def _with_baselines(leader: Leader, comparison: Comparison) -> Leader:
    top, gains = comparison.top, comparison.gains
    deciding = [gains[top]] if top.baseline else list(gains.values())
    status, decided = "Leads, but no clear winner", all(gain.sign for gain in deciding)
    if decided:
        status = "Winner: this baseline beats RL" if top.baseline else "RL beats every baseline"
    elif all(gain.sign or gain.low == gain.high for gain in deciding):
        status = "Tied with a baseline"
    baseline = top if top.baseline else None
    leader = replace(leader, opponent=next(iter(gains)).name)
    return replace(
        leader, status=status, decided=decided, metric=comparison.column, baseline=baseline
    )


def _use(table: Table, leaders: list[Leader]) -> str:
    if len(leaders) > 1 or table.stored.versions:
        return "To go on with a top variant, copy its settings from the end of this page."
    trial = best_trial(table.stored, leaders[0].result.finished)
    whose = "RL's" if leaders[0].baseline else "its"
    if table.takes_turns(leaders[0].result):
        return f"To play against {whose} best seed: `rlsweep play DIR --trial {trial}`."
    return f"To try the policy of {whose} best seed: `rlsweep evaluate DIR --trial {trial}`."
