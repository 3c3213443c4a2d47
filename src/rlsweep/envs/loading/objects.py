"""A Python object from a script or notebook, in a form that other processes can rebuild."""

import inspect
import io
import linecache
import pickle
import random
import re
import sys
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from rlsweep.envs.loading.credentials import holds_credentials
from rlsweep.envs.loading.fingerprint import GENERATORS, Fingerprint, import_name
from rlsweep.envs.loading.ownership import is_user_module
from rlsweep.envs.loading.snapshot import digest, file_digest
from rlsweep.redaction import masked


class CopyError(Exception):
    """An object cannot be pickled. The text says why."""


@dataclass(frozen=True)
class PythonObject:
    """It survives plain pickling, and settings name it by its ``reference``."""

    label: str
    """For people, such as ``reorder`` or ``Shop(size=3)``. Two objects may share one."""
    digest: str
    """Of its code and all that the code refers to. It is the same in a new kernel."""
    pickled: bytes = field(repr=False, compare=False)
    description: str = field(default="", repr=False)
    """What the digest is of."""
    modules: tuple[str, ...] = ()
    """The user's modules that unpickling it imports."""
    import_name: str | None = None
    is_callable: bool = True

    @property
    def reference(self) -> str:
        return f"<{self.label} {self.digest}>"

    def load(self) -> Any:
        """A new copy, as it was when it was packed."""
        return unpickled(self.pickled)[0]


def pack(thing: Any, *, with_modules: bool = False) -> PythonObject:
    """Raises CopyError. ``with_modules`` takes the user's modules along, so it imports none."""
    described = Fingerprint(thing, by_value=True)
    imported = _with_imports(described.modules) if with_modules else []
    carried = [each for each in imported if not holds_credentials(Path(each.__file__ or ""))]
    pickled = pickle_by_value(thing, carried)
    files = [file_digest(Path(module.__file__ or "")) or "" for module in carried]
    content = digest("".join([_with_attributes(described.text, carried), *files]).encode())[:12]
    modules = () if with_modules else tuple(sorted(Fingerprint(thing).modules))
    label = re.sub("[<>:]", "", label_of(thing))
    name, is_callable = import_name(thing), callable(thing)
    return PythonObject(label, content, pickled, described.text, modules, name, is_callable)


def label_of(thing: Any) -> str:
    if isinstance(thing, partial):
        given = [("", value) for value in thing.args] + list(thing.keywords.items())
        parts = [f"{key}={_short(masked(value, key))}".removeprefix("=") for key, value in given]
        return f"{label_of(thing.func)}({','.join(parts)})"
    if inspect.isfunction(thing) and thing.__name__ == "<lambda>":
        used = (thing.__globals__.get(name) for name in thing.__code__.co_names)
        return next((each.__name__ for each in used if inspect.isclass(each)), "lambda")
    if inspect.isroutine(thing) or inspect.isclass(thing):
        return str(thing.__name__)
    if isinstance(thing, np.ndarray) and thing.size <= 6 and thing.dtype.kind in "iuf":
        return re.sub(r"\s", "", np.array2string(thing, separator=",", precision=4))
    if hasattr(type(thing), "step") and hasattr(type(thing), "unwrapped"):
        spec = getattr(thing.unwrapped, "spec", None)
        return str(getattr(spec, "id", None) or type(thing.unwrapped).__name__)
    return type(thing).__name__


def _short(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:g}"
    is_plain = value is None or isinstance(value, str | int | np.integer)
    return str(value) if is_plain and len(str(value)) <= 20 else label_of(value)


def restored(data: Any, objects: Mapping[str, bytes]) -> Any:
    """A copy of settings, with a new object in place of each text that stands for one."""
    if isinstance(data, Mapping):
        return {key: restored(value, objects) for key, value in data.items()}
    if type(data) in (list, tuple):
        return type(data)(restored(item, objects) for item in data)
    is_object = isinstance(data, str) and data in objects
    return unpickled(objects[data])[0] if is_object else deepcopy(data)


def pickle_by_value(thing: Any, modules: Iterable[ModuleType] = ()) -> bytes:
    """What cannot be imported is taken by value, as is all from ``modules``. Raises CopyError."""
    added = [m for m in modules if m.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    pickler = _Pickler(data := io.BytesIO())
    try:
        pickler.dump(thing)
        pickler.dump((list(pickler.generators), pickler.lines))
    except Exception as error:
        raise CopyError(str(error)) from error
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    return data.getvalue()


def unpickled(pickled: bytes) -> tuple[Any, list[Any]]:
    """The object, and the random generators in it."""
    unpickler = pickle.Unpickler(io.BytesIO(pickled))
    thing, (generators, cells) = unpickler.load(), unpickler.load()
    for name, lines in cells.items():
        known = dict(enumerate(linecache.getlines(name), 1)) | lines
        text = [known.get(number, "\n") for number in range(1, max(known) + 1)]
        linecache.cache[name] = (0, None, text, name)
    return thing, generators


def reduce_code(code: CodeType) -> Any:
    """As cloudpickle does, but with the file's name, which tracebacks need."""
    return _code_in, (code.co_filename, cloudpickle.Pickler.dispatch_table[CodeType](code)[1])


def _code_in(file: str, arguments: tuple[Any, ...]) -> CodeType:
    return CodeType(*arguments).replace(co_filename=file)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.generators: list[Any] = []
        self.lines: dict[str, dict[int, str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return reduce_code(self._with_lines(value))
        if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
            self.generators.append(value)
        reduced = super().reducer_override(value)
        if isinstance(reduced, tuple) and reduced[0].__name__.startswith("_make_skeleton_"):
            # Under cloudpickle's own id, loading a class here would overwrite the user's own.
            make, (*definition, class_id, extra), *state = reduced
            return make, (*definition, f"copy of {class_id}", extra), *state
        return reduced

    def _with_lines(self, code: CodeType) -> CodeType:
        """A cell is in no file, so its lines go along for tracebacks, under the cell's number."""
        if not linecache.getlines(file := code.co_filename) or Path(file).exists():
            return code
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        name = " ".join((shell and shell.compile.format_code_name(file)) or [file])
        numbers = {code.co_firstlineno, *(number for *_, number in code.co_lines() if number)}
        self.lines.setdefault(name, {}).update({n: linecache.getline(file, n) for n in numbers})
        return code.replace(co_filename=name)


def _with_attributes(text: str, modules: list[ModuleType]) -> str:
    """Adds those that it names, as they are in memory, which may not be as their files have it."""
    whole, found = text, [item for module in modules for item in vars(module).items()]
    for _ in modules:  # Each may lead to one more.
        used = [(name, value) for name, value in found if name[:2] != "__" and repr(name) in whole]
        whole = text + Fingerprint(used, by_value=True).text
    return whole


def _with_imports(names: Iterable[str]) -> list[ModuleType]:
    """These modules of the user's, and those that they have imported from."""
    found = [sys.modules[name] for name in sorted(names)]
    for module in found:
        for value in vars(module).values():
            home = value if inspect.ismodule(value) else None
            if inspect.isclass(value) or inspect.isfunction(value):
                home = sys.modules.get(value.__module__)
            if home and is_user_module(home) and home not in found:
                found.append(home)
    return found
