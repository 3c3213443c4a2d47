"""The user's code or data that is no env, with all that another machine needs of it."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, chdir, contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from rlsweep.envs.faults import BuildError, env_line, is_env_fault, one_line
from rlsweep.envs.loading.importer import importing, set_aside, unload
from rlsweep.envs.loading.lookup import Locator, suggestion
from rlsweep.envs.loading.objects import PythonObject
from rlsweep.envs.loading.ownership import user_extensions, user_modules
from rlsweep.envs.loading.reads import absolute, recording
from rlsweep.envs.loading.snapshot import Snapshot, digest, file_digest
from rlsweep.envs.loading.tracking import (
    Tracker,
    Usage,
    is_named_like_a_log,
    mentioned_in,
    named_paths,
)
from rlsweep.envs.seeds import global_random_state_kept, seed_global_random_state
from rlsweep.envs.watchdog import Watch
from rlsweep.errors import InputError

MAX_CARRIED_BYTES = 64 * 2**20
_FILE_NAME = re.compile(r"""["']([\w./ -]*\w\.[A-Za-z]\w*)["']""")
_WRITES = re.compile(r"""["'][wa][bt+]?["']|write|to_csv|to_json|save|dump|FileHandler|filename=""")
_READS = re.compile(r"read|load")


@dataclass(frozen=True)
class UserCode:
    """It survives plain pickling, and carries its modules and data files with it."""

    target: str
    """``module:name``, or only a name for what a script or notebook defined."""
    digest: str
    """Changes with its code, and with the user's modules and data files that it uses."""
    snapshot: Snapshot = field(repr=False)
    packed: PythonObject | None = None

    @contextmanager
    def imported(self, env: Snapshot | None = None) -> Iterator[Any]:
        """The function or class. Inside, its imports work, and so do those of a live ``env``."""
        folders: dict[Path, None] = {}
        files: dict[str, tuple[Path, bytes]] = {}
        for snapshot in filter(None, (self.snapshot, env)):
            root = snapshot.locate()
            folders |= dict.fromkeys(root / folder for folder in snapshot.folders)
            for name, path in snapshot.modules.items():
                files.setdefault(name, (root / path, snapshot.sources[path]))
        with importing(list(folders), files):
            with self.working_dir():
                found = _find(self.target, self.packed)
            yield found

    def working_dir(self) -> AbstractContextManager[Any]:
        """Around its calls, if it opens files by relative names. It can be entered many times."""
        name = self.snapshot.working_dir
        return chdir(self.snapshot.locate() / name) if name else nullcontext()


@dataclass(frozen=True)
class UserNetwork:
    """What ``network`` and ``network_config`` name. Only building it imports torch."""

    code: UserCode
    config: Mapping[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.code.target.rpartition(":")[2]

    @property
    def digest(self) -> str:
        return digest(json.dumps([self.code.digest, self.config], sort_keys=True).encode())[:16]

    def build(self, observation_space: Any) -> Any:
        """A new torch Module, in any process. Its weights come from torch's global generator."""
        with set_aside(), self.code.imported() as make, self.code.working_dir():
            return make(deepcopy(observation_space), **deepcopy(dict(self.config)))

    def __deepcopy__(self, memo: dict[int, Any]) -> "UserNetwork":
        return self


def load_code(
    source: str | PythonObject,
    base_dir: Path,
    place: str,
    files: Sequence[str] = (),
    given: Sequence[str] = (),
) -> UserCode:
    """For ``file.py:name``, ``module:name`` or a packed callable. ``files`` is that setting.

    ``given`` are the texts among its arguments, which may name files.
    """
    locator, watch = Locator(base_dir.absolute()), Watch(None)
    try:
        unload()
        with global_random_state_kept():
            seed_global_random_state(0)
            return _load(source, locator, tuple(files), given, watch)
    except BuildError as error:
        raise InputError(place, error.cause, error.remedy) from None
    except BaseException as error:
        if not is_env_fault(error):
            raise
        line = env_line(error)
        cause = f"loading {name_of(source)} raised {one_line(error)}"
        remedy = f"Mend {line}." if line else "Check that it can be imported."
        raise InputError(place, cause, remedy) from error
    finally:
        watch.stop()
        unload()


def name_of(source: str | PythonObject) -> str:
    return source if isinstance(source, str) else source.label


def _load(
    source: str | PythonObject,
    locator: Locator,
    listed: tuple[str, ...],
    given: Sequence[str],
    watch: Watch,
) -> UserCode:
    if isinstance(source, str):
        module, _, name = source.rpartition(":")
        if not (module and name.isidentifier()):
            raise BuildError("", f"{source} names no function or class.", "Write file.py:name.")
        target, packed, described, script = f"{locator.module(module, '')}:{name}", None, "", ""
    else:
        target, packed, described, script = source.label, source, source.digest, source.description

    folders = list(dict.fromkeys(map(absolute, (Path.cwd(), locator.base_dir, *locator.folders))))
    texts = [script, *(code.decode(errors="replace") for _, code in locator.files.values())]
    opened = [*given, *_file_names(texts)]
    cwd = max(folders, key=lambda f: len([*named_paths(opened, f)]))
    with importing(locator.folders, locator.files), chdir(cwd), recording(watch) as reads:
        with watch.call():
            _find(target, packed)
        paths = {name: vars(sys.modules[name]).get("__file__") for name in sorted(user_modules())}
        if not packed and (module := target.partition(":")[0]) not in paths:
            installed = vars(sys.modules[module]).get("__file__")
            described = (installed and file_digest(Path(installed))) or ""

    # It is not called here, so what it reads only then is told from the names in its code.
    imported = {name: Path(path) for name, path in paths.items() if path}
    late = mentioned_in(imported.values(), folders, cwd, ())
    code = [path for path in (*imported.values(), *late) if path.suffix == ".py"]
    names = _file_names([script, *(path.read_text(errors="replace") for path in code)])
    named = {absolute(f / name) for name in names for f in {cwd, *(path.parent for path in code)}}
    named |= {
        p for name in names if "/" not in name for c in code for p in c.parent.glob(f"*/{name}")
    }
    usage = Usage(imported, frozenset({*reads.read, *named, *user_extensions()}))
    snapshot = Tracker(locator, cwd, [*names, *given], listed, reads).snapshot(usage, usage)
    content = target.rpartition(":")[2] + described + snapshot.content_hash()
    return UserCode(target, digest(content.encode())[:16], _with_data(snapshot), packed)


def _find(target: str, packed: PythonObject | None) -> Any:
    if packed:
        return packed.load()
    module, _, name = target.partition(":")
    namespace = vars(import_module(module))
    if not callable(namespace.get(name)):
        known = [n for n, value in namespace.items() if callable(value) and not n.startswith("_")]
        remedy = suggestion(name, known, f"It has {', '.join(known) or 'none'}.")
        raise BuildError("", f"{module} has no class or function named {name}.", remedy)
    return namespace[name]


def _file_names(texts: Sequence[str]) -> list[str]:
    """A name like a log's is left out if the code writes files, and is not seen to read that."""
    found = set()
    for text in texts:
        writes = _WRITES.search(text)
        for line in text.splitlines():
            may_log = writes and not _READS.search(line)
            names = (name for name in _FILE_NAME.findall(line) if len(name) < 200)
            found |= {n for n in names if not (may_log and is_named_like_a_log(Path(n)))}
    return sorted(found)


def _with_data(snapshot: Snapshot) -> Snapshot:
    """A snapshot holds only small data files, since an env's are staged for a cluster."""
    sources, room = dict(snapshot.sources), MAX_CARRIED_BYTES
    for name in sorted(snapshot.data.keys() - sources.keys()):
        if (size := snapshot.path(name).stat().st_size) <= room:
            sources[name], room = snapshot.path(name).read_bytes(), room - size
    return replace(snapshot, sources=sources)
