"""The tables of ``table`` and ``scaling`` as text, with the notes on them."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import TextIO

from rlsweep.analysis.across_envs import across_envs, overall_findings, overall_rows
from rlsweep.analysis.caveats import earlier_trials, episode_caveats
from rlsweep.analysis.effects import effect_findings, effect_rows, effects, env_effects
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.scaling.families import families
from rlsweep.analysis.scaling.findings import batch_findings, findings
from rlsweep.analysis.scaling.rows import check_counts, scaling_rows
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import Row, VariantResults
from rlsweep.analysis.wording import quoted
from rlsweep.errors import InputError
from rlsweep.report import tables
from rlsweep.report.blocks import Block, legend, signs
from rlsweep.report.scaling_tables import scaling_blocks
from rlsweep.results.frames import StoredSweep
from rlsweep.text.closing import Closing, closing, filled, fitted, more_findings
from rlsweep.text.formats import Format, Output, markdown_text, printable

MOST_DIFF_LINES = 20


def show_variants(
    table: Table, to: Output, columns: Sequence[str], policy: str = "last", report: str = ""
) -> str:
    """The table, and the notes on it. Returns what to add to a ``report`` line that follows."""
    found = SweepFindings(table)
    blocks = [replace(block, policy=policy) for block in tables.variant_blocks(table)]
    blocks += tables.role_blocks([r.contenders[0] for r in table.rankings if r.contenders])
    if len(found.overall) > 1:
        blocks.append(tables.overall_block(found.overall))
    _show_changes(table, to)
    _show(table.rows(), blocks, to, columns, [entry.result for entry in table.standings])
    return _close(closing(found, to.python), to, report)


def show_trials(table: Table, to: Output, columns: Sequence[str]) -> None:
    _show(table.trial_rows(), [tables.trial_block(table)], to, columns)
    _close(Closing(episode_caveats(table), further=earlier_trials(table)), to)


def show_effects(table: Table, to: Output, columns: Sequence[str]) -> None:
    found = [*effects(table), *env_effects(table)]
    if not found:
        cause = "there is nothing to compare: no swept setting has different results at two values."
        raise InputError("--effects", cause, "List values under sweep: and run the experiment.")
    _show(effect_rows(found), [tables.effect_block(found)], to, columns)
    _close(Closing(effect_findings(found), further=earlier_trials(table)), to)


def show_across_envs(table: Table, to: Output, columns: Sequence[str]) -> None:
    found = across_envs(table)
    if not found:
        cause = "there is nothing to compare: no settings have finished trials on two or more envs."
        raise InputError("--across-envs", cause, "Sweep env and run the experiment.")
    _show(overall_rows(found), [tables.overall_block(found)], to, columns)
    _close(Closing(overall_findings(found), further=earlier_trials(table)), to)


def show_scaling(stored: StoredSweep, to: Output, counts: Sequence[int]) -> None:
    results = variant_results(stored)
    found, on_batches = families(results), batch_findings(results)
    if not found and not on_batches:
        raise InputError(
            stored.store.folder.location,
            "no two variants with finished trials differ only in workers, envs and batch.",
            "Add `sweep: {workers: [1, 2, 4]}` to the experiment and run it.",
        )
    check_counts(found, counts, "--forecast")
    if to.for_programs:
        to.rows([row for family in found for row in scaling_rows(family, counts)])
        notes(to, [*(f for family in found for f in findings(family, counts)), *on_batches])
        return
    # Here the findings are the result.
    stream = to.err if to.format == Format.latex else to.out
    for index, family in enumerate(found):
        print(end="\n" if index else "", file=to.out)
        _title(f"Worker counts, compared with {quoted(family.baseline.name)}", to)
        print(file=to.out)
        _blocks(scaling_blocks(scaling_rows(family, counts)), to, stream)
        _say(findings(family, counts), stream, to)
    _say(on_batches, stream, to)


def notes(to: Output, found: Sequence[Finding]) -> None:
    _say(found, to.err, replace(to, format=Format.text))


def _close(parts: Closing, to: Output, report: str = "") -> str:
    if to.verbose:
        notes(to, parts.findings)
        return ""

    def rest(count: int) -> str:
        return f" ({more_findings(count)})" if count else ""

    def last_line(count: int) -> str | None:
        if report:
            return report + rest(count)
        where = "results.summary(verbose=True)" if to.python else "add --verbose"
        return f"{more_findings(count)}: {where}" if count else None

    lines, left_out = fitted(parts, last_line)
    to.out.flush()
    for line in [*lines, None if report else last_line(left_out)]:
        if line is not None:
            print(line, file=to.err, flush=True)
    return rest(left_out)


def _show_changes(table: Table, to: Output) -> None:
    diffs = set()
    for change in table.changes.values():
        notes(to, [change.finding])
        lines = [] if change.diff in diffs else change.diff.splitlines()
        diffs.add(change.diff)
        more = ["(`rlsweep report` shows the rest.)"] * (len(lines) > MOST_DIFF_LINES)
        for line in lines[:MOST_DIFF_LINES] + more:
            print(f"    {printable(line.expandtabs(4))}", file=to.err)
    print(end="\n" * bool(diffs), file=to.err, flush=True)


def _show(
    rows: list[Row],
    blocks: list[Block],
    to: Output,
    columns: Sequence[str],
    results: Sequence[VariantResults] = (),
) -> None:
    if not columns and not to.for_programs:
        _keyed(blocks, to)
        return
    known = list(dict.fromkeys(key for row in rows for key in row))
    for name in columns:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            remedy = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
            raise InputError("--columns", f"{name} is not a column of this table.", remedy)
    if to.for_programs:
        to.rows([{key: row.get(key) for key in columns or known} for row in rows])
    else:
        chosen = tables.chosen_block(rows, [*columns], results, for_paper=to.format == Format.latex)
        _keyed([chosen], to)


def _keyed(blocks: list[Block], to: Output) -> None:
    """Unless all is asked for, only the signs are explained, as a caption."""
    if not to.verbose and (key := signs(blocks)):
        print(filled(key), file=to.err, flush=True)
    _blocks(blocks, to, to.err if to.verbose else None)


def _blocks(blocks: list[Block], to: Output, legend_to: TextIO | None) -> None:
    for index, block in enumerate(blocks):
        print(end="\n" if index else "", file=to.out)
        if block.title:
            _title(block.title, to)
        to.rows(block.rows)
    if legend_to and (key := legend(blocks)):
        marked_up = to.format == Format.markdown and legend_to is to.out
        print(f"\n{markdown_text(key) if marked_up else filled(key)}", file=legend_to)


def _title(text: str, to: Output) -> None:
    if to.format == Format.markdown:
        print(f"**{markdown_text(text)}**\n", file=to.out)
    else:
        print(f"% {printable(text)}" if to.format == Format.latex else filled(text), file=to.out)


def _say(found: Sequence[Finding], stream: TextIO, to: Output) -> None:
    to.out.flush()
    for finding in found:
        text = str(finding)
        line = f"- {markdown_text(text)}" if to.format == Format.markdown else filled(text, "- ")
        print(f"\n{line}" if finding is found[0] else line, file=stream)
