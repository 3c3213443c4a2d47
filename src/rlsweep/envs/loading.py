"""Resolves an env request: imports the user's code, builds the env once, and takes a snapshot."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from pathlib import Path

import gymnasium as gym

from rlsweep.envs import lookup
from rlsweep.envs.actions import ActionCodec
from rlsweep.envs.blueprint import Blueprint
from rlsweep.envs.build_errors import check_spaces, explain_build_error
from rlsweep.envs.faults import is_env_fault
from rlsweep.envs.fingerprint import Fingerprint
from rlsweep.envs.importer import RecordingImporter, forget_current
from rlsweep.envs.locating import Locator, import_folder
from rlsweep.envs.observations import ObservationCodec
from rlsweep.envs.ownership import is_user_file
from rlsweep.envs.reads import Reads, watching_reads
from rlsweep.envs.recipe import EnvRecipe, build_hosted
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.snapshot import Snapshot, digest
from rlsweep.envs.watchdog import Hang, Watch
from rlsweep.spec.env import EnvFacts, EnvRequest

LOAD_TIMEOUT_S = 60.0


def resolve(request: EnvRequest, timeout_s: float | None = None) -> EnvRecipe:
    """The recipe for ``request``, or an InputError that says why there is none."""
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
        forget_current()


def _resolve_where_its_files_are(request: EnvRequest, watch: Watch) -> EnvRecipe:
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


def _resolve_in(folder: Path, request: EnvRequest, locator: Locator, watch: Watch) -> EnvRecipe:
    forget_current()
    blueprint = lookup.draft(request, locator)
    known = lookup.fallback(blueprint, locator)
    importer = RecordingImporter(locator.folders, locator.files)
    seed_global_random_state(0)
    with importer.visit(), chdir(folder), watching_reads() as reads:
        with watch.call():
            blueprint = lookup.complete(blueprint, known, locator)
            found = blueprint.find()
            identity = Fingerprint(lookup.identity(found)).text
        with _built(blueprint, watch) as env:
            observations, actions = check_spaces(env)
            if importer.imported or blueprint.from_script:
                _play_one_step(env, watch)
    snapshot = _snapshot(importer, reads, locator.base_dir, folder)
    source_hash = digest((identity + snapshot.content_hash()).encode())[:16]
    facts = _facts(blueprint, source_hash, env, observations, actions)
    record_info, limit = tuple(request.record_info), _time_limit(env)
    return EnvRecipe(facts, observations, actions, record_info, blueprint, snapshot, limit)


def _time_limit(env: gym.Env) -> int | None:
    if isinstance(env, gym.wrappers.TimeLimit):
        return int(env._max_episode_steps)
    return _time_limit(env.env) if isinstance(env, gym.Wrapper) else None


@contextmanager
def _built(blueprint: Blueprint, watch: Watch) -> Iterator[gym.Env]:
    with watch.call():
        env = build_hosted(blueprint, None, None)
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


def _snapshot(importer: RecordingImporter, reads: Reads, base_dir: Path, cwd: Path) -> Snapshot:
    modules = {name: importer.files[name] for name in sorted(importer.imported)}
    folders = [Path(folder) for folder in importer.folders]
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
    blueprint: Blueprint,
    source_hash: str,
    env: gym.Env,
    observations: ObservationCodec,
    actions: ActionCodec,
) -> EnvFacts:
    threshold = getattr(env.unwrapped.spec, "reward_threshold", None)
    return EnvFacts(
        name=blueprint.target.rpartition(":")[2],
        source_hash=source_hash,
        action_kind=actions.kind,
        action_space=" ".join(str(env.action_space).split()),
        observation_size=observations.size,
        has_images=bool(observations.images),
        reward_threshold=None if threshold is None else float(threshold),
    )
