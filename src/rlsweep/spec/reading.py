"""Reading an experiment from a file or a dict, with its overrides."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsweep import values
from rlsweep.envs.request import texts_in
from rlsweep.errors import InputError, InputErrors
from rlsweep.spec.document import Document, parse, read_text
from rlsweep.spec.experiment import Experiment
from rlsweep.spec.grid import Group, read_groups
from rlsweep.spec.layers import leaves, lookup, nest, stack, undotted
from rlsweep.spec.python_values import Converter, readable
from rlsweep.spec.search import read_search
from rlsweep.spec.seeds import AutoSeeds, is_auto, read_auto_seeds
from rlsweep.spec.suggestions import FILE_KEYS
from rlsweep.spec.validation import MissingKeyError

if TYPE_CHECKING:
    from rlsweep.envs.loading.objects import PythonObject

Source = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Mapping[str, Any] | list[str]


def read_experiment(source: Source, overrides: Overrides | None = None) -> Experiment:
    """Read a file or a dict. ``overrides`` maps dotted keys to values, or lists ``KEY=VALUE``."""
    python, errors = Converter("the experiment"), InputErrors()
    if isinstance(overrides, Mapping):
        overrides = python.plain(overrides)
    if isinstance(source, Mapping):
        file = Document(python.plain(source), python.origin)
        text, base_dir, name = "", Path.cwd(), _after_envs(file.data, python.objects)
    else:
        path = Path(source)
        text, base_dir, name = read_text(path), path.absolute().parent, path.stem
        file = parse(text, str(path), errors=errors)
    if not isinstance(file.data, Mapping) or not file.data:
        errors.raise_any()
        remedy = "It needs at least these lines: `env: CartPole-v1` and `steps: 100k`."
        raise InputError(f"{file.origin}:1", "this does not hold `key: value` settings.", remedy)

    flags = stack(Document({}, file.origin), *override_layers(overrides or {}))
    misread = {error.place for error in errors.found.values()}
    dotted = [key for key in file.data if str(key).partition(".")[0] in FILE_KEYS and "." in key]
    for key in dotted:
        remedy = f"Indent it under {key.partition('.')[0]}:."
        errors.add(InputError(file.place(key), f"{key} cannot be written with a dot.", remedy))
    file = stack(file, *(nest(key, flags.child(key)) for key in FILE_KEYS if key in flags.data))
    flags = undotted(flags, errors, skip=FILE_KEYS)
    fixed = [key for key, _ in leaves(flags)]

    groups = read_groups(file, fixed, errors)
    searched = file.data.get("search") not in (None, False)
    pip = tuple(map(str, values.listed(file.data.get("pip"))))
    base = undotted(file, errors, skip=(*FILE_KEYS, *dotted))
    search = None
    auto_seeds: AutoSeeds | None = read_auto_seeds(Document("auto", file.origin))
    with errors.gathered():
        name = _name(file, name)
    with errors.gathered():
        search = read_search(file.child("search"), groups, fixed, errors) if searched else None
    with errors.gathered():
        auto_seeds = _auto_seeds(base, groups, flags, searched)
    experiment = Experiment(
        name, text, base_dir, pip, base, tuple(groups), flags, search, auto_seeds, python.objects
    )
    if errors.found:
        _add_remaining(errors, experiment, file, misread)
    errors.raise_any()
    return experiment


def _add_remaining(
    errors: InputErrors, readable_part: Experiment, file: Document, misread: set[str]
) -> None:
    """The errors in what could be read, less those that come of what could not."""
    found = InputErrors()
    with found.gathered():
        readable_part.variants()
    for error in found.found.values():
        left_out = isinstance(error, MissingKeyError) and any(error.key in p for p in file.places)
        if not left_out and error.place not in misread:
            errors.add(error)


def _after_envs(data: Mapping[str, Any], objects: Mapping[str, "PythonObject"]) -> str:
    """A dict has no file to be named after, and studies of different envs need a folder each."""
    owners = [data, *(data["groups"].values() if isinstance(data.get("groups"), Mapping) else ())]
    envs = [lookup(owner, key) for owner in owners for key in ("env", "sweep.env")]
    labels = texts_in(readable(envs, objects))
    names = (label.rpartition(":")[2].partition("(")[0] for label in labels)
    return "+".join(dict.fromkeys(names)) or "experiment"


def _auto_seeds(
    base: Document, groups: list[Group], flags: Document, searched: bool
) -> AutoSeeds | None:
    whole = stack(base, flags)
    auto = is_auto(whole.data.get("seeds"))
    for layer in (group.layer for group in groups if "seeds" not in flags.data):
        if "seeds" in layer.data and (auto or is_auto(layer.data["seeds"])):
            cause = "with `seeds: auto` all groups are compared, so none has seeds of its own."
            raise InputError(layer.place("seeds"), cause, "Set seeds only at the top level.")
    if auto and searched:
        cause = "a search scores each candidate on a fixed number of seeds."
        remedy = "Give a count here, and put `confirm: {seeds: auto}` under search."
        raise InputError(whole.place("seeds"), cause, remedy)
    return read_auto_seeds(whole.child("seeds"), "seeds") if auto else None


def override_layers(overrides: Overrides) -> list[Document]:
    if isinstance(overrides, Mapping):
        return [_override(k, Document(v, f"overrides[{k!r}]")) for k, v in overrides.items()]
    layers = []
    for flag in overrides:
        key, equals, text = flag.partition("=")
        if not key.strip() or not equals or not text.strip():
            raise InputError(
                f"--set {flag}", "this is not KEY=VALUE.", "Write --set params.lr=3e-4."
            )
        layers.append(
            _override(key.strip(), parse(text, f"--set {flag}", numbered=False, under=key))
        )
    return layers


def _override(key: str, value: Document) -> Document:
    """Below ``sweep`` and ``search.space``, the rest of a dotted key is itself one key."""
    for owner in ("sweep", "search.space"):
        if key.startswith(f"{owner}."):
            inner = key.removeprefix(f"{owner}.")
            return nest(
                owner, Document({inner: value.data}, value.origin, {(inner,): value.origin})
            )
    return nest(key, value)


def _name(file: Document, default: str) -> str:
    name = file.data.get("name")
    if isinstance(name, Mapping | list):
        raise InputError(file.place("name"), "name must be text.", "Put it in quotes.")
    return default if name is None else str(name).strip() or default
