"""Which trials an experiment asks for: a fixed grid, waves of seeds, or a search's proposals."""

from dataclasses import replace

from rlsweep.planning.trials import trials_of
from rlsweep.results.seeds import clear_seeds
from rlsweep.sweep.plan import Plan
from rlsweep.sweep.stages import with_seeds
from rlsweep.sweep.trial_runner import TrialRunner


def run_procedure(run: TrialRunner) -> set[str] | None:
    """Returns the trials whose failure fails the run, or None for all."""
    experiment = run.plan.experiment
    if auto := experiment.auto_seeds:
        from rlsweep.sweep.waves import run_waves

        run_waves(run, run.plan.variants, auto, range(auto.max))
        return None
    clear_seeds(run.store)
    if experiment.search is None:
        run.complete(trials_of(run.plan.variants))
        return None
    from rlsweep.sweep.search.search_run import run_search

    return run_search(run)


def at_most(plan: Plan) -> Plan:
    """The most work that ``seeds: auto`` can ask for. ``plan`` itself is the least."""
    auto = plan.experiment.auto_seeds
    if auto is None:
        return plan
    return replace(plan, variants=tuple(with_seeds(v, range(auto.max)) for v in plan.variants))
