"""``report.html``: one offline file, with the answer first and then the evidence."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import resources

import jinja2
from markupsafe import Markup, escape

from rlsweep.analysis.findings import Finding
from rlsweep.analysis.scaling.rows import scaling_rows
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import Row
from rlsweep.analysis.wording import Cell, cell_text, quoted
from rlsweep.errors import StorageError
from rlsweep.report import (
    aggregate_charts,
    game_charts,
    provenance,
    scaling_charts,
    score_charts,
    search_charts,
    tables,
)
from rlsweep.report.answer import Answer, answer
from rlsweep.report.blocks import Block, heading, legend, variant_marks
from rlsweep.report.canvas import (
    PALETTE,
    Figure,
    Subject,
    config,
)
from rlsweep.report.clips import showings
from rlsweep.report.curve_charts import curve_name
from rlsweep.report.explorer import explorer_data
from rlsweep.report.saving import page_document
from rlsweep.report.scaling_tables import scaling_blocks
from rlsweep.report.variant_yaml import variant_yaml
from rlsweep.report.vega import vega_script
from rlsweep.results.frames import StoredSweep
from rlsweep.results.outputs import write_output

REPORT_FILE = "report.html"
COMPARISON_FILE = "comparison.html"
MOST_FAMILIES = 12
MOST_OPEN = 3
FIRST_PICKS = 4
SCRIPTS = ("charts.js", "curves.js", "explorer.js", "clips.js", "page.js")


@dataclass(frozen=True)
class Section:
    title: str
    findings: list[Finding] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    folded: bool = False

    def __bool__(self) -> bool:
        return bool(self.findings or self.figures or any(block.rows for block in self.blocks))


def write_report(stored: StoredSweep, rank_by: str | None = None) -> str:
    """Write the report into the results folder, and return where it is."""
    name = COMPARISON_FILE if stored.versions else REPORT_FILE
    return write_output(stored.store.folder, name, render(stored, rank_by))


def render(stored: StoredSweep, rank_by: str | None = None, *, vega: bool = True) -> str:
    """A live page has the chart library already, and asks without ``vega``."""
    table = Table.of(stored, rank_by)
    subject = Subject(table)
    found = subject.findings
    opening = answer(found)
    try:
        explorer = explorer_data(subject)
    except StorageError as error:
        # One damaged file should not cost the reader the rest of the report.
        text = "The learning curves are missing. {error.place}: {error.cause}"
        explorer = None
        opening.problems.append(Finding("damaged", text, error.remedy, error=error))
    evidence = list(filter(None, _evidence(subject, found, opening)))
    appendix = [
        Section("Trials", blocks=[tables.trial_block(table)], folded=True),
        Section("All settings", blocks=provenance.settings_blocks(table), folded=True),
    ]
    shown = showings(subject)
    drawn = explorer or any(s.figures for s in evidence) or any(s.figures for s in shown)
    variants = _variants(subject)
    return (
        environment()
        .from_string(asset("page.html"))
        .render(
            sweep=table.stored.sweep,
            facts=provenance.facts(table),
            answer=opening,
            what_mattered=found.what_mattered,
            results=[entry.result for entry in table.entries],
            document=partial(page_document, table.stored.sweep.name, taken=set()),
            changes=table.changes.values(),
            explorer=explorer,
            variants=variants,
            places={variant["name"]: place for place, variant in enumerate(variants)},
            showings=shown,
            evidence=evidence,
            appendix=list(filter(None, appendix)),
            errors=provenance.errors(table),
            runs=provenance.runs(table.stored),
            look={"config": config(), "palette": PALETTE},
            style=asset("page.css"),
            script="\n".join(map(asset, SCRIPTS)),
            vega=vega_script() if drawn and vega else "",
        )
    )


def asset(name: str) -> str:
    return (resources.files("rlsweep.report") / "assets" / name).read_text(encoding="utf-8")


def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    made.filters.update(
        cell=_cell,
        legend=legend,
        yaml=variant_yaml,
        prose=_prose,
    )
    made.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return made


def _prose(text: str) -> Markup:
    """A sentence with its `commands` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _cell(value: object, column: str = "") -> Markup:
    """A figure's remark goes below it, which keeps the column narrow."""
    if isinstance(value, Cell) and value.remark:
        return Markup("{} <small>({})</small>").format(value.lead, value.remark)
    return escape(cell_text(value, column))


def _variants(subject: Subject) -> list[Row]:
    """What can be picked. At first: each ranking's top, a search's baseline, and what runs."""
    table, first = subject.table, set()
    for ranking in table.rankings:
        # Copies would hide each other, unless all are copies and the curves start against time.
        results = subject.best_first(ranking)
        results = results if len(results) > 1 else [entry.result for entry in ranking.entries]
        first |= set(results if len(results) <= FIRST_PICKS + 2 else results[:FIRST_PICKS])
    if table.stored.search:
        first |= {s for s in table.results if s.variant.phase == "confirm" and not s.variant.swept}
    first = first or set(table.searched[:FIRST_PICKS])
    first |= set([result for result in table.results if result.count("running")][:FIRST_PICKS])
    return [
        {
            "name": result.name,
            "label": curve_name(result),
            "family": result.family,
            "marks": variant_marks(result),
            "sameAs": result.same_as,
            "picked": result in first,
        }
        for result in (entry.result for entry in table.entries)
    ]


def _evidence(subject: Subject, found: SweepFindings, opening: Answer) -> list[Section]:
    table, overall = subject.table, found.overall
    targeted = any(result.reached is not None for result in table.results)
    blocks = tables.variant_blocks(table, ("train_return", "auc", *["steps_to_target"] * targeted))
    ranked = [
        _ranking(subject, index, block, opening.asides if index == 0 else [])
        for index, block in enumerate(blocks[: len(table.rankings)])
    ]
    workers = _scaling(subject, found)
    contenders = [result for ranking in table.rankings for result in ranking.contenders]
    # Where all variants learned the same, the workers are the point.
    identical = all(len(ranking.contenders) < 2 for ranking in table.rankings)
    return [
        *(workers + ranked if identical else ranked + workers),
        Section(
            "Games", found.games, [*game_charts.cross_tables(subject), *game_charts.sides(subject)]
        ),
        *(Section(b.title, blocks=[replace(b, title="")]) for b in tables.role_blocks(contenders)),
        Section(
            "Across envs",
            found.across_envs,
            [*aggregate_charts.aggregates(subject), *aggregate_charts.profiles(subject)],
            [replace(tables.overall_block(overall), title="")] * (len(overall) > 1),
        ),
        Section("Batch size and overlap", found.batches),
        Section(
            "Search",
            figures=[
                *search_charts.progress(subject),
                *search_charts.importance(subject),
                *search_charts.settings(subject),
            ],
            blocks=blocks[len(table.rankings) :],
        ),
        Section(
            "Effect of each setting",
            found.effects,
            [*score_charts.heatmap(subject), *score_charts.effects(subject)],
        ),
    ]


def _ranking(subject: Subject, index: int, block: Block, said: list[Finding]) -> Section:
    ranking = subject.table.rankings[index]
    scope = subject.scope(ranking)
    baselines = any(entry.result.baseline for entry in subject.table.standings_of(ranking))
    figure = (len(ranking.contenders) > 1 or baselines) and score_charts.ranking_figure(
        subject, ranking
    )
    # Beside the name, these show without scrolling even on a phone.
    first = ("variant", "verdict", heading(ranking.metric), "test return", "RL's gain")
    rows = [{key: row[key] for key in first if key in row} | row for row in block.rows]
    return Section(
        f"Ranking on {scope}" if scope else "Ranking",
        said,
        [figure] if figure else [],
        [Block("" if scope else block.title, rows)],
        folded=index >= MOST_OPEN,
    )


def _scaling(subject: Subject, findings: SweepFindings) -> list[Section]:
    found = subject.table.families
    sections = []
    for index, family in enumerate(found[:MOST_FAMILIES]):
        against = f", compared with {quoted(family.baseline.name)}" * (len(found) > 1)
        figures = [
            scaling_charts.speedup_figure(family),
            scaling_charts.time_split_figure(subject, family),
        ]
        said = [
            finding for finding in findings.workers[family] if finding not in findings.headlines
        ]
        if index == 0 and len(found) > MOST_FAMILIES:
            text, advice = (
                "{sets:#more set} of variants vary workers.",
                "`rlsweep scaling` shows them all.",
            )
            said.append(Finding("more", text, advice, sets=len(found) - MOST_FAMILIES))
        blocks = scaling_blocks(scaling_rows(family))
        named = [replace(f, name=f.name + against) for f in figures if f]
        sections.append(Section(f"Workers{against}", said, named, blocks, index >= MOST_OPEN))
    return sections
