"""Imports an env's modules, apart from those of other envs and of the user's own script."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

from gymnasium.envs.registration import EnvSpec, registry

from rlsweep.envs.loading.ownership import user_modules
from rlsweep.envs.subprocess_env.building import FrozenCode

Files = Mapping[str, tuple[Path, bytes]]
"""The path and the source of each module, by name."""

# One env's code stays loaded, for the imports inside its step, until another's is needed.
_loaded: "_Code | None" = None


class _Code(FrozenCode):
    """What importing one env's code has added to this process."""

    def __init__(self, folders: list[str], files: Files) -> None:
        super().__init__(files)
        self.folders, self.key = folders, (folders, files)
        self.added = [folder for folder in folders if folder not in sys.path]
        self.earlier = set(sys.modules)
        self.modules: dict[str, Any] = {}
        self.specs: dict[str, EnvSpec] = {}


@contextmanager
def importing(folders: Sequence[Path], files: Files) -> Iterator[None]:
    """Inside, ``import`` and Gymnasium's registry see this env's code, and no other env's."""
    global _loaded
    paths = [str(folder) for folder in folders]
    if _loaded is None or _loaded.key != (paths, files):
        unload()
        _loaded = _Code(paths, dict(files))
        sys.meta_path.insert(0, _loaded)
        sys.path.extend(_loaded.added)  # Last, so that they shadow no library in the meantime.
        invalidate_caches()
    code, specs = _loaded, dict(registry)
    theirs = {name: sys.modules.pop(name) for name in user_modules()}
    with ExitStack() as stack, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")
        stack.callback(setattr, sys, "dont_write_bytecode", sys.dont_write_bytecode)
        sys.dont_write_bytecode = True  # A cached file can outlive an edit of the same second.
        for path in reversed(paths):
            sys.path.insert(0, path)
            stack.callback(sys.path.remove, path)
        sys.modules.update(code.modules)
        registry.update(code.specs)
        try:
            yield
        finally:
            code.modules.update({name: sys.modules[name] for name in user_modules()})
            # An installed package registers its ids once only, so those have to stay.
            code.specs |= {
                name: spec
                for name, spec in registry.items()
                if spec is not specs.get(name) and entry_module(spec) in code.modules
            }
            sys.modules.update(theirs)
            registry.update(specs)


@contextmanager
def set_aside() -> Iterator[None]:
    """Code that is imported inside is then forgotten, and a live env keeps its own."""
    global _loaded
    before, _loaded = _loaded, None
    try:
        yield
    finally:
        unload()
        _loaded = before


def loaded_code() -> tuple[list[str], dict[str, tuple[str, bytes]]]:
    """The folders and files of the env now being imported, for another interpreter."""
    assert _loaded is not None
    return _loaded.folders, _loaded.files


def unload() -> None:
    """Forgets the last env's modules and ids. Live envs are unaffected: they hold their classes."""
    global _loaded
    if code := _loaded:
        sys.meta_path.remove(code)
        sys.path[:] = [path for path in sys.path if path not in code.added]
        for name in user_modules():
            module = sys.modules[name]
            # What a step imported later was found through the folders that we added.
            file = Path(vars(module).get("__file__") or "")
            late = name not in code.earlier and any(map(file.is_relative_to, code.added))
            if late or module is code.modules.get(name) or module.__loader__ is code:
                del sys.modules[name]
        for name, spec in code.specs.items():
            if registry.get(name) is spec:
                del registry[name]
    _loaded = None


def entry_module(spec: EnvSpec) -> str:
    entry = spec.entry_point or spec.vector_entry_point
    return entry.partition(":")[0] if isinstance(entry, str) else getattr(entry, "__module__", "")
