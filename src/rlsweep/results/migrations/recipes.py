"""An env's recipe in an older folder."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any


def lifted_recipe(recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Its ``blueprint`` and ``snapshot`` stay as they are: the user's trust rests on a digest."""
    unknown: dict[str, Any] = {
        "definition": None,
        "code": {},
        "probe": None,
        "versions": {},
        "content_hash": "",
    }
    return {**unknown, "patience": 10_000, "info_reductions": {}, **recipe}


def matches_hash(
    recipe: Mapping[str, Any], definition: tuple[str, str], code: Mapping[str, str]
) -> bool:
    """Formats 1 and 2 hold an env's definition, and its code's digests, only within one hash."""
    from rlsweep.envs.loading.snapshot import digest, short_names  # It imports Gymnasium.

    data, outside = recipe["snapshot"]["data"], recipe["snapshot"].get("outside", {})
    if expected := recipe["content_hash"]:
        text = "".join(definition)
        named = [*short_names(code), *short_names(data), *short_names(outside)]
    else:
        text, expected = definition[0], recipe["facts"]["source_hash"]
        named = [(PurePath(path).name, found) for path, found in {**code, **data}.items()]
    return digest((text + digest(repr(sorted(named)).encode())).encode())[:16] == expected
