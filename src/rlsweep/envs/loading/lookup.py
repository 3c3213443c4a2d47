"""Finds what an experiment's ``env`` and ``wrappers`` name, and writes it down as a factory."""

import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id, registry

from rlsweep.envs.adapters.env_adapter import old_gym_spec
from rlsweep.envs.faults import BuildError, shown
from rlsweep.envs.loading.factory import EnvFactory, OtherId, tune_creator
from rlsweep.envs.loading.fingerprint import Fingerprint, import_name
from rlsweep.envs.loading.importer import entry_module
from rlsweep.envs.loading.instance import InstanceFactory
from rlsweep.envs.loading.objects import CopyError, PythonObject, pack, pickle_by_value
from rlsweep.envs.loading.ownership import is_user_file, is_user_module
from rlsweep.envs.request import EnvRequest, texts_in
from rlsweep.envs.subprocess_env.building import load_entry_point


@dataclass
class Locator:
    """Collects the folders to import from, and the modules that were named by their file."""

    base_dir: Path
    folders: list[Path] = field(default_factory=list)
    files: dict[str, tuple[Path, bytes]] = field(default_factory=dict)

    def module(self, name: str, key: str) -> str:
        """The module name for a file, a package folder or a module name under ``key``."""
        path = Path(os.path.normpath((self.base_dir / Path(name).expanduser()).absolute()))
        if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
            return self._from_path(path, key)
        top = self.base_dir / name.partition(".")[0]
        if (top.is_dir() or top.with_suffix(".py").is_file()) and not _is_library(top.name):
            self.folders.append(Path(os.path.normpath(self.base_dir.absolute())))
        return name

    def loaded_module(self, name: str) -> bool:
        """Makes one of the user's imported modules importable afresh; False if it cannot be."""
        file = Path(sys.modules[name].__file__ or "")
        folder = import_folder(name, file)
        if folder is not None:
            self.folders.append(folder)
        return folder is not None

    def _from_path(self, path: Path, key: str) -> str:
        file = path / "__init__.py" if path.is_dir() else path
        if path.is_dir() and not file.is_file():
            remedy = "Name a .py file in it, or add an __init__.py that registers the envs."
            raise BuildError(key, f"{shown(str(path))} is a folder but not a package.", remedy)
        if not file.is_file() or file.suffix != ".py":
            neighbours = [neighbour.name for neighbour in path.parent.glob("*.py")]
            remedy = suggestion(path.name, neighbours, "Paths are relative to the experiment file.")
            raise BuildError(key, f"there is no Python file {shown(str(path))}.", remedy)
        names = [] if file.name == "__init__.py" else [file.stem.replace(".", "_")]
        folder = file.parent
        while (folder / "__init__.py").is_file():
            names.insert(0, folder.name)
            folder = folder.parent
        if len(names) == 1 and _is_library(names[0]):
            names[0] += "_env"  # An env file may be called queue.py without replacing Python's.
        name = ".".join(names)
        if name in self.files and self.files[name][0] != file:
            cause = f"{shown(str(file))} and {shown(str(self.files[name][0]))} share a name."
            raise BuildError(key, cause, "Rename one of them.")
        self.files[name] = (file, file.read_bytes())
        self.folders += [folder, file.parent]
        return name


def import_folder(name: str, file: Path) -> Path | None:
    """The ``sys.path`` entry under which the module ``name`` is ``file``."""
    parts = file.parent.parts if file.name == "__init__.py" else file.with_suffix("").parts
    names = tuple(name.split("."))
    return Path(*parts[: -len(names)]) if parts[-len(names) :] == names else None


def suggestion(name: str, known: list[str], otherwise: str) -> str:
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = get_close_matches(name.lower(), by_lower_case, n=1)
    return f"Did you mean {by_lower_case[close[0]]}?" if close else otherwise


def _is_library(name: str) -> bool:
    if name in sys.stdlib_module_names:
        return True
    spec = PathFinder.find_spec(name)
    return bool(spec and spec.origin and not is_user_file(spec.origin))


def draft(request: EnvRequest, locator: Locator) -> EnvFactory:
    """The factory as far as it is known before any of the named files is imported."""
    in_subprocess = bool(request.env_python) or request.env == "unity"
    used = texts_in([request.config, request.wrappers])
    objects = {text: request.objects[text] for text in used if text in request.objects}
    given = request.objects.get(request.env) if isinstance(request.env, str) else pack(request.env)
    if in_subprocess and given:
        remedy = "Move it to a file of its own, and write `env: FILE.py:Name`."
        raise BuildError("env_python", "another interpreter cannot be sent a class.", remedy)
    if in_subprocess and (sent := objects.keys() & texts_in(request.config)):
        cause = f"another interpreter cannot be sent a {objects[min(sent)].label}."
        raise BuildError("env_config", cause, "Give plain values, or a file's path as text.")
    modules = [name for each in objects.values() for name in each.modules]
    wrappers = [
        (n if n in objects else _wrapper(n, locator), dict(kw)) for n, kw in request.wrappers
    ]
    factory = EnvFactory(
        kind="guest" if in_subprocess else "id",
        target="",
        imports=(
            *(locator.module(name, "imports") for name in request.imports),
            *filter(locator.loaded_module, modules),
        ),
        config=dict(request.config),
        wrappers=tuple(wrappers),
        max_episode_steps=request.max_episode_steps,
        other_ids={} if in_subprocess or is_built_in(request) else dict(_other_ids()),
        python=request.env_python,
        vectorize=request.vectorize,
        from_script=bool(objects),
        objects={text: each.pickled for text, each in objects.items()},
    )
    if given:
        return _for_object(factory, given, locator)
    assert isinstance(request.env, str)
    source, _, name = request.env.rpartition(":")
    if name.endswith(".py"):
        remedy = f"Write {request.env}:ClassName, or list the file under imports and name its id."
        raise BuildError("env", f"{request.env} names a file but no env in it.", remedy)
    if source:
        module = locator.module(source, "env")
        imports = (*factory.imports, module)
        return replace(factory, target=f"{module}:{name}", imports=imports)
    return replace(factory, target=name)


def fallback(factory: EnvFactory, locator: Locator) -> EnvFactory | None:
    """The factory for a name that this process registered, in case no import registers it."""
    if factory.kind != "id" or ":" in factory.target:
        return None
    if spec := _registered(factory.target):
        return _for_spec(replace(factory, target=spec.id), spec, locator)
    if not factory.imports and (creator := tune_creator(factory.target)):
        return _by_value(replace(factory, kind="tune"), creator, locator)
    return None


def complete(factory: EnvFactory, known: EnvFactory | None, locator: Locator) -> EnvFactory:
    """Imports the named modules and settles what the target is."""
    specs_before = dict(registry)
    for module in () if factory.in_subprocess else factory.imports:
        _import(module, "imports")
    for wrapper, _arguments in factory.wrappers:
        if wrapper not in factory.objects:
            module, _, name = wrapper.partition(":")
            _attribute(module, name, key="wrappers")
    if factory.kind != "id":
        return factory
    module, _, name = factory.target.rpartition(":")
    spec = _registered(name)
    if module and (hasattr(sys.modules[module], name) or (not spec and name.isidentifier())):
        _attribute(module, name, key="env")
        return replace(factory, kind="callable")
    if known and (spec is None or spec is specs_before.get(spec.id)):
        return known
    if spec:
        return replace(factory, target=spec.id)
    if creator := tune_creator(name):
        by_name = replace(factory, kind="tune", target=name)
        return _by_value(by_name, creator, locator) if creator.__module__ == "__main__" else by_name
    advice = "List the file or package that registers it under imports, or write file.py:Class."
    if "." in name and all(part.isidentifier() for part in name.split(".")):
        advice = f"If that is a module, add the function that builds the env: {name}:env."
    raise BuildError(
        "env", f"no env is registered as {name}.", suggestion(name, list(registry), advice)
    )


def is_built_in(request: EnvRequest) -> bool:
    """Whether it is one of Gymnasium's own envs, with no code or options of the user's."""
    spec = registry.get(request.env) if isinstance(request.env, str) else None
    is_plain = not (request.imports or request.config or request.wrappers or request.env_python)
    return is_plain and spec is not None and entry_module(spec).startswith("gymnasium.")


def made_from(factory: EnvFactory, env: gym.Env) -> str:
    """Describes the id that a script's factory gave ``gym.make``, and imports its modules."""
    other = factory.other_ids.get(getattr(env.unwrapped.spec, "id", ""))
    if other is None or not factory.pickled or factory.kind == "id":
        return ""
    for module in other.modules:
        import_module(module)
    return other.fingerprint


def _other_ids() -> Iterator[tuple[str, OtherId]]:
    """What this process has registered, since others may lack some of it."""
    for name, spec in list(registry.items()):
        if entry_module(spec) != EnvFactory.__module__:
            with suppress(Exception):
                entry = _entry_to_send(spec)
                entry = import_name(entry) or entry
                found = Fingerprint((entry, spec.kwargs, spec.max_episode_steps), by_value=True)
                bare = replace(spec, entry_point=None, vector_entry_point=None)
                pickled = pickle.dumps(bare), pickle_by_value(entry)
                yield name, OtherId(*pickled, found.text, tuple(sorted(found.modules)))


def _entry_to_send(spec: EnvSpec) -> Any:
    """No other process can look a name up in this one's script."""
    in_script = entry_module(spec) == "__main__"
    return load_entry_point(spec.entry_point) if in_script else spec.entry_point


def _registered(name: str) -> EnvSpec | None:
    with suppress(gym.error.Error):
        namespace, base, version = parse_env_id(name)
        if version is None and (latest := find_highest_version(namespace, base)) is not None:
            name = f"{name}-v{latest}"
    return registry.get(name) or old_gym_spec(name)


def _for_object(factory: EnvFactory, given: PythonObject, locator: Locator) -> EnvFactory:
    modules = tuple(filter(locator.loaded_module, given.modules))
    if given.import_name and modules == given.modules:
        return replace(factory, kind="callable", target=given.import_name)
    if factory.config and not given.is_callable:
        cause = f"env_config cannot reach {given.label}, which is already built."
        remedy = "Give its class, or a function that builds it, as the env."
        raise BuildError("env_config", cause, remedy)
    return replace(
        factory,
        kind="callable" if given.is_callable else "instance",
        target=given.label,
        imports=(*factory.imports, *modules),
        pickled=given.pickled,
        fingerprint=given.description if given.is_callable else "",
        from_script=True,
    )


def _for_spec(factory: EnvFactory, spec: EnvSpec, locator: Locator) -> EnvFactory:
    entry = _entry_to_send(spec)
    if name := entry if isinstance(entry, str) else _importable(entry, locator):
        with suppress(TypeError, ValueError):  # Its arguments may be more than JSON can hold.
            vector = spec.vector_entry_point
            vector = import_name(vector) if callable(vector) else vector
            portable = replace(spec, entry_point=name, vector_entry_point=vector)
            if EnvSpec.from_json(portable.to_json()) == portable:
                return replace(factory, registration=portable.to_json())
    by_value = _by_value(factory, replace(spec, entry_point=entry), locator)
    return replace(by_value, from_script=factory.from_script or not (name and factory.imports))


def _importable(creator: Any, locator: Locator) -> str | None:
    name = import_name(creator)
    if name and is_user_module(sys.modules[creator.__module__]):
        return name if locator.loaded_module(creator.__module__) else None
    return name


def _by_value(factory: EnvFactory, thing: Any, locator: Locator) -> EnvFactory:
    try:
        pickled = pickle_by_value(thing)
    except CopyError as error:
        raise BuildError(
            "env",
            f"{factory.target} cannot be sent to other processes: {error}.",
            "Open files, sockets and locks inside __init__, or move the env to a file of its own.",
        ) from error
    fingerprint = Fingerprint(identity(thing), by_value=True)
    modules = sorted(Fingerprint(identity(thing)).modules)
    imports = (*factory.imports, *(name for name in modules if locator.loaded_module(name)))
    return replace(
        factory, imports=imports, pickled=pickled, fingerprint=fingerprint.text, from_script=True
    )


def identity(found: Any) -> Any:
    """The part of an EnvSpec or a creator that decides how the env behaves."""
    if isinstance(found, InstanceFactory):
        return found.identity()
    if not isinstance(found, EnvSpec):
        return found
    wrappers = [(wrapper.entry_point, wrapper.kwargs) for wrapper in found.additional_wrappers]
    entry = load_entry_point(found.entry_point or found.vector_entry_point)
    return entry, found.kwargs, found.max_episode_steps, wrappers


def _wrapper(name: str, locator: Locator) -> str:
    source, _, attribute = name.removeprefix("gymnasium.wrappers.").rpartition(":")
    return f"{locator.module(source, 'wrappers') if source else 'gymnasium.wrappers'}:{attribute}"


def _import(module: str, key: str) -> Mapping[str, Any]:
    try:
        return vars(import_module(module))
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        remedy = "Install its package, or give the path of its .py file."
        raise BuildError(key, f"there is no module named {module}.", remedy) from error


def _attribute(module: str, name: str, key: str) -> None:
    namespace = _import(module, key)
    if not callable(namespace.get(name)):
        known = [n for n, value in namespace.items() if callable(value) and not n.startswith("_")]
        remedy = suggestion(name, known, f"It has {', '.join(known) or 'none'}.")
        raise BuildError(key, f"{module} has no class or function named {name}.", remedy)
