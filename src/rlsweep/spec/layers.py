"""Laying settings over one another: mappings merge, and anything else is replaced."""

from collections.abc import Iterator, Mapping
from typing import Any

from rlsweep.errors import InputError, InputErrors
from rlsweep.spec.document import Document, KeyPath

SECTIONS = (
    "params",
    "env_config",
    "network_config",
    "evaluation",
    "resources",
    "recovery",
    "rllib",
)


def merged(below: Any, above: Any) -> Any:
    if not (isinstance(below, Mapping) and isinstance(above, Mapping)):
        return above
    return {**below, **{key: merged(below.get(key), value) for key, value in above.items()}}


def stack(*layers: Document) -> Document:
    """Later layers win, and each value keeps the place where it was last set."""
    data: Any = {}
    places: dict[KeyPath, str] = {}
    for layer in layers:
        data = merged(data, layer.data)
        places.update(layer.places)
    return Document(data, layers[0].origin, places)


def nest(key: str, value: Document) -> Document:
    """The layer that sets one dotted key."""
    path = tuple(part.strip() for part in key.split("."))
    data = value.data
    for part in reversed(path):
        data = {part: data}
    places: dict[KeyPath, str] = {path[:n]: value.origin for n in range(1, len(path) + 1)}
    places.update({(*path, *inner): place for inner, place in value.places.items()})
    return Document(data, value.origin, places)


def undotted(document: Document, errors: InputErrors, skip: tuple[str, ...] = ()) -> Document:
    """A mapping whose keys may be dotted, as a nested one, without the keys in ``skip``."""
    layers = [Document({}, document.origin)]
    seen: dict[str, str] = {}
    for key, value in document.data.items():
        if key in skip or (value is None and key in SECTIONS):
            continue
        layer = nest(str(key), document.child(key))
        for leaf, place in leaves(layer):
            if leaf in seen:
                cause = f"{leaf} is set twice; it is also at {seen[leaf]}."
                errors.add(InputError(place, cause, "Keep one."))
            seen[leaf] = place
        layers.append(layer)
    return stack(*layers)


def leaves(document: Document, path: KeyPath = ()) -> Iterator[tuple[str, str]]:
    """The dotted key and the place of each value that is not itself a mapping."""
    value = document.data
    for part in path:
        value = value[part]
    if not isinstance(value, Mapping):
        yield ".".join(map(str, path)), document.place(*path)
        return
    for key in value:
        yield from leaves(document, (*path, key))


def overlap(first: str, second: str) -> bool:
    """Whether one dotted key is, or lies inside, the other."""
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")


def lookup(data: Any, key: str) -> Any:
    for part in key.split("."):
        data = data.get(part) if isinstance(data, Mapping) else None
    return data


def mapping(document: Document, name: str, example: str) -> Document:
    """``document`` if it holds a mapping, with nothing counting as an empty one."""
    if document.data is None:
        return Document({}, document.origin)
    if not isinstance(document.data, Mapping):
        raise InputError(document.origin, f"{name} must be a mapping.", f"Write it like {example}.")
    return document
