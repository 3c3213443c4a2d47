"""The few lines after a table: the verdict, the worst problem and the next command.

Findings are chosen by their kind and subjects, and each is said whole, briefly or not at all.
"""

import math
import shlex
import shutil
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from rich.cells import cell_len

from rlsweep.analysis.briefs import brief
from rlsweep.analysis.caveats import earlier_trials
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.ranking import best_trial
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.analysis.wording import counted
from rlsweep.text.formats import printable, short_path

LastLine = Callable[[int], str | None]
"""What ends the output, given how many findings were left out."""
MOST_LINES = 8
WIDEST_PROSE = 100
WORST_FIRST = (
    *("exploited", "no_reward", "lessons_left", "no_transfer", "test_gap", "overfitting"),
    *("grown_batch", "large_updates", "collapsed", "loops", "greedy_gap", "entropy_collapsed"),
    *("no_better_than_random", "flat_curve", "below_clone", "some_reached", "split_seeds"),
    "no_episodes",
)
"""Causes come before their symptoms. Any other kind of problem is no fault, and follows these."""
HARMLESS = ("identical", "chosen_algorithm", "inexact", "more_split_seeds")
"""Any caveat that is neither here nor a problem puts the table's figures in doubt."""


@dataclass(frozen=True)
class Closing:
    """Each list is in order of rank."""

    verdicts: Sequence[Finding] = ()
    doubts: Sequence[Finding] = ()
    problems: Sequence[Finding] = ()
    further: Sequence[Finding] = ()
    """Verdicts for which there may be no room."""
    unsaid: Sequence[Finding] = ()
    commands: Sequence[str] = ()
    """Ways to write the next command, the best first."""

    @property
    def findings(self) -> list[Finding]:
        return [*self.verdicts, *self.further, *self.doubts, *self.problems, *self.unsaid]


def closing(found: SweepFindings, python: bool = False) -> Closing:
    table = found.table
    leaders = {ranking.contenders[0] for ranking in table.rankings if ranking.contenders}

    def rank(problem: Finding) -> tuple[bool, bool, int]:
        place = (*WORST_FIRST, problem.kind).index(problem.kind)
        return place == len(WORST_FIRST), leaders.isdisjoint(problem.subjects), place

    problems = found.problems + [
        f for f in found.caveats + found.headlines if f.kind in WORST_FIRST
    ]
    doubts = [f for f in found.caveats if f.kind not in (*WORST_FIRST, *HARMLESS)]
    firsts = [*found.baselines[:1], *(found.across_envs or found.verdicts)[:1]]
    # Each set of worker counts has its own advice. That which gains the most is the news.
    counts = [finding for finding in found.headlines if finding.kind == "recommendation"]
    lesser = sorted(counts, key=lambda finding: -finding.figures["speedup"])[1:]
    further = [*found.verdicts, *found.baselines, *found.what_mattered, *found.headlines]
    further += [*found.effects, *found.games, *found.demonstrations, *earlier_trials(table)]
    return Closing(
        verdicts=firsts,
        doubts=doubts,
        problems=sorted(problems, key=rank),
        further=[finding for finding in further if finding not in (*firsts, *lesser, *problems)],
        unsaid=[*lesser, *(finding for finding in found.caveats if finding.kind in HARMLESS)],
        commands=list(_commands(table, {finding.kind for finding in doubts}, python)),
    )


def _commands(table: Table, doubts: set[str], python: bool) -> Iterator[str]:
    stored = table.stored
    leader = next((r.contenders[0] for r in table.rankings if r.contenders), None)
    store, name, trial = stored.store, "table", ""
    if "failed" not in doubts:
        if doubts & {"unfinished", "unscored"} or leader is None:
            if not any(result.count("running") for result in table.results):
                yield "run the experiment again, which does only what is missing."
            elif not python:
                yield f"rlsweep watch {shlex.quote(short_path(store.folder.location))}"
            return
        name = "play" if table.takes_turns(leader) else "evaluate"
        trial = best_trial(stored, leader.finished)
    if python:
        call = "rlsweep.play(results, " if name == "play" else "results.evaluate("
        yield f'{call}trial="{trial}")' if trial else 'results.trials["error"]'
        return
    store, trial = stored.homes.get(trial, (store, trial))
    for folder in (shlex.quote(short_path(store.folder.location)), "DIR"):
        yield f"rlsweep {name} {folder} " + (f"--trial {trial}" if trial else "--trials")


@dataclass
class _Draft:
    closing: Closing
    last_line: LastLine
    said: dict[Finding, str] = field(default_factory=dict)

    def offer(self, finding: Finding, *sentences: str) -> None:
        """Take these words for a finding, if all still fits."""
        before = self.said
        self.said = before | {finding: " ".join(filter(None, sentences))}
        if height([*self.lines(), self.last_line(self.left_out)]) > MOST_LINES:
            self.said = before

    @property
    def left_out(self) -> int:
        return len(self.closing.findings) - len(self.said)

    def lines(self) -> list[str]:
        parts, said = self.closing, self.said
        bullets = [said.get(finding) for finding in (*parts.verdicts, *parts.further)]
        bullets.append(" ".join(said[finding] for finding in parts.doubts if finding in said))
        bullets += [said.get(finding) for finding in parts.problems]
        commands = (printable(f"Next: {command}") for command in parts.commands)
        command = [line for line in commands if height([line]) == 1][:1]
        lines = [*(filled(text, "- ") for text in bullets if text), *command]
        return ["", *lines] if lines else []


def fitted(parts: Closing, last_line: LastLine) -> tuple[list[str], int]:
    """The lines that fit above ``last_line``, and how many findings they leave out."""
    draft, worst = _Draft(parts, last_line), parts.problems[:1]
    chief = (*parts.doubts, *parts.verdicts[:1], *worst, *parts.verdicts[1:])
    for finding in chief:
        draft.offer(finding, min(brief(finding, named=False), brief(finding), key=cell_len))
    for finding in chief:
        draft.offer(finding, brief(finding))
    for finding in worst:
        draft.offer(finding, draft.said.get(finding, brief(finding)), finding.first_advice)
    for finding in parts.further:
        draft.offer(finding, brief(finding))
    for finding in list(draft.said):
        draft.offer(finding, brief(finding), finding.first_advice)
        draft.offer(finding, finding.text, finding.first_advice)
    return draft.lines(), draft.left_out


def more_findings(count: int) -> str:
    return counted(count, "more finding")


def height(lines: Sequence[str | None]) -> int:
    """On the screen, where a word that is too long, or of wide characters, runs over."""
    rows = (row for line in lines if line is not None for row in line.split("\n"))
    return sum(max(1, math.ceil(cell_len(row) / _width())) for row in rows)


def filled(text: str, bullet: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _width(),
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
        break_long_words=False,
    )


def _width() -> int:
    return min(shutil.get_terminal_size().columns, WIDEST_PROSE)
