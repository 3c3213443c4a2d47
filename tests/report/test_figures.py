import json
import re

import altair as alt
import pytest
from synthetic import Variant, write_sweep

from rlsweep.analysis.table import Table
from rlsweep.report import curve_charts
from rlsweep.report.canvas import Subject, specification
from rlsweep.report.explorer import explorer_data
from rlsweep.report.plot import FIGURES, PlotOptions, save_figure

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_is_valid_and_can_be_saved(sweeps, tmp_path, name):
    stored = sweeps["search" if name.startswith(("search", "importance")) else "everything"]
    save_figure(stored, name, tmp_path / "figure.svg", PlotOptions())
    drawn = (tmp_path / "figure.svg").read_text()
    assert re.search(r"role-mark[^>]*><path", drawn)
    assert "<img" not in drawn
    assert not re.search(r">1e\+\d<", drawn)
    document = specification(FIGURES[name][0](Subject(Table.of(stored)))[0])
    alt.Root.validate(json.loads(json.dumps(document)))


def test_a_band_never_passes_the_highest_seed(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", spread=60, seeds=(0, 1))])
    subject = Subject(Table.of(stored), band="ci")
    curve = subject.curves.curve(subject.table.results, "training", "env_steps")
    datasets = specification(curve_charts.curves(subject)[0])["datasets"].values()
    tops = [row["high"] for rows in datasets for row in rows if "high" in row]
    assert max(tops) == pytest.approx(curve.heights.max(), rel=1e-4)
    assert curve.band("ci")[1].max() > 1.1 * max(tops)


def test_the_page_and_a_saved_figure_draw_curves_with_one_description(sweeps):
    subject = Subject(Table.of(sweeps["real"]))
    explorer = explorer_data(subject)
    alt.Root.validate(explorer["chart"])
    [saved] = specification(curve_charts.curves(subject)[0])["concat"]

    def marks(chart, view):
        described = [(layer["mark"], layer["transform"]) for layer in chart["layer"]]
        return [json.dumps(layer).replace(view, "view") for layer in described]

    assert marks(saved, "view_0") == marks(explorer["chart"], "view")[: len(saved["layer"])]


@pytest.mark.parametrize(("target", "marked"), [(250, True), (2000, False), (None, False)])
def test_a_target_is_marked_unless_it_would_flatten_the_curves(tmp_path, target, marked):
    stored = write_sweep(tmp_path, [Variant("a", seeds=(0,), target=target)])
    save_figure(stored, "curves", tmp_path / "figure.svg", PlotOptions())
    texts = re.findall(r">([^<]+)</text>", (tmp_path / "figure.svg").read_text())
    assert ("target" in texts, "250" in texts, "a" in texts) == (marked, marked, True)
