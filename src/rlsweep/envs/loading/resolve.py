"""Resolves an env request: imports the user's code, plays it, and takes a snapshot."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import gymnasium as gym

from rlsweep.envs.adapters.foreign import has_many_agents, remote_of
from rlsweep.envs.crashes import name_crashes
from rlsweep.envs.faults import is_env_fault
from rlsweep.envs.loading import lookup, packages
from rlsweep.envs.loading.build_errors import check_spaces, explain_build_error
from rlsweep.envs.loading.factory import EnvFactory, time_limits
from rlsweep.envs.loading.fingerprint import Fingerprint
from rlsweep.envs.loading.importer import importing, unload
from rlsweep.envs.loading.locating import Locator
from rlsweep.envs.loading.mentions import named_paths
from rlsweep.envs.loading.ownership import user_extensions, user_modules
from rlsweep.envs.loading.probe import LEAST_CALLS, MOST_CALLS, Probe, play, record_new, within
from rlsweep.envs.loading.reads import Reads, listen, recording
from rlsweep.envs.loading.resolved import ResolvedEnv, build_hosted
from rlsweep.envs.loading.snapshot import digest
from rlsweep.envs.loading.survey import offers_vector, survey
from rlsweep.envs.loading.tracking import Tracker, Usage
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import EnvFacts, EnvRequest
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.watchdog import Watch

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
    name_crashes()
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
            observations, actions = check_spaces(env, request, watch)
            # A Unity build is known by its files, and each start of its editor costs a click.
            calls = iter(()) if factory.is_unity else play(env, watch, observations, actions)
            rows = list(islice(calls, 1))
            at_reset = set(reads.read)
            rows += islice(calls, LEAST_CALLS - 1)
            first = _usage(reads, env)
            for row in within(calls, _MOST_CALLS, _BUDGET_S):
                rows.append(row)
                # After its first episode, only an env that reads as it plays has more to show.
                if len(rows) >= MOST_CALLS and row[0] and len(reads.read) == len(at_reset):
                    break
            surveyed, usage = survey(factory, found, env), _usage(reads, env)
        finally:
            with suppress(Exception), watch.call():
                env.close()
        make = partial(build_hosted, factory, None, None, 1 if factory.vectorize else None)
        again = partial(record_new, make, watch, observations, actions)
        is_slow = time.monotonic() - began > _QUICK_S
        probe = _repeated(Probe.of(rows), again, reads, watch, is_slow) if rows else None
        usage = replace(usage, read=usage.read | reads.read, build=surveyed.build)
        own = packages.versions(packages.own_packages(env))
        versions = packages.versions(
            {*packages.imported_packages(), *sys.modules.keys() - imported}
        )
    settings = (getattr(found, "kwargs", {}), factory.config, [kw for _, kw in factory.wrappers])
    tracker = Tracker(locator, folder, settings, request.files, reads)
    definition = identity, registered + surveyed.identity
    # How much more than `first` was seen depends on the machine's speed, which no id may.
    content = tracker.snapshot(first, first).content_hash()
    source_hash = digest(("".join(definition) + content).encode())[:16]
    snapshot = tracker.snapshot(usage, first, picked=reads.read - at_reset)
    limits = [int(limit._max_episode_steps) for limit in time_limits(env)]
    facts = _facts(factory, source_hash, env, observations, actions)
    offered = offers_vector(found) and not factory.wrappers
    return ResolvedEnv(
        replace(facts, offers_vector=offered, **surveyed.facts),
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
        notes=surveyed.notes,
        versions=versions | own | surveyed.versions,
        own_packages=tuple(own),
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
    source_hash: str,
    env: gym.Env,
    observations: ObservationCodec,
    actions: ActionCodec,
) -> EnvFacts:
    threshold = getattr(env.unwrapped.spec, "reward_threshold", None)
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
