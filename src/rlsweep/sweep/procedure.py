"""Which trials an experiment asks for: a fixed grid, or those that a search proposes."""

from rlsweep.planning.trials import trials_of
from rlsweep.sweep.trial_runner import TrialRunner


def run_procedure(run: TrialRunner) -> set[str] | None:
    """Returns the trials whose failure fails the run, or None for all."""
    if run.plan.experiment.search is None:
        run.complete(trials_of(run.plan.variants))
        return None
    from rlsweep.sweep.search.search_run import run_search

    return run_search(run)
