"""Resolves an env request: imports the user's code, builds the env once, and takes a snapshot."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import gymnasium as gym

from rlsweep.envs.faults import is_env_fault
from rlsweep.envs.loading import lookup
from rlsweep.envs.loading.build_errors import check_spaces, explain_build_error
from rlsweep.envs.loading.factory import EnvFactory
from rlsweep.envs.loading.fingerprint import Fingerprint
from rlsweep.envs.loading.importer import importing, unload
from rlsweep.envs.loading.locating import Locator, import_folder
from rlsweep.envs.loading.ownership import is_user_file, is_user_module, user_modules
from rlsweep.envs.loading.reads import Reads, watching_reads
from rlsweep.envs.loading.resolved import ResolvedEnv, build_hosted
from rlsweep.envs.loading.snapshot import Snapshot, digest
from rlsweep.envs.request import EnvFacts, EnvRequest
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.spaces.actions import ActionCodec
from rlsweep.envs.spaces.observations import ObservationCodec
from rlsweep.envs.watchdog import Hang, Watch

LOAD_TIMEOUT_S = 60.0


def resolve(request: EnvRequest, timeout_s: float | None = None) -> ResolvedEnv:
    """The resolved for ``request``, or an InputError that says why there is none."""
    watch = Watch(timeout_s or LOAD_TIMEOUT_S)
    try:
        # Standard output is for results, and envs print as they load.
        with global_random_state_kept(), redirect_stdout(sys.stderr):
            return _resolve_where_its_files_are(request, watch)
    except BaseException as error:
        if not (is_env_fault(error) or isinstance(error, Hang)):
            raise
        raise explain_build_error(error, request, watch.timeout_s) from error
    finally:
        watch.stop()
        unload()


def _resolve_where_its_files_are(request: EnvRequest, watch: Watch) -> ResolvedEnv:
    """An env may name a file relative to the current folder, the experiment or its own code."""
    locator = Locator(request.base_dir.absolute())
    try:
        return _resolve_in(Path.cwd(), request, locator, watch)
    except FileNotFoundError as error:
        # NumPy gives no file name, only "x.txt not found."
        name = error.filename or str(error).removesuffix(" not found.")
        for folder in (locator.base_dir, *locator.folders):
            if (folder / name).exists():
                return _resolve_in(folder.resolve(), request, locator, watch)
        raise


def _resolve_in(folder: Path, request: EnvRequest, locator: Locator, watch: Watch) -> ResolvedEnv:
    unload()
    factory = lookup.draft(request, locator)
    known = lookup.fallback(factory, locator)
    seed_global_random_state(0)
    with (
        importing(locator.folders, locator.files) as loaded,
        chdir(folder),
        watching_reads() as reads,
    ):
        with watch.call():
            factory = lookup.complete(factory, known, locator)
            found = factory.find()
            identity = Fingerprint(lookup.identity(found)).text
        with _built(factory, watch) as env:
            observations, actions = check_spaces(env)
            if user_modules() or factory.from_script:
                _play_one_step(env, watch)
    snapshot = _snapshot(loaded, reads, locator, folder)
    source_hash = digest((identity + snapshot.content_hash()).encode())[:16]
    facts = _facts(factory, source_hash, env, observations, actions)
    record_info, limit = tuple(request.record_info), _time_limit(env)
    return ResolvedEnv(facts, observations, actions, record_info, factory, snapshot, limit)


def _time_limit(env: gym.Env) -> int | None:
    if isinstance(env, gym.wrappers.TimeLimit):
        return int(env._max_episode_steps)
    return _time_limit(env.env) if isinstance(env, gym.Wrapper) else None


@contextmanager
def _built(factory: EnvFactory, watch: Watch) -> Iterator[gym.Env]:
    with watch.call():
        env = build_hosted(factory, None, None)
    try:
        yield env
    finally:
        with suppress(Exception), watch.call():
            env.close()


def _play_one_step(env: gym.Env, watch: Watch) -> None:
    """Many envs read their data, or import a neighbour, only once an episode is under way."""
    try:
        with watch.call():
            env.reset(seed=0)
        with watch.call():
            env.action_space.seed(0)
            env.step(env.action_space.sample())
    except FileNotFoundError:
        raise
    except Exception:
        pass  # The check meets the same fault, and explains it better.


def _snapshot(loaded: dict[str, Any], reads: Reads, locator: Locator, cwd: Path) -> Snapshot:
    paths = {name: Path(m.__file__) for name, m in sorted(loaded.items()) if is_user_module(m)}
    modules = {name: (path, path.read_bytes()) for name, path in paths.items()}
    base_dir, folders = locator.base_dir, list(locator.folders)
    folders += [import_folder(name, file) or file.parent for name, (file, _) in modules.items()]
    nearby = [base_dir, *folders, *(folder.parent for folder in folders if folder.parent.name)]

    def is_data(path: Path) -> bool:
        inside = [path.relative_to(f).parts for f in nearby if path.is_relative_to(f)]
        visible = any(not any(part.startswith(".") for part in parts) for parts in inside)
        return (
            (visible or path in reads.relative)
            and path.suffix not in (".py", ".pyc")
            and is_user_file(str(path))
            and path.is_file()
        )

    data = {path for path in reads.read - reads.written if is_data(path)}
    working_dir = cwd if data & reads.relative else None
    for path in list(data):
        # An env that picks one of levels/*.txt for each episode depends on them all.
        if path.parent not in (*nearby, cwd) and not any(path.parent.glob("*.py")):
            alike = path.parent.glob(f"*{path.suffix}")
            data.update(other for other in alike if is_data(other) and other not in reads.written)
    return Snapshot.take(folders, modules, data, working_dir)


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
    )
