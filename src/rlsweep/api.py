"""rlsweep from Python: the twins of the commands, and the steps that the two share.

Each function imports what only it needs, so that a mistake in a file is reported at once.
"""

import io
import os
import secrets
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal

from rlsweep.errors import InputError
from rlsweep.keywords import public, whole
from rlsweep.results.store import Store
from rlsweep.spec.experiment import Overrides, Source, read_experiment

if TYPE_CHECKING:
    import pandas as pd

    from rlsweep.networks.loaded import LoadedPolicy
    from rlsweep.networks.policy import Policy
    from rlsweep.results.frames import StoredSweep
    from rlsweep.sweep.options import RunOptions
    from rlsweep.sweep.plan import Plan
    from rlsweep.sweep.progress import Display
    from rlsweep.sweep.run import Outcome
    from rlsweep.view import Results

Location = str | os.PathLike[str]


@public
def check(experiment: Source, *, overrides: Mapping[str, Any] | None = None) -> "pd.DataFrame":
    """Test the envs with random actions, and print what is found. Returns a row per env."""
    import pandas as pd

    from rlsweep.text.checks import show_check
    from rlsweep.text.formats import Output

    with unloading():
        planned = prepare(experiment, overrides, None)[0].checked()
        return pd.DataFrame(show_check(planned, Output(out=sys.stderr)))


@public
def plan(
    experiment: Source, *, out: Location | None = None, overrides: Mapping[str, Any] | None = None
) -> "pd.DataFrame":
    """A row per variant or, given ``out``, per trial with its state. Prints the notes on them."""
    import pandas as pd

    from rlsweep.text.formats import Format, Output
    from rlsweep.text.plans import show_plan

    with unloading():
        planned, store = prepare(experiment, overrides, out)
        notes_only = Output(Format.json, out=io.StringIO())
        return pd.DataFrame(show_plan(planned, None if out is None else store, notes_only))


@public
def run(
    experiment: Source,
    *,
    out: Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    in_process: bool = False,
    max_concurrent: int | None = None,
    time_limit: float | str | None = None,
) -> "Results":
    """Train whatever ``out`` is missing of an experiment, given as a file or a dict.

    ``overrides`` maps dotted keys to values, and ``address`` names a Ray cluster to join. With
    ``in_process`` no Ray is started: trials run here, one after another, where ``print`` and
    ``breakpoint()`` work. After ``time_limit``, in seconds or like ``"2h"``, they save and stop.
    Failed trials are in the results; bad input raises InputError before anything is trained.
    """
    from rlsweep.sweep.options import RunOptions
    from rlsweep.sweep.progress import Display

    options = RunOptions(address, *limits(max_concurrent, time_limit), in_process=in_process)
    with unloading():
        planned, store = prepare(experiment, overrides, out, in_process=in_process)
        outcome = execute(checked(planned, display := Display()), store, options, display)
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


@public
def load_policy(
    folder: Location,
    trial: str | None = None,
    checkpoint: Literal["best", "last"] = "best",
    *,
    agent: str | None = None,
) -> "LoadedPolicy":
    """A function from the env's raw observation to its action. It also takes batches.

    ``folder`` is a results folder, ``Results`` or a policy's ``.zip``. ``trial`` is an id from the
    trials table, by default the top one. Where roles have a policy each, ``agent`` names an agent
    or a role.
    """
    from rlsweep.networks.loaded import LoadedPolicy, policy_for

    folder, trial = _home(folder, trial)
    path = Path(folder).expanduser()
    if not (path.is_file() or (path.suffix.lower() == ".zip" and not path.is_dir())):
        return LoadedPolicy(stored_policy(Store(folder), trial, checkpoint, agent)[1])
    if trial is not None or checkpoint != "best":
        cause = "this file is one policy, so there is no trial or checkpoint to choose."
        raise InputError(str(path), cause, "Leave them out, or give the results folder.")
    from rlsweep.networks.policy_file import open_policy

    return LoadedPolicy(policy_for(open_policy(path), agent, str(path)))


@public
def play(
    folder: Location,
    *,
    agent: str | None = None,
    trial: str | None = None,
    checkpoint: Literal["best", "last"] = "best",
    seed: int | None = None,
    sample: bool = False,
    render: bool = True,
) -> None:
    """Play a game against its trained policy, by typing your moves.

    You are ``agent``, or else each agent in turn. ``seed`` repeats the game's and the policy's
    random draws. Without ``render`` you see only your own observation.
    """
    name = None if agent is None else str(agent)  # An env may number its agents.
    with unloading():
        play_trial(*_home(folder, trial), checkpoint, name, seed, sample, render)


def play_trial(
    folder: Location,
    trial: str | None,
    checkpoint: str,
    agent: str | None,
    seed: int | None,
    sample: bool,
    render: bool,
) -> None:
    from rlsweep.sweep.rescoring import Rescoring
    from rlsweep.text.playing import play_games

    if Path(folder).expanduser().is_file():
        cause = "a policy file does not hold its game."
        raise InputError(os.fspath(folder), cause, "Give the results folder.")
    seed = secrets.randbelow(2**31) if seed is None else whole("seed", seed, least=0)
    play_games(Rescoring(Store(folder), [], sample, 1, seed), trial, checkpoint, agent, render)


def _home(folder: Location, trial: str | None) -> tuple[Location, str | None]:
    """``Results`` may be a part of a folder, or join several."""
    if isinstance(folder, str | PurePath):
        return folder, trial
    from rlsweep.view import Results

    return folder._home(trial) if isinstance(folder, Results) else (folder, trial)


@public
def fetch(folder: Location, *, out: Location | None = None) -> "Results":
    """Copy a cluster's results to ``out``, by default results/NAME, also while their job runs."""
    return load(copy_here(folder, out)[0])


def copy_here(folder: Location, out: Location | None) -> tuple[str, int]:
    """Where the copy is, and how many files were new to it."""
    from rlsweep.cluster import fetching
    from rlsweep.sweep.plan import default_folder

    source = Store(folder)
    target = Store(out or default_folder(source.sweep().name))
    return target.folder.location, fetching.fetch(source, target)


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


def stored_policy(
    store: Store, trial: str | None, checkpoint: str, agent: str | None = None
) -> tuple[str, "Policy"]:
    """A trial's id, and its policy."""
    from rlsweep.sweep.stored_policies import agents_policy, find_trial

    found = find_trial(store, trial, checkpoint)
    return found.id, agents_policy(store, found, checkpoint, agent)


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
    with _shipped(plan, store, options) as options, tracking(plan, store.folder.location, display):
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
