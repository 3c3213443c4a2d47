"""Rows as text, CSV, JSON, Markdown or LaTeX. In each, what users wrote stays plain text."""

import csv
import io
import json
import math
import os
import re
import shutil
import sys
import unicodedata
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, TextIO

from rlsweep.analysis.wording import all_figures, cell_text, setting
from rlsweep.redaction import masked_text

Rows = list[dict[str, Any]]
_GAP, _NARROWEST_WRAP = 2, 14
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    '"': r"\texttt{\char34}",
    **{
        unicodedata.lookup(f"GREEK SMALL LETTER {name.replace('lambda', 'lamda')}"): f"$\\{name}$"
        for name in _GREEK.split()
    },
}


class Format(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


@dataclass(frozen=True)
class Output:
    """Results go to ``out`` in a format, and the notes on them to ``err``."""

    format: Format = Format.text
    out: TextIO = field(default_factory=lambda: sys.stdout)
    err: TextIO = field(default_factory=lambda: sys.stderr)
    verbose: bool = False
    """Whether to give every note, and not only the few that matter most."""
    python: bool = False
    """Whether the reader calls functions, and not commands."""

    @property
    def for_programs(self) -> bool:
        return self.format in (Format.csv, Format.json)

    def rows(self, rows: Rows) -> None:
        """On a terminal, text is fitted to its width; nothing is cut."""
        width = shutil.get_terminal_size().columns if self.out.isatty() else None
        try:
            print(render(rows, self.format, width), end="", file=self.out, flush=True)
        except BrokenPipeError:
            # A reader such as `head` has had enough, which must not change a sweep's exit status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.out.fileno())


def render(rows: Rows, format: Format, width: int | None = None) -> str:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    values = [[_plain(row.get(key)) for key in keys] for row in rows]
    if format == Format.json:
        objects = [dict(zip(keys, row, strict=True)) for row in values]
        return json.dumps(objects, indent=1, default=str) + "\n"
    if not rows:
        return ""
    if format == Format.csv:
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerows([_csv_cell(value) for value in row] for row in [keys, *values])
        return buffer.getvalue()
    columns = [
        [printable(key), *(printable(cell_text(row[index], key)) for row in values)]
        for index, key in enumerate(keys)
    ]
    # The first column names the row, even where the name begins with a digit.
    right = [n > 0 and all_figures(column[1:]) for n, column in enumerate(columns)]
    if format == Format.text:
        return _text(columns, right, width)
    return _markdown(columns, right) if format == Format.markdown else _latex(columns, right)


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a terminal obeys none of them."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Cf", "Cs", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in hidden else c for c in text)


def short_path(location: str) -> str:
    """From the working directory, if it is inside that."""
    path, here = Path(location), Path.cwd()
    inside = path.is_relative_to(here) and not path.relative_to(here).as_posix().startswith("-")
    return str(path.relative_to(here)) if inside else location


def say(text: str, file: TextIO | None = None) -> None:
    """Print lines that may hold users' text, by default to standard error."""
    lines = masked_text(text).split("\n")
    print("\n".join(map(printable, lines)), file=file or sys.stderr, flush=True)


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", printable(text))


def _plain(value: Any) -> Any:
    """Python's own scalar for NumPy's, and None for what is not finite."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run a cell that begins like a formula.
        guard = "'" if value.lstrip().startswith(("=", "+", "-", "@")) else ""
        return guard + "\n".join(map(printable, value.split("\n")))
    return value if value is None or type(value) in (int, float) else setting(value)


def _text(columns: list[list[str]], right: list[bool], width: int | None) -> str:
    """Too wide a table wraps its words. Failing that, it goes on below, so no figure is cut."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.rule import Rule
    from rich.table import Table
    from rich.text import Text

    full = [max(map(cell_len, [*head.split(), *cells])) for head, *cells in columns]
    least = [
        n if flush or not width else min(n, _NARROWEST_WRAP)
        for n, flush in zip(full, right, strict=True)
    ]

    def span(block: list[int]) -> int:
        return sum(least[n] + _GAP for n in block) - _GAP

    blocks = [[0]]
    for index in range(1, len(columns)):
        if width and len(blocks[-1]) > 1 and span([*blocks[-1], index]) > width:
            blocks.append([0])
        blocks[-1].append(index)
    parts = []
    for block in blocks:
        table = Table(box=None, padding=(0, _GAP, 0, 0))
        for n in block:
            size: dict[str, Any] = (
                {"width": full[n], "justify": "right"} if right[n] else {"max_width": full[n]}
            )
            table.add_column(Text(columns[n][0]), overflow="fold", **size)
        table.add_row(*(Rule(characters="-") for _ in block))
        for row in zip(*(columns[n][1:] for n in block), strict=True):
            table.add_row(*map(Text, row))
        console = Console(width=max(width or 0, span(block)) + _GAP, height=1, legacy_windows=False)
        lines = ("".join(part.text for part in line) for line in console.render_lines(table))
        parts.append("".join(f"{line.rstrip()}\n" for line in lines))
    return "\n".join(parts)


def _markdown(columns: list[list[str]], right: list[bool]) -> str:
    head, *body = zip(*([markdown_text(cell) for cell in c] for c in columns), strict=True)
    rule = ["--:" if flush else "---" for flush in right]
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *body])


def _latex(columns: list[list[str]], right: list[bool]) -> str:
    table = str.maketrans(LATEX)

    def escaped(cell: str, figure: bool) -> str:
        text = cell.translate(table)
        return re.sub(r"(?<!\w)-(?=\d)", "$-$", text) if figure else text

    head, *body = (
        " & ".join(map(escaped, row, right)) + r" \\" for row in zip(*columns, strict=True)
    )
    begin = r"\begin{tabular}{" + "".join("r" if flush else "l" for flush in right) + "}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])
