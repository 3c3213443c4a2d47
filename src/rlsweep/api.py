"""rlsweep from Python: the twins of the commands.

Each function imports what only it needs, so that a mistake in a file is reported at once.
"""

import io
import os
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, Literal

from rlsweep.errors import InputError
from rlsweep.keywords import public, whole
from rlsweep.results.store import Store
from rlsweep.running import Location, checked, execute, limits, prepare, unloading
from rlsweep.spec.reading import Source

if TYPE_CHECKING:
    import pandas as pd

    from rlsweep.networks.loaded import LoadedPolicy
    from rlsweep.networks.policy import Policy
    from rlsweep.view import Results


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
def forecast(
    experiment: Source,
    *,
    out: Location | None = None,
    overrides: Mapping[str, Any] | None = None,
    max_concurrent: int | None = None,
    nodes: int | None = None,
    cpus_per_node: int | None = None,
    cluster: Location | None = None,
) -> "pd.DataFrame":
    """The sweep's time, from a short trial: a row for this machine, and for each cluster size.

    ``cluster`` is Ray's launcher file or a KubeRay manifest. Given ``out``, only what that folder
    lacks counts. Prints the forecast in words.
    """
    import pandas as pd

    from rlsweep.sweep.forecast.nodes import node_groups
    from rlsweep.text import forecasts
    from rlsweep.text.formats import say

    groups = node_groups(nodes, cpus_per_node, cluster)
    most, _ = limits(max_concurrent, None)
    with unloading():
        planned, store = prepare(experiment, overrides, out)
        found = forecasts.forecast(planned, None if out is None else store, most, groups)
    say(found.text)
    return pd.DataFrame(found.rows)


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


def stored_policy(
    store: Store, trial: str | None, checkpoint: str, agent: str | None = None
) -> tuple[str, "Policy"]:
    """A trial's id, and its policy."""
    from rlsweep.sweep.stored_policies import agents_policy, find_trial

    found = find_trial(store, trial, checkpoint)
    return found.id, agents_policy(store, found, checkpoint, agent)
