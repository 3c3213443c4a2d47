"""``report.html``: one offline file, findings first."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import resources

import jinja2
import vl_convert

from rlsweep.analysis.across_envs import across_envs, overall_findings
from rlsweep.analysis.diagnosis import problems
from rlsweep.analysis.effects import effect_findings, effects
from rlsweep.analysis.scaling.findings import batch_findings, findings, headlines
from rlsweep.analysis.scaling.rows import scaling_rows
from rlsweep.analysis.table import Table
from rlsweep.analysis.verdicts import verdicts
from rlsweep.analysis.wording import Finding, cell_text, counted, leading_figure, quoted
from rlsweep.errors import StorageError
from rlsweep.report import (
    curve_charts,
    panel_charts,
    provenance,
    scaling_charts,
    score_charts,
    search_charts,
    tables,
)
from rlsweep.report.canvas import Figure, Subject, specification, unchecked
from rlsweep.report.scaling_tables import scaling_blocks
from rlsweep.results.frames import StoredSweep

REPORT_FILE = "report.html"
COMPARISON_FILE = "comparison.html"
MOST_FAMILIES = 12
CROWDED = 4


@dataclass(frozen=True)
class Section:
    title: str
    findings: list[Finding] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    blocks: list[tables.Block] = field(default_factory=list)
    folded: bool = False


def write_report(stored: StoredSweep) -> str:
    """Write the report into the results folder, and return where it is."""
    name = COMPARISON_FILE if stored.versions else REPORT_FILE
    stored.store.folder.write(name, render(stored).encode(errors="replace"))
    return stored.store.folder.place(name)


@unchecked()
def render(stored: StoredSweep) -> str:
    table = Table.of(stored)
    subject, overall = Subject(table), across_envs(table)
    lead = [
        *problems(table),
        *headlines(table.results),
        *verdicts(table),
        *effect_findings(effects(table)),
        *overall_findings(overall),
        *batch_findings(table.results),
    ]

    def draw(*kinds: Callable[[Subject], list[Figure]]) -> list[Figure]:
        try:
            return [figure for kind in kinds for figure in kind(subject)]
        except StorageError as error:
            # One damaged file should not cost the reader the rest of the report.
            lead.append(
                Finding(
                    "damaged",
                    f"Some figures are missing. {error.place}: {error.cause}",
                    error.remedy,
                )
            )
            return []

    ranked = tables.variant_blocks(table, extra=_extra_columns(table))
    crowded = any(len(subject.best_first(ranking)) > CROWDED for ranking in table.rankings)
    sections = [
        Section("Learning curves", figures=draw(curve_charts.curves, curve_charts.evaluation)),
        Section(
            "Ranking",
            figures=draw(score_charts.ranking, score_charts.across_envs),
            blocks=ranked[: len(table.rankings)]
            + [tables.overall_block(overall)] * (len(overall) > 1),
        ),
        *_scaling(subject),
        Section(
            "Search",
            figures=draw(search_charts.progress, search_charts.settings, search_charts.importance),
            blocks=ranked[len(table.rankings) :],
        ),
        Section("Effects", figures=draw(score_charts.heatmap, score_charts.effects)),
        Section("Each variant", figures=draw(panel_charts.seeds) if crowded else []),
        Section("Success and recorded figures", figures=draw(curve_charts.metrics)),
        Section("Outcomes", figures=draw(panel_charts.outcomes)),
        Section("Training health", figures=draw(curve_charts.health), folded=True),
        Section("Trials", blocks=[tables.trial_block(table)], folded=True),
        Section("Settings", blocks=provenance.settings_blocks(table), folded=True),
    ]
    sections = [s for s in sections if s.figures or any(block.rows for block in s.blocks)]
    assets = resources.files("rlsweep.report") / "assets"
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(cell=cell_text, leading_figure=leading_figure, legend=tables.legend)
    environment.filters["specification"] = lambda figure: specification(figure.chart)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string((assets / "page.html").read_text(encoding="utf-8")).render(
        sweep=stored.sweep,
        facts=provenance.facts(table),
        findings=list(dict.fromkeys(lead)),
        changes=table.changes.values(),
        sections=sections,
        errors=provenance.errors(table),
        runs=provenance.runs(stored),
        style=(assets / "page.css").read_text(encoding="utf-8"),
        script=(assets / "page.js").read_text(encoding="utf-8"),
        vega=_vega() if any(s.figures for s in sections) else "",
    )


def _vega() -> str:
    # The library's stub leaves out that the argument has a default.
    return vl_convert.javascript_bundle()  # type: ignore[call-arg]


def _extra_columns(table: Table) -> tuple[str, ...]:
    targeted = any(result.reached is not None for result in table.results)
    return ("train_return", "auc", *["steps_to_target"] * targeted)


def _scaling(subject: Subject) -> list[Section]:
    found = subject.families
    sections = []
    for index, family in enumerate(found[:MOST_FAMILIES]):
        title = "Workers" if len(found) == 1 else f"Workers, against {quoted(family.baseline.name)}"
        figures = [scaling_charts.speedup_figure(family), scaling_charts.time_split_figure(family)]
        said = findings(family)
        if index == 0 and len(found) > MOST_FAMILIES:
            text = f"{counted(len(found) - MOST_FAMILIES, 'more set')} of variants vary workers."
            said.append(Finding("more", text, "`rlsweep scaling` shows them all."))
        blocks = scaling_blocks(scaling_rows(family))
        sections.append(Section(title, said, [f for f in figures if f], blocks, folded=index > 1))
    return sections
