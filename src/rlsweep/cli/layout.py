"""Columns of text, fitted to a width without cutting anything."""

import re
import textwrap

from rich.cells import cell_len, chop_cells

GAP = "  "
NARROWEST_WRAP = 14


def lay_out(columns: list[list[str]], right: list[bool], width: int | None) -> str:
    """Each column begins with its heading; those of figures are flush ``right``.

    Too wide a table wraps its words; failing that, it goes on in blocks below.
    """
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
