"""``plot``'s options for size, smoothing and labels, as people type them."""

import difflib
import re
from collections.abc import Sequence

from rlsweep.analysis.wording import listing
from rlsweep.errors import InputError

POINTS_PER = {"px": 1, "pt": 1, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4}
SMALLEST, LARGEST = 72, 4000
PAPER_FONT_SIZE = 8


def chosen(flag: str, name: str, choices: Sequence[str]) -> str:
    if name in choices:
        return name
    close = difflib.get_close_matches(name, choices, 1)
    remedy = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."
    raise InputError(flag, f"{name} is not one of its choices.", remedy)


def parse_size(text: str) -> tuple[tuple[float, float], bool]:
    """Width and height in pixels, which on paper are points, and whether they are for paper."""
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


def parse_labels(pairs: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """``NAME=TEXT``, where both may hold ``=`` themselves."""
    labels = {}
    for pair in pairs:
        name = max((n for n in names if pair.startswith(f"{n}=")), key=len, default=None)
        if name is None:
            remedy = f"Write NAME=TEXT. The names are {listing(names, 8)}." if names else ""
            raise InputError("--label", f"{pair} does not begin with a name and =.", remedy)
        labels[name] = pair[len(name) + 1 :]
    shown = [labels.get(name, name) for name in names]
    if twice := [text for text in labels.values() if shown.count(text) > 1]:
        raise InputError("--label", f"two would be called {twice[0]}.", "Give each its own label.")
    return labels
