"""The options of ``rlsweep plot``, and the checks of what a user gives for them."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from rlsweep.analysis.wording import listing
from rlsweep.errors import InputError

POINTS_PER = {"px": 1, "pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4}
SMALLEST, LARGEST = 72, 4000


@dataclass(frozen=True)
class PlotOptions:
    """The flags of ``rlsweep plot`` as typed, or the keywords of ``Results.plot``."""

    x: str | Sequence[str] | None = None
    y: str | None = None
    by: str | None = None
    panels: str | None = None
    columns: int | None = None
    rank_by: str | None = None
    smoothing: str | float | None = None
    band: str | None = None
    no_seeds: bool = False
    size: str | tuple[float, float] | None = None
    font_size: float | None = None
    title: str | None = None
    x_label: str | None = None
    y_label: str | None = None
    label: Mapping[str, str] | Sequence[str] | None = None
    caption: bool | None = None
    """Whether the heading and the caption are drawn. By default they are, unless it has a size."""

    @property
    def captioned(self) -> bool:
        return self.size is None if self.caption is None else self.caption


def one_of(flag: str, name: str, choices: Sequence[str]) -> str:
    if name in choices:
        return name
    close = difflib.get_close_matches(str(name), choices, 1)
    remedy = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."
    raise InputError(flag, f"{name} is not one of its choices.", remedy)


def within(flag: str, value: Any, least: int, most: int) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(flag, f"it cannot be {value!r}.", f"Give a number from {least} to {most}.")
    return float(value)


def parse_size(given: str | tuple[float, float]) -> tuple[tuple[float, float], bool]:
    """Width and height in pixels, which on paper are points, and whether they are for paper."""
    text = "x".join(map(str, given)) if isinstance(given, list | tuple) else str(given)
    pattern = r"(\d+\.?\d*) ?(px|pt|in|cm|mm)? ?x ?(\d+\.?\d*) ?(px|pt|in|cm|mm)?"
    remedy = "Write it like 600x400 (pixels), 3.3x2.4in or 8x6cm."
    if not (found := re.fullmatch(pattern, text.strip().lower())):
        raise InputError("--size", f"{text} is not a width and a height.", remedy)
    units = found[2] or found[4] or "px", found[4] or found[2] or "px"
    size = float(found[1]) * POINTS_PER[units[0]], float(found[3]) * POINTS_PER[units[1]]
    if min(size) < SMALLEST or max(size) > LARGEST:
        cause = f"each side must be from {SMALLEST} to {LARGEST:,} pixels (72 to the inch)."
        raise InputError("--size", cause, remedy)
    return size, units[0] != "px"


def parse_smoothing(text: str) -> float:
    found = re.fullmatch(r"(\d*\.?\d+) ?(%?)", text.strip())
    if not found or (share := float(found[1]) / (100 if found[2] else 1)) > 1:
        cause = f"{text} is not a share of the run from 0 to 100%."
        raise InputError("--smoothing", cause, "Write it like 25%, or 0 for none.")
    return share


def parse_labels(given: Mapping[str, str] | Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """A mapping, or pairs ``NAME=TEXT``, where both may hold ``=`` themselves."""
    known = f"The names are {listing(names, 8)}." if names else ""
    labels = {}
    if isinstance(given, Mapping):
        labels = {name: str(text) for name, text in given.items()}
        if unknown := [name for name in labels if name not in names]:
            raise InputError("--label", f"nothing is called {unknown[0]}.", known)
    for pair in [] if labels else [given] if isinstance(given, str) else given:
        name = max((n for n in names if pair.startswith(f"{n}=")), key=len, default=None)
        if name is None:
            remedy = known and f"Write NAME=TEXT. {known}"
            raise InputError("--label", f"{pair} does not begin with a name and =.", remedy)
        labels[name] = pair[len(name) + 1 :]
    shown = [labels.get(name, name) for name in names]
    if twice := [text for text in labels.values() if shown.count(text) > 1]:
        raise InputError("--label", f"two would be called {twice[0]}.", "Give each its own label.")
    return labels
