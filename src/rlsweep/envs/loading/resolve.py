"""Resolves an env request: imports the user's code, plays it, and takes a snapshot."""

import math
import pickle
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from functools import partial
from importlib import metadata
from itertools import islice
from pathlib import Path
from types import FunctionType, ModuleType

import gymnasium as gym
import numpy as np

from rlsweep.envs.adapters.env_adapter import has_many_agents, remote_of
from rlsweep.envs.adapters.single import layers
from rlsweep.envs.faults import BuildError, is_env_fault
from rlsweep.envs.loading import lookup
from rlsweep.envs.loading.build_errors import check_spaces, explain_build_error
from rlsweep.envs.loading.factory import EnvFactory, time_limits
from rlsweep.envs.loading.fingerprint import Fingerprint
from rlsweep.envs.loading.goal_probe import probe_goals
from rlsweep.envs.loading.importer import importing, unload
from rlsweep.envs.loading.lookup import Locator
from rlsweep.envs.loading.ownership import is_user_file, user_extensions, user_modules
from rlsweep.envs.loading.probe import LEAST_CALLS, MOST_CALLS, Probe, play, record_new, within
from rlsweep.envs.loading.reads import Reads, listen, recording
from rlsweep.envs.loading.resolved import ResolvedEnv, build_hosted
from rlsweep.envs.loading.roles import find_roles, find_sides
from rlsweep.envs.loading.snapshot import digest
from rlsweep.envs.loading.survey import offers_vector, survey, with_final_lesson
from rlsweep.envs.loading.tracking import Tracker, Usage, named_paths
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import EnvFacts, EnvRequest
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.watchdog import Watch, close_env

LOAD_TIMEOUT_S = 60.0
# Play goes on beyond the probe, since an env may first read a file in a later episode.
_MOST_CALLS, _BUDGET_S = 2000, 1.0
_QUICK_S = 3.0


def resolve(request: EnvRequest, timeout_s: float | None = None) -> ResolvedEnv:
    """The env for ``request``, or an InputError that says why there is none."""
    return resolver(request, timeout_s)()


def resolver(request: EnvRequest, timeout_s: float | None = None) -> Callable[[], ResolvedEnv]:
    """Gathers what only this process knows. The call that is left may be sent to another."""
    timeout_s, locator = timeout_s or LOAD_TIMEOUT_S, Locator(request.base_dir.absolute())
    unload()
    with _explained(request, timeout_s):
        factory = lookup.draft(request, locator)
        known = lookup.fallback(factory, locator)
    return partial(_resolve, request.portable(), factory, known, locator, timeout_s)


@contextmanager
def _explained(request: EnvRequest, timeout_s: float) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if not is_env_fault(error):
            raise
        raise explain_build_error(error, request, timeout_s) from error


def _resolve(
    request: EnvRequest,
    draft: EnvFactory,
    known: EnvFactory | None,
    locator: Locator,
    timeout_s: float,
) -> ResolvedEnv:
    """An env may name a file relative to the current folder, the experiment or its own code."""
    watch, settings = Watch(timeout_s), (request.config, [kw for _, kw in request.wrappers])
    folders = [Path.cwd(), *(folder.resolve() for folder in (locator.base_dir, *locator.folders))]

    def attempt(folder: Path) -> ResolvedEnv:
        try:
            env = _resolve_in(folder, request, draft, known, locator, watch)
            unload()
            return replace(env, can_reimport=_can_reimport(env, folder, watch))
        finally:
            unload()

    def files_named(folder: Path) -> int:
        return len(list(named_paths(settings, folder)))

    try:
        with _explained(request, timeout_s), global_random_state_kept(), cut_short():
            try:
                return attempt(max(folders, key=files_named))
            except FileNotFoundError as error:
                # NumPy gives no file name, only "x.txt not found."
                name = error.filename or str(error).removesuffix(" not found.")
                for folder in folders[1:]:
                    if (folder / name).exists():
                        return attempt(folder)
                raise
    finally:
        watch.stop()


def _resolve_in(
    folder: Path,
    request: EnvRequest,
    draft: EnvFactory,
    known: EnvFactory | None,
    locator: Locator,
    watch: Watch,
) -> ResolvedEnv:
    seed_global_random_state(0)
    imported, began = set(sys.modules), time.monotonic()
    with importing(locator.folders, locator.files), chdir(folder), recording(watch) as reads:
        with watch.call():
            factory = lookup.complete(draft, known, locator)
            found = factory.find()
            identity = factory.fingerprint or Fingerprint(lookup.identity(found)).text
            seed_global_random_state(0)
            env = build_hosted(factory, None, None)
            registered = lookup.made_from(factory, env)
        try:
            with watch.call():
                factory = with_final_lesson(factory, env, request)
            if roles := find_roles(env, request, watch):
                observations, actions = roles[0].observations, roles[0].actions
            else:
                observations, actions = check_spaces(env, request, watch)
            # A Unity build is known by its files, and each start of its editor costs a click.
            calls = iter(()) if factory.is_unity else play(env, watch, observations, actions, roles)
            rows = list(islice(calls, 1))
            at_reset, generators = set(reads.read), _generators(env)
            rows += islice(calls, 1)
            is_noisy = _generators(env) != generators
            rows += islice(calls, LEAST_CALLS - 2)
            first = _usage(reads, env)
            # Sides are found next, and an env may carry its generator from one episode on.
            budget_s = math.inf if roles and request.sides != "one" else _BUDGET_S
            for row in within(calls, _MOST_CALLS, budget_s):
                rows.append(row)
                # After its first episode, only an env that reads as it plays has more to show.
                if len(rows) >= MOST_CALLS and row[0] and len(reads.read) == len(at_reset):
                    break
            surveyed, usage = survey(factory, found, env), _usage(reads, env)
            goals = probe_goals(env, watch, observations, actions)
            of_agents, roles = find_sides(env, request, watch, roles)
        finally:
            close_env(env, watch)
        make = partial(build_hosted, factory, None, None, 1 if factory.vectorize else None)
        again = partial(record_new, make, watch, observations, actions, roles)
        is_slow = time.monotonic() - began > _QUICK_S
        if factory.vectorize:
            _require_same_spaces(factory, env, make, watch)
        probe = _repeated(Probe.of(rows), again, reads, watch, is_slow) if rows else None
        notes = surveyed.notes
        if factory.vectorize and probe and (difference := probe.difference(Probe.of(rows))):
            single = partial(build_hosted, factory, None, None)
            if not record_new(single, watch, observations, actions).difference(Probe.of(rows)):
                notes += (_compared(factory, difference, is_noisy),)
        usage = replace(usage, read=usage.read | reads.read, build=surveyed.build)
        own = _versions(_own_packages(env))
        versions = _versions({*_imported_packages(), *sys.modules.keys() - imported})
    settings = (getattr(found, "kwargs", {}), factory.config, [kw for _, kw in factory.wrappers])
    tracker = Tracker(locator, folder, settings, request.files, reads)
    definition = identity, registered + surveyed.identity
    # How much more than `first` was seen depends on the machine's speed, which no id may.
    content = tracker.snapshot(first, first).content_hash()
    source_hash = digest(("".join(definition) + content).encode())[:16]
    snapshot = tracker.snapshot(usage, first, picked=reads.read - at_reset)
    limits = [int(limit._max_episode_steps) for limit in time_limits(env)]
    facts = _facts(factory, found, source_hash, env, observations, actions)
    offered = offers_vector(found) and bool(found.entry_point) and not factory.wrappers
    return ResolvedEnv(
        replace(
            facts, offers_vector=offered, is_goal_env=bool(goals), **surveyed.facts, **of_agents
        ),
        observations,
        actions,
        tuple(request.record_info),
        factory,
        snapshot,
        time_limit=factory.max_episode_steps if has_many_agents(env) else min(limits, default=None),
        content_hash=source_hash,
        definition=definition,
        probe=probe,
        info_reductions=dict(request.info_reductions),
        notes=notes,
        versions=versions | own | surveyed.versions,
        own_packages=tuple(own),
        goals=goals,
        roles=roles,
    )


def _repeated(
    played: Probe, again: Callable[[], Probe], reads: Reads, watch: Watch, is_slow: bool
) -> Probe | None:
    """The probe, if new copies agree on it. ``played`` is from one that was not quite new."""
    listen(watch, (later := Reads()).note)
    try:
        probes = [again()]
        if probes[0].difference(played):
            probes.append(again())
        if not is_slow:
            probes.append(again())
    except (Exception, SystemExit):
        return None  # The check builds a second copy too, and explains.
    finally:
        reads.include(later)
    # What it keeps in a file, such as a count of its episodes, may change it later.
    has_state = any(path.is_file() for path in later.read & later.written)
    return None if has_state or any(map(probes[0].difference, probes[1:])) else probes[0]


def _require_same_spaces(
    factory: EnvFactory, single: gym.Env, make_vector: Callable[[], gym.Env], watch: Watch
) -> None:
    with watch.call():
        vector = make_vector()
    close_env(vector, watch)
    for name in ("observation_space", "action_space"):
        ours, theirs = getattr(single, name), getattr(vector, name)
        if ours != theirs:
            raise _differs(factory, f"its {name} is {theirs}, and not {ours}")


def _compared(factory: EnvFactory, difference: str, is_noisy: bool) -> str:
    """Two implementations of one env may draw their random numbers in different orders."""
    if "at step" in difference and not is_noisy:
        raise _differs(factory, difference)
    return (
        f"{factory.target} trains as a vector env and is scored as a single one. They draw other "
        "random numbers, so only their spaces could be compared."
    )


def _differs(factory: EnvFactory, how: str) -> BuildError:
    cause = f"the vector_entry_point of {factory.target} differs from its entry_point: {how}."
    remedy = "Make the two agree, remove vectorize, or register the vector env as an id of its own."
    return BuildError("vectorize", cause, remedy)


def _generators(env: gym.Env) -> bytes:
    """The state of the env's random generators, and of the global ones."""
    kinds = np.random.Generator | np.random.RandomState | random.Random
    own = [value for value in vars(env.unwrapped).values() if isinstance(value, kinds)]
    own = [each for each in own if not isinstance(each, random.SystemRandom)]  # It has no state.
    return pickle.dumps((own, random.getstate(), np.random.get_state()))


def _can_reimport(env: ResolvedEnv, folder: Path, watch: Watch) -> bool:
    with suppress(Exception, SystemExit), chdir(folder), cut_short(0):
        with env.snapshot.importing(env.snapshot.path(".")), watch.call():
            env.factory.find()
        return True
    return False


def _usage(reads: Reads, env: gym.Env) -> Usage:
    files = {name: vars(sys.modules[name]).get("__file__") for name in sorted(user_modules())}
    if remote := remote_of(env):
        files |= remote.interpreter.ask("modules")
    modules = {name: Path(file) for name, file in files.items() if file}
    return Usage(modules, frozenset({*reads.read, *user_extensions()}))


def _facts(
    factory: EnvFactory,
    found: object,
    source_hash: str,
    env: gym.Env,
    observations: ObservationCodec,
    actions: ActionCodec,
) -> EnvFacts:
    spec = found if isinstance(found, gym.envs.registration.EnvSpec) else env.unwrapped.spec
    threshold = getattr(spec, "reward_threshold", None)
    return EnvFacts(
        name=factory.target.rpartition(":")[2],
        source_hash=source_hash,
        action_kind=actions.kind,
        action_space=" ".join(str(env.action_space).split()),
        observation_size=observations.size,
        has_images=bool(observations.images),
        reward_threshold=None if threshold is None else float(threshold),
        bounded_actions=actions.is_bounded,
    )


def _own_packages(env: gym.Env) -> set[str]:
    """Those of its classes, but for the base classes of every env."""
    objects = [*layers(env), getattr(env.unwrapped, "inner", None)]
    objects += [getattr(objects[-1], "inner", None), getattr(env.unwrapped, "vector", None)]
    modules = {base.__module__ for each in objects for base in type(each).__mro__}
    general = {m for m in modules if m.startswith("gymnasium.") and ".envs." not in m}
    return {module.partition(".")[0] for module in modules - general}


def _imported_packages() -> set[str]:
    """Those that the user's modules refer to, even if this process had them before."""
    values = [value for name in user_modules() for value in vars(sys.modules[name]).values()]
    return {
        str(vars(value).get("__name__") if isinstance(value, ModuleType) else value.__module__)
        for value in values
        if isinstance(value, ModuleType | type | FunctionType)
    }


def _versions(modules: Iterable[str]) -> dict[str, str]:
    found = {}
    tops = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"rlsweep"}
    for name in sorted(tops):
        namespace = getattr(sys.modules.get(name), "__dict__", {})
        if (file := namespace.get("__file__")) and not is_user_file(file):
            with suppress(metadata.PackageNotFoundError):
                found[f"env {name}"] = str(namespace.get("__version__") or metadata.version(name))
    return found
