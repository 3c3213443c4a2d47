"""Numbers and names as they read in a sentence or a table cell."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any, Self

_FIGURE = re.compile(r"[<>≥≤~]? ?-?\d")
# A hyphen after a letter or digit, as in confirm-09, is no minus sign.
_NUMBER_IN_NAME = re.compile(r"((?:(?<!\w)-)?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
_TOO_LONG = 1e12
"""From here on a number has an exponent, since nobody counts that many digits."""
_METRICS = {
    "auc": "area under the training curve (auc)",
    "steps_per_s": "steps/s",
    "train_time_s": "training time (s)",
    "time_to_target_s": "time to target (s)",
}


class Cell(str):
    """A figure as printed, with what a table needs in order to sort, lay out and explain it."""

    value: float | None
    lead: str
    remark: str
    signs: tuple[str, ...]

    def __new__(cls, lead: str, value: float | None = None, *signs: str, remark: str = "") -> Self:
        cell = super().__new__(cls, f"{lead} ({remark})" if remark else lead)
        cell.value, cell.lead, cell.remark, cell.signs = value, lead, remark, signs
        return cell


def number(value: float) -> str:
    """A measured figure: three significant digits, and all those before the point."""
    return f"{value:,.0f}" if 99.95 <= abs(value) < _TOO_LONG else f"{value + 0.0:.3g}"


def percent(share: float) -> str:
    """Only all reads as 100%, and only none as 0%."""
    text = f"{share:.0%}"
    if text == "100%" and share < 1 - 1e-9:
        return ">99%"
    return "<1%" if text == "0%" and share > 1e-9 else text


def is_share(column: str) -> bool:
    return column in ("success_rate", "cut_rate", "match_points") or column.startswith("outcome.")


def score(column: str, value: float) -> str:
    return percent(value) if is_share(column) else number(value)


def times(ratio: float) -> str:
    return f"{ratio:.2g} times" if ratio < 1 else f"{number(ratio)} times"


def duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:.1f} h"
    if seconds >= 600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.0f} s" if seconds >= 9.95 else f"{seconds:.2g} s"


def plus_minus(mean: float, half_width: float) -> str:
    """Both figures to the second significant digit of the half-width."""
    decimals = max(0, 1 - math.floor(math.log10(half_width)))
    if decimals > 6 or max(abs(mean), half_width) >= _TOO_LONG:
        return f"{number(mean)} ± {half_width:.2g}"
    return f"{round(mean, decimals) + 0.0:,.{decimals}f} ± {half_width:,.{decimals}f}"


def setting(value: Any) -> str:
    """A setting's value as an experiment file would state it."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < _TOO_LONG else f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def cell_text(value: Any, column: str = "") -> str:
    if value is None:
        return "-"
    if type(value) in (int, float) and 1000 <= abs(value) < _TOO_LONG and column != "seed":
        return f"{value:,.0f}"
    return setting(value)


def all_figures(cells: Sequence[str]) -> bool:
    """Whether a column looks like numbers, and so is set flush right."""
    return all(cell == "-" or _FIGURE.match(cell) for cell in cells)


def name_order(name: str) -> list[Any]:
    """A sort key that reads the numbers in a name, so lr=3e-05 comes before lr=0.003."""
    parts = _NUMBER_IN_NAME.split(name.casefold())
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def sort_ranks(cells: Sequence[Any]) -> list[int | None]:
    """Each cell's place in its column's ascending order. A missing figure has none.

    A bound stands at its figure, on the side that its sign points to.
    """

    def key(cell: Any) -> tuple[Any, ...] | None:
        value = cell.value if isinstance(cell, Cell) else cell
        if value is None or value == "-":
            return None
        if not isinstance(value, int | float):
            return (*name_order(setting(value)),)
        signs = cell.signs if isinstance(cell, Cell) else ()
        # A number sorts like a name that is nothing else.
        return "", value, "", ("≥" in signs) - ("≤" in signs)

    keys = [key(cell) for cell in cells]
    ranks = {found: rank for rank, found in enumerate(sorted({k for k in keys if k}))}
    return [ranks[found] if found else None for found in keys]


def metric_name(column: str) -> str:
    """A column as a sentence names it. Users' own keep their spelling."""
    return column if "." in column else _METRICS.get(column, column.replace("_", " "))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(name: str) -> str:
    return f'"{name}"'


def listing(items: Sequence[str], most: int = 4) -> str:
    """``a, b and c``; a longer list than ``most`` ends with a count of the others."""
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
