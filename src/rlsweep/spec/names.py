"""Names for variants: short, and different for different values."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rlsweep.redaction import masked
from rlsweep.spec.document import Document
from rlsweep.spec.grid import Group
from rlsweep.spec.python_values import readable

if TYPE_CHECKING:
    from rlsweep.envs.loading.objects import PythonObject

_TYPED_DIGITS = 8


def variant_name(group: Group, chosen: Mapping[str, Document], swept: Mapping[str, Any]) -> str:
    short, parts = Counter(key.rpartition(".")[2] for key in swept), [group.name]
    for key, value in swept.items():
        shown, options = masked(value, key), group.axes.get(key, [])
        if shown != value and chosen[key] in options:  # A secret goes by its position.
            shown = f"{text_of(shown)}({options.index(chosen[key]) + 1})"
        elif isinstance(value, float):
            shown = _rounded(value, [each.data for each in options])
        last = key.rpartition(".")[2]
        parts.append(f"{key if short[last] > 1 else last}={text_of(shown)}")
    return " ".join(filter(None, parts))


def labelled(
    group: Group,
    chosen: Mapping[str, Document],
    swept: Mapping[str, Any],
    objects: Mapping[str, "PythonObject"],
) -> dict[str, Any]:
    """The swept values with labels for objects, and positions where two have the same."""
    found = {}
    for key, value in swept.items():
        found[key], own = readable(value, objects), chosen[key].data
        options = [each.data for each in group.axes.get(key, [])]
        if any(o != own and readable(o, objects) == readable(own, objects) != own for o in options):
            found[key] = f"{text_of(found[key])}({options.index(own) + 1})"
    return found


def _rounded(value: float, options: list[Any]) -> float:
    """A computed number keeps three digits, or as many as tell it from the other options."""
    if float(f"{value:.{_TYPED_DIGITS}g}") == value:
        return value
    others = [other for other in options if isinstance(other, int | float) and other != value]
    for digits in range(3, 17):
        if all(f"{other:.{digits}g}" != f"{value:.{digits}g}" for other in others):
            return float(f"{value:.{digits}g}")
    return value


def text_of(value: Any) -> str:
    """A setting's value, as short as it can be without losing anything."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return (
        value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    )
