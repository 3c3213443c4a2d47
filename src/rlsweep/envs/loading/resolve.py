"""Resolves an env request: imports the user's code, plays an episode, and takes a snapshot."""

import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium as gym

from rlsweep.envs.adapters.foreign import has_many_agents
from rlsweep.envs.crashes import name_crashes
from rlsweep.envs.faults import is_env_fault
from rlsweep.envs.loading import lookup, tracking
from rlsweep.envs.loading.adoption import format_1_key
from rlsweep.envs.loading.build_errors import check_spaces, explain_build_error
from rlsweep.envs.loading.factory import EnvFactory, time_limits
from rlsweep.envs.loading.fingerprint import Fingerprint
from rlsweep.envs.loading.first_episode import play_an_episode
from rlsweep.envs.loading.importer import importing, unload
from rlsweep.envs.loading.locating import Locator
from rlsweep.envs.loading.ownership import user_modules
from rlsweep.envs.loading.reads import Reads, listen
from rlsweep.envs.loading.resolved import ResolvedEnv, build_hosted
from rlsweep.envs.loading.snapshot import digest, file_digest
from rlsweep.envs.loading.survey import offers_vector, survey
from rlsweep.envs.printing import cut_short
from rlsweep.envs.request import EnvFacts, EnvRequest
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.watchdog import Watch

LOAD_TIMEOUT_S = 60.0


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
            return _resolve_in(folder, request, draft, known, locator, watch)
        finally:
            unload()

    def files_named(folder: Path) -> int:
        return len(list(tracking.named_paths(settings, folder)))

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
    listen(watch, (reads := Reads()).note)
    with importing(locator.folders, locator.files), chdir(folder):
        with watch.call():
            factory = lookup.complete(draft, known, locator)
            found = factory.find()
            identity = factory.fingerprint or Fingerprint(lookup.identity(found)).text
            env = build_hosted(factory, None, None)
            registered = lookup.made_from(factory, env)
        try:
            observations, actions = check_spaces(env, request)
            is_users = _modules() or factory.from_script or factory.kind == "guest"
            is_users = is_users and not factory.is_unity
            play = play_an_episode(env, watch, observations, actions) if is_users else iter(())
            next(play, None)
            first_modules, first_reads = _modules(), replace(reads, read=set(reads.read))
            list(play)
            surveyed = survey(factory, found, env)
        finally:
            with suppress(Exception), watch.call():
                env.close()
        modules = _modules() | surveyed.modules
    settings = (getattr(found, "kwargs", {}), factory.config, [kw for _, kw in factory.wrappers])
    named = list(tracking.named_paths(settings, folder))
    snapshot = tracking.take_snapshot(modules, reads, named, locator, folder)
    registered += surveyed.identity
    source_hash = digest((identity + registered + snapshot.content_hash()).encode())[:16]
    first_files = (
        first_modules.values(),
        tracking.format_1_data(first_modules, first_reads, locator, folder),
    )
    first_digests = ({str(path): file_digest(path) or "" for path in f} for f in first_files)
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
        format_1_key=format_1_key(identity, *first_digests),
        warnings=tuple(tracking.unseen_folders(named, reads, folder)),
        info_reductions=dict(request.info_reductions),
        notes=surveyed.notes,
        versions=surveyed.versions,
    )


def _modules() -> dict[str, Path]:
    files = {name: vars(sys.modules[name]).get("__file__") for name in sorted(user_modules())}
    return {name: Path(file) for name, file in files.items() if file}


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
