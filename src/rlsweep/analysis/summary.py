"""All that is found in one table. The terminal and the page each choose from it."""

from dataclasses import dataclass
from functools import cached_property

from rlsweep.analysis.across_envs import Overall, across_envs, overall_findings
from rlsweep.analysis.baseline_verdicts import baseline_verdicts
from rlsweep.analysis.caveats import caveats
from rlsweep.analysis.demonstrations import below_clone, demonstration_scores
from rlsweep.analysis.diagnosis import problems
from rlsweep.analysis.effects import Effect, effect_findings, effects
from rlsweep.analysis.findings import Finding
from rlsweep.analysis.game_symptoms import game_notes
from rlsweep.analysis.roles import role_verdicts
from rlsweep.analysis.scaling.families import Family
from rlsweep.analysis.scaling.findings import batch_findings, findings, overlap_findings
from rlsweep.analysis.table import Table
from rlsweep.analysis.verdicts import verdicts
from rlsweep.analysis.what_mattered import what_mattered

HEADLINES = ("grown_batch", "grown_batch_unproven", "recommendation", "overlap_lag")
MOST_HEADLINES = 4


@dataclass(frozen=True)
class SweepFindings:
    """Each part is worked out once, when first asked for, so a finding is known by identity."""

    table: Table

    @cached_property
    def baselines(self) -> list[Finding]:
        return [*baseline_verdicts(self.table), *role_verdicts(self.table)]

    @cached_property
    def games(self) -> list[Finding]:
        return game_notes(self.table)

    @cached_property
    def demonstrations(self) -> list[Finding]:
        return demonstration_scores(self.table)

    @cached_property
    def problems(self) -> list[Finding]:
        return [*below_clone(self.table), *problems(self.table)]

    @cached_property
    def verdicts(self) -> list[Finding]:
        return verdicts(self.table)

    @cached_property
    def caveats(self) -> list[Finding]:
        return caveats(self.table)

    @cached_property
    def effects(self) -> list[Finding]:
        return effect_findings(self.setting_effects)

    @cached_property
    def what_mattered(self) -> list[Finding]:
        return what_mattered(self.table, self.setting_effects)

    @cached_property
    def setting_effects(self) -> list[Effect]:
        return effects(self.table)

    @cached_property
    def overall(self) -> list[Overall]:
        return across_envs(self.table)

    @cached_property
    def across_envs(self) -> list[Finding]:
        return overall_findings(self.overall)

    @cached_property
    def workers(self) -> dict[Family, list[Finding]]:
        return {family: findings(family) for family in self.table.families}

    @cached_property
    def batches(self) -> list[Finding]:
        return batch_findings(self.table.results)

    @cached_property
    def headlines(self) -> list[Finding]:
        """Those on scaling that a reader of the whole sweep should not miss, causes first."""
        every = [finding for found in self.workers.values() for finding in found]
        every += overlap_findings(self.table.results)
        return [f for kind in HEADLINES for f in every if f.kind == kind][:MOST_HEADLINES]
