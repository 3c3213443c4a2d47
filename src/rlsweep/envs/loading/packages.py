"""The installed packages behind an env."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from types import ModuleType

import gymnasium as gym

from rlsweep.envs.adapters.single import layers
from rlsweep.envs.loading.ownership import is_user_file, user_modules


def own_packages(env: gym.Env) -> set[str]:
    """Those of its classes, but for the base classes of every env."""
    objects = [*layers(env), getattr(env.unwrapped, "inner", None)]
    objects += [getattr(objects[-1], "inner", None), getattr(env.unwrapped, "vector", None)]
    modules = {base.__module__ for each in objects for base in type(each).__mro__}
    general = {m for m in modules if m.startswith("gymnasium.") and ".envs." not in m}
    return {module.partition(".")[0] for module in modules - general}


def imported_packages() -> set[str]:
    """Those that the user's modules refer to, even if this process had them before."""
    values = [value for name in user_modules() for value in vars(sys.modules[name]).values()]
    return {
        str(vars(value).get("__name__") if isinstance(value, ModuleType) else value.__module__)
        for value in values
        if isinstance(value, ModuleType | type | type(versions))
    }


def versions(modules: Iterable[str]) -> dict[str, str]:
    found = {}
    tops = {name.partition(".")[0] for name in modules} - sys.stdlib_module_names - {"rlsweep"}
    for name in sorted(tops):
        namespace = getattr(sys.modules.get(name), "__dict__", {})
        if (file := namespace.get("__file__")) and not is_user_file(file):
            with suppress(metadata.PackageNotFoundError):
                found[f"env {name}"] = str(namespace.get("__version__") or metadata.version(name))
    return found
