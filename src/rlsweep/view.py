"""A results folder, for use from Python."""

import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from rlsweep.analysis.across_envs import across_envs, overall_rows
from rlsweep.analysis.curves import SMOOTHING, Curves
from rlsweep.analysis.effects import effect_rows, effects, env_effects
from rlsweep.analysis.loading import variant_results
from rlsweep.analysis.masking import without_secrets
from rlsweep.analysis.ranking import top_trial
from rlsweep.analysis.scaling.families import families
from rlsweep.analysis.scaling.rows import COLUMNS, check_counts, scaling_rows
from rlsweep.analysis.selection import select
from rlsweep.analysis.table import Table
from rlsweep.analysis.traces import AXES, RETURN, SOURCES, Axis, Source
from rlsweep.analysis.variants import Row
from rlsweep.errors import InputError
from rlsweep.keywords import in_python, public, whole
from rlsweep.results.frames import StoredSweep
from rlsweep.results.store import Store
from rlsweep.running import unloading
from rlsweep.spec.names import text_of
from rlsweep.spec.python_values import Converter
from rlsweep.text.formats import Format, Output, say

if TYPE_CHECKING:
    from rlsweep.report.plot import Plot
    from rlsweep.sweep.rescoring import Rescoring

Checkpoint = Literal["best", "last"]
TABLES = ("variants", "trials", "effects", "across_envs", "scaling")
_LABELS = ("variant", "group", "verdict", "same_as", "bound", "dropped_by", "changed", "actions")


class Text(str):
    """A notebook or a prompt shows it as it prints."""

    def __repr__(self) -> str:
        return self


class Results:
    """What ``rlsweep.run`` and ``rlsweep.load`` return. Records are read when first asked for."""

    def __init__(self, stored: StoredSweep, *, selected: bool = False) -> None:
        self._stored, self._selected = without_secrets(stored), selected

    def __str__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self._html

    def __fspath__(self) -> str:
        if self._selected or self._stored.versions:
            cause = "these results are a part of a folder or join several, so no path names them."
            remedy = "Use rlsweep.load(folder), or give the file that results.export writes."
            raise InputError(self.path, cause, remedy)
        return self.path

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

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row per episode that a baseline played, or that a trial played on the test env."""
        return self._stored.scores.copy()

    @cached_property
    def matches(self) -> pd.DataFrame:
        """A row per game that a trial played against random play, a baseline or another trial."""
        return self._stored.matches.copy()

    @public
    def where(self, conditions: Mapping[str, Any] | None = None, /, **more: Any) -> "Results":
        """The trials with these settings, as in ``where(lr=3e-4, seed=[0, 1])``.

        A list gives alternatives, so a setting that is itself a list needs its own brackets.
        """
        pairs = []
        for key, given in {**(conditions or {}), **more}.items():
            several = isinstance(given, list | tuple | set | range | np.ndarray | pd.Series)
            if not len(values := given if several else [given]):
                raise InputError("where", f"{key} has no value.", "List at least one.")
            pairs += [
                f"{key}={text_of(v.item() if isinstance(v, np.generic) else v)}" for v in values
            ]
        return Results(select(self._stored, pairs), selected=True) if pairs else self

    @public
    def summary(
        self,
        of: str = "variants",
        *,
        format: str = "text",
        columns: Sequence[str] = (),
        rank_by: str | None = None,
        forecast: Sequence[int] = (),
        verbose: bool = False,
    ) -> str:
        """A table as the commands print it. As text it comes with the verdict and worst problem.

        ``of`` is ``variants``, ``trials``, ``effects``, ``across_envs`` or ``scaling``, and
        ``format`` is ``text``, ``markdown``, ``latex``, ``csv`` or ``json``. ``verbose`` adds
        every finding, in full.
        """
        from rlsweep.text import summaries

        _require_choice("of", of, TABLES, "summary()")
        _require_choice("format", format, list(Format), "summary()")
        out = io.StringIO()
        notes = out if format == Format.text else io.StringIO()
        to = Output(Format(format), out, notes, verbose, python=True)
        if (columns or rank_by) if of == "scaling" else forecast:
            cause = "only the scaling table has a forecast, and it has no columns or rank_by."
            raise InputError("summary()", cause, "Leave out what this table does not have.")
        if of == "scaling":
            summaries.show_scaling(self._stored, to, forecast)
        else:
            names = [columns] if isinstance(columns, str) else list(columns)
            getattr(summaries, f"show_{of}")(Table.of(self._stored, rank_by), to, names)
        return Text(out.getvalue().lstrip("\n"))

    @public
    def table(self, *, rank_by: str | None = None) -> pd.DataFrame:
        """A row per variant, best first within each env, with intervals and verdicts."""
        return _frame(Table.of(self._stored, rank_by).rows())

    @public
    def effects(self, *, rank_by: str | None = None) -> pd.DataFrame:
        """A row per value of each swept setting."""
        table = Table.of(self._stored, rank_by)
        return _frame(effect_rows([*effects(table), *env_effects(table)]))

    @public
    def across_envs(self, *, rank_by: str | None = None) -> pd.DataFrame:
        """A row per choice of settings, with its normalised scores over all the envs."""
        return _frame(overall_rows(across_envs(Table.of(self._stored, rank_by))))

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
        In a competitive game the default is the ``rating``.
        """
        _require_choice("x", x, AXES, "curves()")
        _require_choice("source", source, SOURCES, "curves()")
        if not isinstance(smoothing, int | float) or not 0 <= smoothing <= 1:
            cause = f"smoothing cannot be {smoothing!r}."
            raise InputError("curves()", cause, "Give a share from 0 to 1, such as 0.1.")
        curves, results = Curves(self._stored), variant_results(self._stored)
        source, column = curves.resolve(results, source, y, "curves()")
        return curves.frame(results, source, x, column, smoothing)

    def scaling(self, *, forecast: Sequence[int] = ()) -> pd.DataFrame:
        """What each worker count bought and cost. It is empty unless ``workers`` varies.

        ``forecast`` lists worker counts to forecast, in place of the default ones.
        """
        found = families(variant_results(self._stored))
        check_counts(found, forecast, "scaling()")
        rows = [row for family in found for row in scaling_rows(family, forecast)]
        return _frame(rows) if rows else pd.DataFrame(columns=list(COLUMNS))

    @public
    def plot(self, figure: str = "curves", **options: Any) -> "Plot":
        """A figure to show or to ``save``. The options are the flags of ``rlsweep plot``."""
        from rlsweep.report.plot import plot

        return plot(self._stored, figure, options)

    @public
    def report(self, *, rank_by: str | None = None) -> str:
        """Write ``report.html`` into the folder, and return where it is."""
        from rlsweep.report.page import write_report

        if self._selected:
            cause = "a report on a part of the folder would replace that on the whole."
            raise InputError("report()", cause, "Call it without where().")
        return write_report(self._stored, rank_by)

    @public
    def evaluate(
        self,
        *,
        episodes: int = 30,
        trial: str | None = None,
        checkpoint: Checkpoint = "best",
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
        sample: bool = False,
        all_trials: bool = False,
    ) -> pd.DataFrame:
        """Score a policy, by default the top trial's, on new episodes. Baselines play them too.

        ``overrides`` may change ``env_config.NAME``, ``wrappers`` and ``max_episode_steps``. With
        ``all_trials`` every finished trial plays, and the frame is like that of ``table()``.
        """
        from rlsweep.sweep.evaluate import evaluate_all, evaluate_trial

        if all_trials and trial:
            raise InputError(
                "trial and all_trials", "they cannot be combined.", "Give one of them."
            )
        folder, trial = (os.fspath(self), None) if all_trials else self._home(trial)
        with _rescoring(folder, overrides, sample, episodes, seed) as scoring:
            if all_trials:
                stored, notes = evaluate_all(scoring, checkpoint)
                rows = Table.of(stored, stored.ranked_by).rows()
            else:
                rows, notes = evaluate_trial(scoring, trial, checkpoint)
        say(in_python("\n".join(notes)))
        return _frame(rows)

    @public
    def video(
        self,
        path: str | os.PathLike[str],
        *,
        episodes: int = 3,
        trial: str | None = None,
        checkpoint: Checkpoint = "best",
        seed: int = 0,
        overrides: Mapping[str, Any] | None = None,
        sample: bool = False,
    ) -> Path:
        """Record the first episodes that ``evaluate`` plays, as ``.gif`` or ``.mp4``."""
        from rlsweep.sweep.evaluate import record_video

        (folder, trial), output = self._home(trial), Path(path).expanduser()
        with _rescoring(folder, overrides, sample, episodes, seed) as scoring:
            record_video(scoring, trial, checkpoint, output, episodes)
        return output

    @public
    def export(
        self,
        path: str | os.PathLike[str],
        *,
        trial: str | None = None,
        checkpoint: Checkpoint = "best",
        agent: str | None = None,
    ) -> Path:
        """Save a policy as an ``.onnx`` model, or as a ``.zip`` that ``load_policy`` reads."""
        from rlsweep.sweep.stored_policies import export_policy

        (folder, trial), output = self._home(trial), Path(path).expanduser()
        say("\n".join(export_policy(Store(folder), trial, checkpoint, output, agent)))
        return output

    @cached_property
    def _html(self) -> str:
        from rlsweep.text.notebook import notebook_html

        return notebook_html(self._stored)

    def _home(self, trial: str | None) -> tuple[str, str | None]:
        """A trial's folder, and its id there. None stands for that folder's top trial."""
        if trial is None and (self._selected or self._stored.versions):
            trial = top_trial(self._stored)
        store, trial = self._stored.homes.get(trial or "", (self._stored.store, trial))
        return store.folder.location, trial


@contextmanager
def _rescoring(
    folder: str, overrides: Mapping[str, Any] | None, sample: bool, episodes: int, seed: int
) -> Iterator["Rescoring"]:
    from rlsweep.sweep.rescoring import Rescoring

    counts = whole("episodes", episodes), whole("seed", seed, least=0)
    sets = (converter := Converter("overrides")).plain(overrides or {})
    if converter.objects:
        cause = "a stored env can be changed only by numbers, text, lists and dicts."
        remedy = "Give those, or put the change under `test` and run the experiment again."
        raise InputError("overrides", cause, remedy)
    with unloading():
        yield Rescoring(Store(folder), sets, sample, *counts)


def _require_choice(name: str, value: object, choices: Sequence[str], place: str) -> None:
    if value not in choices:
        remedy = f"Choose from {', '.join(choices)}."
        raise InputError(place, f"{name} cannot be {value!r}.", remedy)


def _frame(rows: list[Row]) -> pd.DataFrame:
    """A figure that no row has is still a column of numbers."""
    frame = pd.DataFrame(rows)
    empty = [name for name in frame if name not in _LABELS and frame[name].isna().all()]
    return frame.astype(dict.fromkeys(empty, float))
