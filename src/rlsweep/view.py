"""A results folder, for use from Python."""

from collections.abc import Sequence
from functools import cached_property

import pandas as pd

from rlsweep.analysis.curves import SMOOTHING, Curves
from rlsweep.analysis.masking import without_secrets
from rlsweep.analysis.scaling.families import families
from rlsweep.analysis.scaling.rows import COLUMNS, check_counts, scaling_rows
from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import AXES, RETURN, SOURCES, Axis, Source
from rlsweep.analysis.variants import Row, variant_results
from rlsweep.errors import InputError
from rlsweep.results.frames import StoredSweep

_LABELS = ("variant", "group", "verdict", "same_as", "bound", "dropped_by", "changed", "actions")


class Results:
    """What ``rlsweep.run`` and ``rlsweep.load`` return. Records are read when first asked for."""

    def __init__(self, stored: StoredSweep) -> None:
        self._stored = without_secrets(stored)

    def __repr__(self) -> str:
        statuses = self.trials["status"].value_counts().items() if len(self.trials) else []
        counts = ", ".join(f"{count} {status}" for status, count in statuses)
        return f"<Results at {self.path!r}: {counts or 'no trials'}>"

    @property
    def path(self) -> str:
        """The folder, or its ``s3://`` URI."""
        return self._stored.store.folder.location

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A row per trial."""
        return self._stored.trials.copy()

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row per training episode."""
        return self._stored.rows("episodes")

    @cached_property
    def iterations(self) -> pd.DataFrame:
        """A row per progress report."""
        return self._stored.rows("iterations")

    @cached_property
    def evaluations(self) -> pd.DataFrame:
        """A row per evaluation episode."""
        return self._stored.rows("evaluations")

    def table(self, *, rank_by: str | None = None) -> pd.DataFrame:
        """A row per variant, best first within each env, with intervals and verdicts."""
        return _frame(Table.of(self._stored, rank_by).rows())

    def curves(
        self,
        *,
        x: Axis = "env_steps",
        source: Source = "training",
        y: str = RETURN,
        smoothing: float = SMOOTHING,
    ) -> pd.DataFrame:
        """Each variant's mean ``y`` over seeds along ``x``, with its pointwise 95% interval.

        In training, a point averages the steps before it, at most ``smoothing`` of the run.
        """
        for name, value, choices in (("x", x, AXES), ("source", source, SOURCES)):
            if value not in choices:
                remedy = f"Choose from {', '.join(choices)}."
                raise InputError("curves()", f"{name} cannot be {value!r}.", remedy)
        if not isinstance(smoothing, int | float) or not 0 <= smoothing <= 1:
            cause = f"smoothing cannot be {smoothing!r}."
            raise InputError("curves()", cause, "Give a share from 0 to 1, such as 0.1.")
        curves, results = Curves(self._stored), variant_results(self._stored)
        column = curves.resolve(results, source, y, "curves()")
        return curves.frame(results, source, x, column, smoothing)

    def scaling(self, *, forecast: Sequence[int] = ()) -> pd.DataFrame:
        """What each worker count bought and cost. It is empty unless ``workers`` varies.

        ``forecast`` lists worker counts to forecast, in place of the default ones.
        """
        found = families(variant_results(self._stored))
        check_counts(found, forecast, "scaling()")
        rows = [row for family in found for row in scaling_rows(family, forecast)]
        return _frame(rows) if rows else pd.DataFrame(columns=list(COLUMNS))

    def report(self) -> str:
        """Write ``report.html`` into the folder, and return where it is."""
        from rlsweep.report.page import write_report

        return write_report(self._stored)


def _frame(rows: list[Row]) -> pd.DataFrame:
    """A figure that no row has is still a column of numbers."""
    frame = pd.DataFrame(rows)
    empty = [name for name in frame if name not in _LABELS and frame[name].isna().all()]
    return frame.astype(dict.fromkeys(empty, float))
