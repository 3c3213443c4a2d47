import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import altair as alt
import pytest
from synthetic import Variant, grid, write_sweep

from rlsweep.analysis.table import Table
from rlsweep.errors import InputError
from rlsweep.report import overlay_charts
from rlsweep.report.baseline_charts import flat_lines, shared_baselines
from rlsweep.report.canvas import PALETTE, Subject, specification
from rlsweep.report.explorer import explorer_data
from rlsweep.report.plot import FIGURES, plot

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_is_valid_and_can_be_saved(sweeps, tmp_path, name):
    stored = sweeps["search" if name.startswith(("search", "importance")) else "everything"]
    stored = sweeps["game"] if name in ("rating", "cross-table", "sides") else stored
    plot(stored, name, {}).save(tmp_path / "figure.svg")
    drawn = (tmp_path / "figure.svg").read_text()
    assert re.search(r"role-mark[^>]*><" + ("line" if name == "sides" else "path"), drawn)
    assert "<img" not in drawn
    assert not re.search(r">1e\+\d<", drawn)
    document = specification(FIGURES[name][0](Subject(Table.of(stored)))[0])
    alt.Root.validate(json.loads(json.dumps(document)))


def test_a_curve_of_one_point_shows_the_band_that_its_caption_names(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", seeds=(0, 1)), Variant("b", seeds=(0, 1, 2))])
    bars = 'stroke-width="5"'
    many = plot(stored, "curves", {})
    assert "(n = 2 to 3)" in many.caption and "Thin lines" in many.caption
    assert bars not in many.save(tmp_path / "many.svg").read_text()
    stored = write_sweep(tmp_path / "one", [Variant("a", episodes=1)])
    one = plot(stored, "curves", {})
    assert "(n = 5)" in one.caption and "Thin lines" not in one.caption
    assert one.save(tmp_path / "one.svg").read_text().count(bars) == 1


def test_a_band_never_passes_the_highest_seed(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", spread=60, seeds=(0, 1))])
    subject = Subject(Table.of(stored), band="ci")
    curve = subject.curves.curve(subject.table.results, "training", "env_steps")
    datasets = specification(overlay_charts.curves(subject)[0])["datasets"].values()
    tops = [row["high"] for rows in datasets for row in rows if "high" in row]
    assert max(tops) == pytest.approx(curve.heights.max(), rel=1e-4)
    assert curve.band("ci")[1].max() > 1.1 * max(tops)


def test_the_page_and_a_saved_figure_draw_curves_with_one_description(sweeps):
    subject = Subject(Table.of(sweeps["real"]))
    explorer = explorer_data(subject)
    alt.Root.validate(explorer["chart"])
    [saved] = specification(overlay_charts.curves(subject)[0])["concat"]

    def marks(chart, view):
        described = [(layer["mark"], layer["transform"]) for layer in chart["layer"]]
        return [json.dumps(layer).replace(view, "view") for layer in described]

    assert marks(saved, "view_0") == marks(explorer["chart"], "view")[: len(saved["layer"])]


@pytest.mark.parametrize(("target", "marked"), [(250, True), (2000, False), (None, False)])
def test_a_target_is_marked_unless_it_would_flatten_the_curves(tmp_path, target, marked):
    stored = write_sweep(tmp_path, [Variant("a", seeds=(0,), target=target)])
    plot(stored, "curves", {}).save(tmp_path / "figure.svg")
    texts = re.findall(r">([^<]+)</text>", (tmp_path / "figure.svg").read_text())
    assert ("target" in texts, "250" in texts, "a" in texts) == (marked, marked, True)


FEW = {"seeds": (0, 1), "episodes": 30}


def drawn(stored, tmp_path, figure="curves", **options):
    return ElementTree.parse(plot(stored, figure, options).save(tmp_path / "figure.svg")).getroot()


def texts(svg):
    return [element.text for element in svg.iterfind(".//{*}text") if element.text]


def place(element):
    found = re.match(r"translate\((.+?),(.+?)\)", element.get("transform"))
    return float(found[1]), float(found[2])


def dashed(svg):
    return [e for e in svg.iterfind(".//{*}line") if e.get("stroke-dasharray") == "6,3"]


def test_each_env_has_a_panel_and_settings_keep_their_colour(tmp_path):
    levels = {"A": {"ppo": 200, "dqn": 100}, "B": {"ppo": 1000, "dqn": 2000}}
    variants = [
        Variant(f"{a} env={env}", level, env=env, algorithm=a, swept={"env": env}, **FEW)
        for env, own in levels.items()
        for a, level in own.items()
    ]
    stored = write_sweep(tmp_path / "sweep", variants)
    svg = drawn(stored, tmp_path, label={"dqn": "DQN"})
    words = ("A", "B", "ppo", "DQN", "Training return")
    assert [texts(svg).count(word) for word in words] == [1] * len(words)
    means = [
        e for e in svg.iterfind(".//{*}path") if e.get("stroke-dasharray") and "," in e.get("d")
    ]
    ends = [
        (e.get("stroke"), float(e.get("d").split(",")[-1])) for e in means if len(e.get("d")) > 99
    ]
    highest = [min(panel, key=lambda end: end[1])[0] for panel in (ends[:2], ends[2:])]
    assert highest == PALETTE[:2]
    bars = plot(stored, "across-envs", {}).spec["datasets"].values()
    colours = {(row["name"], row["colour"]) for rows in bars for row in rows}
    assert colours == {("ppo", PALETTE[0]), ("dqn", PALETTE[1])}


def test_panels_by_a_setting_share_the_y_axis_and_say_what_is_unfinished(tmp_path):
    variants = grid([1e-4, 1e-3], [1, 4], **FEW)
    variants[0] = replace(variants[0], statuses=dict.fromkeys((0, 1), "interrupted"))
    shown = texts(drawn(write_sweep(tmp_path / "sweep", variants), tmp_path, panels="lr"))
    once = ["lr=0.0001", "lr=0.001", "ppo num_epochs=1", "ppo num_epochs=1 (unfinished)"]
    assert [shown.count(word) for word in once] == [1] * len(once)
    assert shown.count("200") == 2


@pytest.fixture(scope="module")
def with_rules(tmp_path_factory):
    rules = {"far ahead": 900, "rule": 150, "twin": 149, "random": -5000}
    variant = Variant("a", baselines=rules, target=None, **FEW)
    return write_sweep(tmp_path_factory.mktemp("rules"), [variant])


def test_baselines_are_lines_at_their_scores_with_labels_apart(with_rules, tmp_path):
    svg = drawn(with_rules, tmp_path, label={"rule": "(s, S)"})
    ahead, rule, twin = sorted(place(line)[1] for line in dashed(svg))
    assert (rule - ahead) / (twin - rule) == pytest.approx(750, rel=1e-3)
    at = {e.text: place(e)[1] for e in svg.iterfind(".//{*}text")}
    assert at["far ahead"] < at["(s, S)"] < at["twin"] - 12 < at["random ↓ -5,000"] - 24
    explorer = explorer_data(Subject(Table.of(with_rules)))
    assert [line["y"] for line in explorer["figures"][0]["scopes"][0]["lines"]] == [
        900,
        150,
        149,
        -5000,
    ]


def test_baselines_are_in_the_ranking_chart(with_rules, tmp_path):
    svg = drawn(with_rules, tmp_path, "ranking")
    assert len(dashed(svg)) == 3
    assert {"far ahead", "rule", "twin"} <= set(texts(svg))
    assert "Random play is off the scale, at -5,000" in plot(with_rules, "ranking", {}).caption


def test_a_baseline_is_drawn_only_where_it_compares(with_rules):
    table = Table.of(with_rules)
    [result] = table.results
    assert not flat_lines(table, [result], "training", "entropy")
    assert not shared_baselines(table, [result], "auc")
    trained_elsewhere = result.variant.model_copy(
        update={"env_key": "shaped", "scoring_env_key": result.variant.env_key}
    )
    results = [replace(result, variant=trained_elsewhere)]
    assert not flat_lines(table, results, "training", "episode_return")
    assert len(flat_lines(table, results, "evaluation", "episode_return")) == 4


def test_a_notebook_gets_a_picture_and_python_values_are_options(with_rules):
    options = {"size": (300, 200), "smoothing": 0, "x": "wall_time_s"}
    figure = plot(with_rules, "curves", options)
    png, shown = figure._repr_png_()
    assert (png[:4], shown) == (b"\x89PNG", {"width": 300})
    assert "averages" not in figure.caption
    for bad, said in [({"smothing": 0}, "mean smoothing"), ({"font_size": 0}, "4 to 48")]:
        with pytest.raises(InputError, match=said):
            plot(with_rules, "curves", bad)
