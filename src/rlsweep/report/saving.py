"""What lets a saved figure stand alone: a heading, its caption, and a file name of its own."""

import re
import textwrap

from rlsweep.report.canvas import FONT_SIZE, SOFT, Figure, Spec, specification

CAPTION_WIDTH = 560
LONGEST_NAME = 60
"""In characters, so that even in Chinese a name stays within a file system's 255 bytes."""


def file_name(*parts: str | None) -> str:
    """Without an ending. Of users' text it keeps only letters and digits."""
    words = (re.findall(r"[^\W_]+", (part or "").lower()) for part in parts)
    names = ["-".join(own) for own in words if own]
    while len("-".join(names)) > LONGEST_NAME and len(longest := max(names, key=len)) > 8:
        names[names.index(longest)] = longest[:-1].rstrip("-")
    return "-".join(names)


def title(
    heading: str, caption: str, width: float = CAPTION_WIDTH, font_size: float = FONT_SIZE
) -> Spec | None:
    """A chart's title, with the caption in lines as wide as the chart."""
    lines = textwrap.wrap(caption, int(width / (0.52 * font_size)))
    if heading:
        style = {"subtitleColor": SOFT, "subtitleFontSize": font_size, "offset": 10}
        return {"text": heading, "subtitle": lines, **style}
    style = {"color": SOFT, "fontWeight": 400, "fontSize": font_size, "offset": 10}
    return {"text": lines, "orient": "bottom", **style} if lines else None


def heading(sweep: str, name: str, scope: str = "") -> str:
    return f"{sweep}: {name[:1].upper()}{name[1:]}" + f" ({scope})" * bool(scope)


def page_document(sweep: str, figure: Figure, section: str, taken: set[str]) -> Spec:
    """Its Vega-Lite, with ``usermeta`` for the save buttons. Its file's name joins ``taken``."""
    kind = figure.name or section
    name = plain = file_name(sweep, kind, figure.scope)
    number = 1
    while name in taken:
        name = f"{plain}-{(number := number + 1)}"
    taken.add(name)
    saved = {"file": name, "title": title(heading(sweep, kind, figure.scope), figure.note)}
    return specification(figure) | {"usermeta": saved}
