"""The end of a search: its top candidates against the baseline, on seeds that chose none."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from rlsweep.analysis.ranking import rankings
from rlsweep.analysis.variants import variant_results
from rlsweep.planning.trials import PlannedVariant, Trial, trials_of
from rlsweep.results.frames import StoredSweep
from rlsweep.spec.layers import lookup
from rlsweep.spec.metrics import column_of
from rlsweep.spec.search import Search
from rlsweep.sweep.search.best import write_best
from rlsweep.sweep.search.schedule import fresh_seeds
from rlsweep.sweep.stages import require_stored, with_seeds
from rlsweep.sweep.trial_runner import TrialRunner
from rlsweep.sweep.waves import run_waves


def finalist_variants(search: Search, named: Mapping[str, PlannedVariant]) -> list[PlannedVariant]:
    finalists = []
    for name, planned in named.items():
        swept = {d.key: lookup(planned.settings.as_written(), d.key) for d in search.space}
        variant = replace(planned.variant, name=name, swept=swept)
        renamed = replace(planned, variant=variant, phase="confirm")
        finalists.append(with_seeds(renamed, fresh_seeds(search, planned.settings)))
    return finalists


def train_finalists(
    run: TrialRunner, search: Search, finalists: list[PlannedVariant], searched: Sequence[Trial]
) -> list[Trial]:
    if search.auto_seeds:
        auto = replace(search.auto_seeds, by=search.settings.objective)
        return run_waves(run, finalists, auto, finalists[0].settings.seeds, searched)
    trials = run.complete(trials_of(finalists), alongside=searched)
    require_stored(run, trials)
    return trials


def crown(run: TrialRunner, trials: list[Trial]) -> str | None:
    """Write ``best.yaml`` for the table's first finalist with no failed seed, and name it."""
    stored = StoredSweep.open(run.store)
    (ranking,) = rankings(stored, variant_results(stored), None)
    whole = [s for s in ranking.contenders if len(s.finished) == len(s.trials)]
    if not whole:
        return None
    winner = next(trial.planned for trial in trials if trial.planned.name == whole[0].name)
    write_best(run, winner, {s.name: s.mean(column_of(ranking.by)) for s in whole})
    return winner.name
