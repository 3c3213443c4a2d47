"""Rows as text, CSV, JSON, Markdown or LaTeX. In each, what users wrote stays plain text."""

import csv
import io
import json
import math
import re
import shutil
import sys
import textwrap
import unicodedata
from enum import StrEnum
from typing import Any

from rich.cells import cell_len, chop_cells

from rlsweep.analysis.wording import all_figures, cell_text, setting

Rows = list[dict[str, Any]]
GAP = "  "
NARROWEST_WRAP = 14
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
}


class Format(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


def print_rows(rows: Rows, format: Format) -> None:
    """Print to standard output. On a terminal, text is fitted to its width; nothing is cut."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    sys.stdout.write(render(rows, format, width))
    sys.stdout.flush()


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


def _markdown(columns: list[list[str]], right: list[bool]) -> str:
    head, *body = zip(*([markdown_text(cell) for cell in c] for c in columns), strict=True)
    rule = ["--:" if flush else "---" for flush in right]
    return "".join(f"| {' | '.join(row)} |\n" for row in [head, rule, *body])


def _latex(columns: list[list[str]], right: list[bool]) -> str:
    table = str.maketrans(LATEX)
    head, *body = (
        " & ".join(cell.translate(table) for cell in row) + r" \\"
        for row in zip(*columns, strict=True)
    )
    begin = r"\begin{tabular}{" + "".join("r" if flush else "l" for flush in right) + "}"
    return "\n".join([begin, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", ""])


def _text(columns: list[list[str]], right: list[bool], width: int | None) -> str:
    """Too wide a table wraps its words; failing that, it goes on in blocks below."""
    full = [max(map(cell_len, [*column[0].split(), *column[1:]])) for column in columns]
    if width is None:
        return _block(columns, right, full)
    least = [
        max(map(cell_len, [*_words(column[0]), *column[1:]]))
        if flush
        else min(size, NARROWEST_WRAP)
        for column, flush, size in zip(columns, right, full, strict=True)
    ]
    blocks = [[0]]
    for index in range(1, len(columns)):
        if len(blocks[-1]) > 1 and _span([least[n] for n in [*blocks[-1], index]]) > width:
            blocks.append([0])
        blocks[-1].append(index)
    parts = []
    for block in blocks:
        sizes = {n: full[n] for n in block}
        while _span(list(sizes.values())) > width and any(sizes[n] > least[n] for n in block):
            # Headings of figures give way first, then the widest words.
            sizes[max((right[n], sizes[n], n) for n in block if sizes[n] > least[n])[2]] -= 1
        chosen = [columns[n] for n in block], [right[n] for n in block]
        parts.append(_block(*chosen, list(sizes.values())))
    return "\n".join(parts)


def _span(sizes: list[int]) -> int:
    return sum(sizes) + len(GAP) * (len(sizes) - 1)


def _words(heading: str) -> list[str]:
    return re.sub(r"([_.])", r"\1 ", heading).split()


def _wrap(text: str, size: int) -> list[str]:
    if cell_len(text) <= size:
        return [text]
    lines = textwrap.wrap(text, size, break_on_hyphens=False, break_long_words=False)
    return [piece for line in lines for piece in chop_cells(line, size)]


def _block(columns: list[list[str]], right: list[bool], sizes: list[int]) -> str:
    def lines(cells: list[list[str]], *, bottom: bool = False) -> list[str]:
        height = max(map(len, cells))
        padded = []
        for cell, flush, size in zip(cells, right, sizes, strict=True):
            blank = [""] * (height - len(cell))
            fills = [
                (t, " " * (size - cell_len(t))) for t in (blank + cell if bottom else cell + blank)
            ]
            padded.append([fill + text if flush else text + fill for text, fill in fills])
        return [GAP.join(parts).rstrip() for parts in zip(*padded, strict=True)]

    head, *body = zip(*columns, strict=True)
    headings = [
        _wrap(
            text if all(cell_len(w) <= size for w in text.split()) else " ".join(_words(text)), size
        )
        for text, size in zip(head, sizes, strict=True)
    ]
    out = [*lines(headings, bottom=True), GAP.join("-" * size for size in sizes)]
    for row in body:
        out += lines([_wrap(text, size) for text, size in zip(row, sizes, strict=True)])
    return "\n".join(out) + "\n"
