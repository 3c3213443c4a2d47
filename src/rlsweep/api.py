"""rlsweep from Python: ``run``, ``load``, ``load_policy``, and the steps that commands share.

Each function imports what only it needs, so that a mistake in a file is reported at once.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rlsweep.errors import InputError
from rlsweep.results.store import Store
from rlsweep.spec.experiment import Overrides, Source, read_experiment

if TYPE_CHECKING:
    from rlsweep.cluster.client import Jobs
    from rlsweep.networks.loaded import LoadedPolicy
    from rlsweep.networks.policy import Policy
    from rlsweep.results.frames import StoredSweep
    from rlsweep.sweep.options import RunOptions
    from rlsweep.sweep.plan import Plan
    from rlsweep.sweep.progress import Display
    from rlsweep.sweep.run import Outcome
    from rlsweep.view import Results

Location = str | os.PathLike[str]


def run(
    experiment: Source,
    *,
    out: Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    in_process: bool = False,
    max_concurrent: int | None = None,
) -> "Results":
    """Train whatever ``out`` is missing of an experiment, given as a file or a dict.

    ``overrides`` maps dotted keys to values, and ``address`` names a Ray cluster to join. With
    ``in_process`` no Ray is started: trials run here, one after another, where ``print`` and
    ``breakpoint()`` work. Failed trials are in the results; bad input raises InputError before
    anything is trained.
    """
    from rlsweep.envs.loading.importer import unload
    from rlsweep.sweep.options import RunOptions
    from rlsweep.sweep.progress import Display

    if max_concurrent is not None and (type(max_concurrent) is not int or max_concurrent < 1):
        cause = f"max_concurrent cannot be {max_concurrent!r}."
        raise InputError("rlsweep.run", cause, "Give a whole number of trials, 1 or more.")
    display, options = Display(), RunOptions(address, max_concurrent, in_process=in_process)
    try:
        plan, store = prepare(experiment, overrides, out, in_process=in_process)
        outcome = execute(checked(plan, display), store, options, display)
    finally:
        unload()
    if outcome.signalled:
        raise KeyboardInterrupt("The trials are saved. Run the same experiment again to go on.")
    return load(store.folder.location)


def load(folder: Location, *more: Location, earlier: bool = False) -> "Results":
    """The results in a folder or under an ``s3://`` URI, even while their sweep runs.

    Several folders, from old to new, are read as one. ``earlier`` adds the trials that an
    experiment file no longer asks for.
    """
    from rlsweep.results.versions import open_sweeps
    from rlsweep.view import Results

    return Results(open_sweeps([folder, *more], earlier))


def load_policy(
    folder: Location, trial: str | None = None, checkpoint: Literal["best", "last"] = "best"
) -> "LoadedPolicy":
    """A function from the env's raw observation to its action. It also takes batches.

    ``trial`` is an id from the trials table, by default the top one.
    """
    from rlsweep.networks.loaded import LoadedPolicy

    return LoadedPolicy(stored_policy(Store(folder), trial, checkpoint)[1])


def stored_policy(store: Store, trial: str | None, checkpoint: str) -> tuple[str, "Policy"]:
    """A trial's id, and its policy."""
    from rlsweep.sweep.stored_policies import find_trial, policy_of

    trial = find_trial(store, trial, checkpoint).id
    return trial, policy_of(store, trial, checkpoint)


def prepare(
    source: Source, overrides: Overrides | None, out: Location | None, *, in_process: bool = False
) -> tuple["Plan", Store]:
    """Read the experiment, load its envs and plan it for its folder, without writing anything."""
    experiment = read_experiment(source, overrides)

    from rlsweep.sweep.plan import default_folder, make_plan
    from rlsweep.sweep.tracking.launch import require_trackers

    store = Store(default_folder(experiment.name) if out is None else out)
    plan = make_plan(experiment, store.sweep_to_continue(), in_process=in_process)
    require_trackers(plan)
    if plan.starts:
        from rlsweep.sweep.start_from import require_other_folder

        require_other_folder(plan.variants, store)
    return plan, store


def checked(plan: "Plan", display: "Display") -> "Plan":
    """The plan once its envs have been exercised, with their warnings shown."""
    from rlsweep.results.trust import trust_own_envs

    plan = plan.checked()
    trust_own_envs(plan.envs.values())
    for note in dict.fromkeys(note for env in plan.envs.values() for note in env.notes):
        display.note(note)
    for warning in dict.fromkeys(w for check in plan.checks.values() for w in check.warnings):
        display.note(f"Warning: {warning}")
    return plan


def execute(
    plan: "Plan",
    store: Store,
    options: "RunOptions",
    display: "Display",
    show: Callable[["StoredSweep"], None] = lambda stored: None,
) -> "Outcome":
    """Train a checked plan. Unless the user asked for a stop, ``show`` it and write the report."""
    from rlsweep.results.frames import StoredSweep
    from rlsweep.sweep.options import require_local_fit
    from rlsweep.sweep.run import run_sweep
    from rlsweep.sweep.tracking.launch import tracking

    if options.in_process:
        _require_runs_in_process(plan, options)
    if options.address is None:
        require_local_fit(plan)
    with _shipped(plan, store, options) as options, tracking(plan, store.folder.location, display):
        outcome = run_sweep(plan, store, options, display, meanwhile=_warm_report)
        if not outcome.signalled:
            show(stored := StoredSweep.open(store))
            from rlsweep.report.page import write_report

            try:
                display.note(f"Report: {write_report(stored)}")
            except InputError as error:
                display.note(f"The report was not written. {error}")
    return outcome


def submit(
    source: Source,
    overrides: Overrides | None,
    out: Location,
    jobs: "Jobs",
    max_concurrent: int | None = None,
    time_limit_s: float | None = None,
) -> tuple[str, Store]:
    """Check the envs here, and send the experiment to a cluster. Returns the job and its folder."""
    from rlsweep.cluster import submission
    from rlsweep.cluster.package import Package
    from rlsweep.sweep.index import commit_of
    from rlsweep.sweep.options import RunOptions, job_files
    from rlsweep.sweep.progress import Display

    jobs.require_same_versions()
    plan, store = prepare(source, overrides, out)
    submission.require_free(jobs, store.folder)
    plan = checked(plan, Display())
    with tempfile.TemporaryDirectory() as scratch:
        package = Package.gather(plan.envs.values(), plan.experiment.pip, Path(scratch))
        commit, homes = commit_of(plan.experiment.base_dir), package.env_homes
        options = RunOptions(None, max_concurrent, time_limit_s, commit=commit, env_homes=homes)
        files = job_files(plan, store.folder.location, options)
        return submission.submit(jobs, store.folder, package.runtime_env(files)), store


def _warm_report() -> None:
    # Whatever goes wrong here does so again, and is shown, when the report is written.
    with suppress(Exception):
        import rlsweep.report.page  # noqa: F401


def _require_runs_in_process(plan: "Plan", options: "RunOptions") -> None:
    if options.address is not None:
        cause = "a run in this process cannot also join a cluster."
        raise InputError("--in-process and --address", cause, "Give one of them.")
    for planned in plan.variants:
        if planned.engine == "stock":
            raise InputError(
                planned.place("engine", "rllib"),
                "the stock engine is RLlib's whole Algorithm, which cannot run without Ray.",
                "Leave out --in-process, or debug with --set engine=fast and another --out.",
            )


@contextmanager
def _shipped(plan: "Plan", store: Store, options: "RunOptions") -> Iterator["RunOptions"]:
    """With what a cluster's nodes need, unless that came with a submitted job."""
    from rlsweep.cluster.package import Package
    from rlsweep.sweep.driver.launch import require_reachable

    if options.address is None or options.env_homes is not None:
        yield options
        return
    require_reachable(options.address)
    with tempfile.TemporaryDirectory() as scratch:
        envs, pip = plan.envs.values(), plan.experiment.pip
        package = Package.gather(envs, pip, Path(scratch))
        yield replace(options, runtime_env=package.runtime_env(), env_homes=package.env_homes)
