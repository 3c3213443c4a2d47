"""A conclusion as data, and the one place where it becomes a sentence."""

import string
from collections.abc import Callable
from functools import cached_property
from typing import Any

from rlsweep.analysis import wording
from rlsweep.analysis.variants import VariantResults, figure

_FORMATS: dict[str, Callable[[Any], str]] = {
    "number": wording.number,
    "percent": wording.percent,
    "times": wording.times,
    "duration": wording.duration,
    "metric": wording.metric_name,
    "quoted": wording.quoted,
    "names": lambda names: wording.listing([wording.quoted(name) for name in names], 3),
    "list": lambda items: wording.listing([str(item) for item in items], 6),
}


class Finding:
    """Code goes by ``kind``, ``subjects`` and ``figures``. Only people read ``text``.

    ``template`` is a format string over the figures, so users' text is never part of it:

    - ``{best}`` is a variant's name, or some names of a list of variants;
    - ``{best:auc}`` is its figure in a column, and ``{best:workers}`` its name and worker count;
    - ``{n:#seed}`` is a count with its noun, and ``{x:percent}`` one of ``_FORMATS``.

    ``advice`` names the setting to change, if there is one.
    """

    def __init__(self, kind: str, template: str, advice: str = "", /, **figures: Any) -> None:
        self.kind, self.advice, self.figures = kind, advice, figures
        self._template = template

    @property
    def subjects(self) -> list[VariantResults]:
        """Every variant that it is about, also those that the sentence only counts."""
        values = (value if isinstance(value, list) else [value] for value in self.figures.values())
        return [item for items in values for item in items if isinstance(item, VariantResults)]

    @cached_property
    def text(self) -> str:
        return _Formatter().vformat(self._template, (), self.figures)

    def extended(self, before: str = "", after: str = "", **figures: Any) -> "Finding":
        template = before + self._template + after
        return Finding(self.kind, template, self.advice, **self.figures, **figures)

    def __str__(self) -> str:
        return f"{self.text} {self.advice}".strip()


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, VariantResults):
            name = wording.quoted(value.name)
            if format_spec == "workers":
                return f"{name} ({wording.counted(value.variant.workers, 'worker')})"
            return figure(value, format_spec) if format_spec else name
        if isinstance(value, list) and not format_spec:
            return _FORMATS["names"]([result.name for result in value])
        if format_spec.startswith("#"):
            return wording.counted(value, format_spec[1:])
        return (
            _FORMATS[format_spec](value) if format_spec in _FORMATS else format(value, format_spec)
        )
