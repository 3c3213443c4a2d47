"""A conclusion as data, and the one place where it becomes a sentence."""

import string
from collections.abc import Callable, Sequence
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

    ``advice`` names the setting to change, if there is one. Of several, the first stands alone.
    """

    def __init__(
        self, kind: str, template: str, advice: str | Sequence[str] = "", /, **figures: Any
    ) -> None:
        self.kind, self.figures = kind, figures
        self._advice = [advice] if isinstance(advice, str) else list(advice)
        self.advice, self.first_advice = " ".join(self._advice), self._advice[0]
        self._scope, self._template = "", template

    @property
    def subjects(self) -> list[VariantResults]:
        """Every variant that it is about, also those that the sentence only counts."""
        values = (value if isinstance(value, list) else [value] for value in self.figures.values())
        return [item for items in values for item in items if isinstance(item, VariantResults)]

    @cached_property
    def text(self) -> str:
        return self.reworded(self._template)

    def reworded(self, template: str, **more: Any) -> str:
        """In other words, after those that say where it holds."""
        return _Formatter().vformat(self._scope + template, (), self.figures | more)

    def extended(self, before: str = "", after: str = "", **figures: Any) -> "Finding":
        """``before`` says where it holds, such as on which env."""
        found = Finding(self.kind, self._template + after, self._advice, **self.figures, **figures)
        found._scope = before + self._scope
        return found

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
