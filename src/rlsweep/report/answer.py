"""What the report opens with: who won, how sure that is, what went wrong and what to do next."""

import io
from dataclasses import dataclass, replace

from pydantic_core import to_jsonable_python
from ruamel.yaml import YAML

from rlsweep.analysis.caveats import caveats, env_warnings
from rlsweep.analysis.diagnosis import NEVER_A_FAULT, problems
from rlsweep.analysis.ranking import Ranking
from rlsweep.analysis.scaling.findings import headlines
from rlsweep.analysis.scaling.recommendation import recommended
from rlsweep.analysis.variants import VariantResults
from rlsweep.analysis.verdicts import verdicts
from rlsweep.analysis.wording import Finding, counted, quoted
from rlsweep.redaction import MASK
from rlsweep.report.canvas import Subject
from rlsweep.report.glossary import column_title
from rlsweep.report.tables import score
from rlsweep.spec.metrics import WHOLE_RUN
from rlsweep.spec.settings import Settings

RECOMMENDED = "Recommended"
ASIDES = ("identical", "split_seeds", "more_split_seeds")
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

    @property
    def score(self) -> str:
        return score(self.result, self.metric)

    @property
    def basis(self) -> str:
        return f"{column_title(self.metric)}, {counted(len(self.result.finished), 'seed')}"

    @property
    def has_secrets(self) -> bool:
        return MASK in str(self.result.variant.settings)

    @property
    def yaml(self) -> str:
        """An experiment file for it alone. Every learning setting is spelt out."""
        defaults = {
            name: to_jsonable_python(field.get_default(call_default_factory=True))
            for name, field in Settings.model_fields.items()
            if not field.is_required()
        }
        defaults["record_info"] = []
        settings = {
            key: value
            for key, value in self.result.variant.settings.items()
            if key not in defaults or value != defaults[key]
        }
        if isinstance(given := settings.get("evaluation"), dict):
            usual = defaults["evaluation"]
            settings["evaluation"] = {k: v for k, v in given.items() if v != usual.get(k)}
        yaml, text = YAML(typ="safe", pure=True), io.StringIO()
        yaml.representer.sort_base_mapping_type_on_output = False
        yaml.width = 1000
        yaml.dump(settings, text)
        return text.getvalue()


@dataclass(frozen=True)
class Answer:
    leaders: list[Leader]
    verdicts: list[Finding]
    workers: list[Finding]
    problems: list[Finding]
    next_steps: list[str]
    asides: list[Finding]

    @property
    def on_workers(self) -> bool:
        """Whether the workers are the news: all variants learned the same, or the batch hurt."""
        alike = any(leader.status == RECOMMENDED for leader in self.leaders)
        return alike or any(finding.rule != "recommendation" for finding in self.workers)


def answer(subject: Subject) -> Answer:
    table = subject.table
    symptoms, warnings = problems(table), caveats(table)
    said = [finding for finding in verdicts(table) if finding not in warnings]
    faults = [finding for finding in symptoms if finding.rule not in NEVER_A_FAULT]
    faults += [finding for finding in warnings if finding.rule == "unlearned_winner"]
    leaders = [
        _leader(subject, ranking, faults) for ranking in table.rankings if ranking.contenders
    ]
    workers = list(dict.fromkeys(headlines(table.results)))
    steps = []
    # With several envs, advice stays with the sentence that says which env it is for.
    if len(table.rankings) < 2:
        steps = [finding.advice for finding in [*workers, *said] if finding.advice]
        workers, said = ([replace(f, advice="") for f in found] for found in (workers, said))
    if any(leader.troubled for leader in leaders):
        steps.insert(0, "Fix the leader's training first: a ranking of faulty runs says little.")
    elif leaders:
        steps.append(_use(subject, leaders))
    asides = [
        finding
        for finding in warnings
        if finding.rule in ASIDES
        if finding.rule == "identical" or not any(_names(finding, top.result) for top in leaders)
    ]
    found = symptoms + [finding for finding in warnings if finding not in asides]
    found += env_warnings(table)
    if not said:
        said, asides = asides, []
    return Answer(leaders, said, workers, found, list(dict.fromkeys(steps)), asides)


def _names(finding: Finding, result: VariantResults) -> bool:
    return quoted(result.name) in finding.text


def _leader(subject: Subject, ranking: Ranking, faults: list[Finding]) -> Leader:
    best, metric = ranking.contenders[0], ranking.metric
    rivals = [entry for entry in ranking.entries if entry.result in ranking.contenders[1:]]
    found = {entry.verdict for entry in rivals}
    family = next((f for f in subject.families if best in f.timed), None)
    status, decided = "Leads, but no clear winner", False
    if not rivals and family:
        # All learned the same, so only the speed differs.
        best, metric, status, decided = recommended(family), "steps_per_s", RECOMMENDED, True
    elif not rivals:
        status = "Result"
    elif metric in WHOLE_RUN and not best.reached:
        status = "No variant reached the target"
    elif found == {"worse"}:
        status, decided = "Winner", True
    elif found <= {"worse", "tied"}:
        status = "Tied for first"
    troubled = any(_names(f, best) or f.rule == "unlearned_winner" for f in faults)
    return Leader(best, subject.scope(ranking), status, decided, metric, troubled)


def _use(subject: Subject, leaders: list[Leader]) -> str:
    if len(leaders) > 1 or subject.table.stored.versions:
        return "To go on with a top variant, copy its settings from the end of this page."
    trial = max(leaders[0].result.finished, key=lambda t: t["final_return"] or 0)["trial"]
    return f"To try the policy of its best seed: `rlsweep evaluate DIR --trial {trial}`."
