"""Finds what an experiment's ``env`` and ``wrappers`` name, and writes it down as a blueprint."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id, registry

from rlsweep.envs.blueprint import Blueprint, entry_point, pickle_by_value
from rlsweep.envs.creators import BuildError, suggestion, tune_creator
from rlsweep.envs.fingerprint import Fingerprint, import_name
from rlsweep.envs.importer import entry_module
from rlsweep.envs.locating import Locator
from rlsweep.envs.ownership import is_user_module
from rlsweep.spec.env import EnvRequest


def draft(request: EnvRequest, locator: Locator) -> Blueprint:
    """The blueprint as far as it is known before any of the named files is imported."""
    blueprint = Blueprint(
        kind="id",
        target="",
        imports=tuple(locator.module(name, "imports") for name in request.imports),
        config=dict(request.config),
        wrappers=tuple((_wrapper(name, locator), dict(kw)) for name, kw in request.wrappers),
        max_episode_steps=request.max_episode_steps,
    )
    if not isinstance(request.env, str):
        return _for_callable(replace(blueprint, kind="callable"), request.env, locator)
    source, _, name = request.env.rpartition(":")
    if name.endswith(".py"):
        remedy = f"Write {request.env}:ClassName, or list the file under imports and name its id."
        raise BuildError("env", f"{request.env} names a file but no env in it.", remedy)
    if source:
        module = locator.module(source, "env")
        imports = (*blueprint.imports, module)
        return replace(blueprint, target=f"{module}:{name}", imports=imports)
    return replace(blueprint, target=name)


def fallback(blueprint: Blueprint, locator: Locator) -> Blueprint | None:
    """The blueprint for a name that this process registered, in case no import registers it."""
    if blueprint.kind != "id" or ":" in blueprint.target:
        return None
    if spec := _registered(blueprint.target):
        return _for_spec(replace(blueprint, target=spec.id), spec, locator)
    if not blueprint.imports and (creator := tune_creator(blueprint.target)):
        return _by_value(replace(blueprint, kind="tune"), creator, locator)
    return None


def complete(blueprint: Blueprint, known: Blueprint | None, locator: Locator) -> Blueprint:
    """Imports the named modules and settles what the target is."""
    specs_before = dict(registry)
    for module in blueprint.imports:
        _import(module, "imports")
    for wrapper, _arguments in blueprint.wrappers:
        module, _, name = wrapper.partition(":")
        _attribute(module, name, key="wrappers")
    if blueprint.kind != "id":
        return blueprint
    module, _, name = blueprint.target.rpartition(":")
    spec = _registered(name)
    if module and (hasattr(sys.modules[module], name) or (not spec and name.isidentifier())):
        _attribute(module, name, key="env")
        return replace(blueprint, kind="callable")
    if known and (spec is None or spec is specs_before.get(spec.id)):
        return known
    if spec:
        return replace(blueprint, target=spec.id)
    if creator := tune_creator(name):
        by_name = replace(blueprint, kind="tune", target=name)
        return _by_value(by_name, creator, locator) if creator.__module__ == "__main__" else by_name
    advice = "List the file or package that registers it under imports, or write file.py:Class."
    raise BuildError(
        "env", f"no env is registered as {name}.", suggestion(name, list(registry), advice)
    )


def _registered(name: str) -> EnvSpec | None:
    with suppress(gym.error.Error):
        namespace, base, version = parse_env_id(name)
        if version is None and (latest := find_highest_version(namespace, base)) is not None:
            name = f"{name}-v{latest}"
    return registry.get(name)


def _for_callable(blueprint: Blueprint, creator: Any, locator: Locator) -> Blueprint:
    if name := _importable(creator, locator):
        return replace(blueprint, target=name)
    name = getattr(creator, "__name__", type(creator).__name__)
    return _by_value(replace(blueprint, target=name), creator, locator)


def _for_spec(blueprint: Blueprint, spec: EnvSpec, locator: Locator) -> Blueprint:
    entry = entry_point(spec) if entry_module(spec) == "__main__" else spec.entry_point
    if name := entry if isinstance(entry, str) else _importable(entry, locator):
        with suppress(TypeError, ValueError):  # Its arguments may be more than JSON can hold.
            portable = replace(spec, entry_point=name, vector_entry_point=None)
            if EnvSpec.from_json(portable.to_json()) == portable:
                return replace(blueprint, registration=portable.to_json())
    by_value = _by_value(blueprint, replace(spec, entry_point=entry), locator)
    return replace(by_value, from_script=not (name and blueprint.imports))


def _importable(creator: Any, locator: Locator) -> str | None:
    name = import_name(creator)
    if name and is_user_module(sys.modules[creator.__module__]):
        return name if locator.loaded_module(creator.__module__) else None
    return name


def _by_value(blueprint: Blueprint, thing: Any, locator: Locator) -> Blueprint:
    try:
        pickled = pickle_by_value(thing)
    except Exception as error:
        raise BuildError(
            "env",
            f"{blueprint.target} cannot be sent to other processes: {error}.",
            "Open files, sockets and locks inside __init__, or move the env to a file of its own.",
        ) from error
    modules = sorted(Fingerprint(identity(thing)).modules)
    imports = (*blueprint.imports, *(name for name in modules if locator.loaded_module(name)))
    return replace(blueprint, imports=imports, pickled=pickled, from_script=True)


def identity(found: Any) -> Any:
    """The part of an EnvSpec or a creator that decides how the env behaves."""
    if not isinstance(found, EnvSpec):
        return found
    wrappers = [(wrapper.entry_point, wrapper.kwargs) for wrapper in found.additional_wrappers]
    return entry_point(found), found.kwargs, found.max_episode_steps, wrappers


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
