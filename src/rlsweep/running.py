"""The steps of a run, which Python and the commands share: plan, check and train.

Each function imports what only it needs, so that a mistake in a file is reported at once.
"""

import os
import shlex
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rlsweep.errors import InputError
from rlsweep.keywords import whole
from rlsweep.results.store import Store
from rlsweep.spec.reading import Overrides, Source, read_experiment

if TYPE_CHECKING:
    from rlsweep.results.frames import StoredSweep
    from rlsweep.sweep.options import RunOptions
    from rlsweep.sweep.plan import Plan
    from rlsweep.sweep.progress import Display
    from rlsweep.sweep.run import Outcome

Location = str | os.PathLike[str]


def limits(
    max_concurrent: int | None, time_limit: float | str | None
) -> tuple[int | None, float | None]:
    """Both checked, and the time in seconds."""
    from rlsweep.values import seconds

    try:
        limit = None if time_limit is None else seconds(time_limit)
    except ValueError as error:
        cause, _, remedy = str(error).partition("\n")
        raise InputError("--time-limit", f"this {cause}", remedy) from None
    if limit == 0:
        raise InputError("--time-limit", "this leaves no time to train.", "Give more than 0.")
    return None if max_concurrent is None else whole("max_concurrent", max_concurrent), limit


@contextmanager
def unloading() -> Iterator[None]:
    """Afterwards the user's process holds none of the envs' modules."""
    from rlsweep.envs.loading.importer import unload

    try:
        yield
    finally:
        unload()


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
    from rlsweep.evaluation.baselines.stored import trust_own_baselines
    from rlsweep.results.trust import trust_own_envs, trust_own_networks
    from rlsweep.sweep.options import agents_notes

    plan = plan.checked()
    trust_own_envs(plan.envs.values())
    trust_own_networks(planned.network for planned in plan.variants)
    trust_own_baselines(plan.baselines.values())
    for note in dict.fromkeys(note for env in plan.envs.values() for note in env.notes):
        display.note(note)
    for note in agents_notes(plan):
        display.note(note)
    for warning in dict.fromkeys(w for check in plan.checks.values() for w in check.warnings):
        display.note(f"Warning: {warning}")
    return plan


def execute(
    plan: "Plan",
    store: Store,
    options: "RunOptions",
    display: "Display",
    show: Callable[["StoredSweep", "Outcome", str], str] = lambda *_: "",
) -> "Outcome":
    """Train a checked plan. Unless the user asked for a stop, ``show`` it and write the report.

    ``show`` gets the lines that will follow its own, and returns what to add to the report's.
    """
    from rlsweep.results.frames import StoredSweep
    from rlsweep.sweep.options import require_local_fit
    from rlsweep.sweep.preview import headline
    from rlsweep.sweep.run import run_sweep
    from rlsweep.sweep.tracking.launch import tracking
    from rlsweep.text.formats import short_path

    display.note(f"{headline(plan)} Results go to {store.folder.location}.")
    if options.in_process:
        _require_runs_in_process(plan, options)
    if options.address is None:
        require_local_fit(plan)
    if options.env_homes is None:  # For a cluster's job, `submit` has said it.
        folder = shlex.quote(short_path(store.folder.location))
        display.note(f"To follow it in a browser: rlsweep watch {folder}")
    # Offline, a tracker writes to its current folder, and a job's own is deleted later.
    lasting = None if options.env_homes is None else store.folder.path
    trackers = tracking(plan, store.folder.location, display, cwd=lasting)
    with _shipped(plan, options) as options, trackers:
        outcome = run_sweep(plan, store, options, display, meanwhile=_warm_report)
        if not outcome.signalled:
            sending = "\n" * len({name for v in plan.variants for name in v.settings.track})
            report = f"{sending}Report: {short_path(store.folder.location)}/report.html"
            rest = show(stored := StoredSweep.open(store), outcome, report)
            from rlsweep.report.page import write_report

            try:
                display.note(f"Report: {short_path(write_report(stored))}{rest}")
            except InputError as error:
                display.note(f"The report was not written. {error}")
    return outcome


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
def _shipped(plan: "Plan", options: "RunOptions") -> Iterator["RunOptions"]:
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
