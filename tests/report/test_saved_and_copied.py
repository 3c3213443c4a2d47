"""What a reader takes away from the page: its first sentence, saved figures and variants' YAML."""

import math
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from pages import WIDTHS, drawn
from synthetic import MARKUP

import rlsweep
from rlsweep import running
from rlsweep.analysis.table import Table
from rlsweep.planning.trials import trials_of
from rlsweep.report.page import write_report
from rlsweep.report.plot import FIGURES, plot
from rlsweep.report.saving import file_name
from rlsweep.results.store import Store
from rlsweep.results.trust import trusted_env
from rlsweep.results.versions import open_sweeps

pytestmark = pytest.mark.slow

DATA = Path(__file__).parents[1] / "data"
SHOP = """\
import gymnasium as gym, numpy as np

class Shop(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, prices, limit, label, token):
        self.prices, self.limit = prices, limit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.random(1, np.float32), {}

    def step(self, action):
        paid = min(self.limit, self.prices.get(int(action), 0.0))
        return np.zeros(1, np.float32), paid, True, False, {}

def buy(observation):
    return 1
"""
EXPERIMENT = """\
env: shop.py:Shop
env_config: {prices: {1: 1.0e-5}, limit: .inf, label: "no: </pre> é, \\n[1]", token: swordfish}
steps: 64
seeds: [3]
num_envs: 2
params: {steps_per_round: 32, hiddens: [2]}
evaluation: {episodes: 1, final_episodes: 2}
baselines: {buy: shop.py:buy}
groups:
  chosen: {}
  dqn: {algorithm: dqn, sweep: {steps: [64, 96]}}
"""


def visible_text(svg):
    """Text of no size is in the file, but not in the picture."""
    found = ElementTree.fromstring(svg).iterfind(".//{*}text")
    shown = (e for e in found if float(e.get("font-size").removesuffix("px")) >= 6)
    return [" ".join(e.itertext()) for e in shown if e.get("opacity") != "0"]


def numbers(spec):
    """Those that a figure writes on its cells or bars."""
    rows = (row for rows in spec["datasets"].values() for row in rows)
    return [row["text"].replace("\n", " ") for row in rows if "ink" in row or "share" in row]


def sweep_for(name):
    if name in ("rating", "cross-table", "sides"):
        return "game"
    return "search" if name.startswith(("search", "importance")) else "everything"


KEYS = {
    "speedup": ["The grey line is"],
    "time-split": ["sampling", "learning"],
    "ranking": ["best", "ticks single seeds"],
    "sides": ["win", "loss"],
    "outcomes": ["miss"],
    "search-progress": ["finalist", "stopped early"],
    "search-settings": ["finalist", "stopped early"],
    "importance": ["may be chance"],
    "heatmap": ["Final return", "Darker is better"],
}


@pytest.mark.parametrize("name", FIGURES)
def test_a_plotted_figure_has_its_heading_key_caption_and_numbers(sweeps, tmp_path, name):
    stored = sweeps[sweep_for(name)]
    figure = plot(stored, name, {})
    texts = visible_text(figure.save(tmp_path / "figure.svg").read_text())
    whole = " ".join(texts)
    assert f"{stored.sweep.name}: {name.replace('-', ' ').capitalize()}" in whole
    assert "".join(figure.caption.split()) in "".join(whole.split())
    assert [word for word in KEYS.get(name, []) if word not in whole.lower() + whole] == []
    assert set(numbers(figure.spec)) <= set(texts)
    assert bool(numbers(figure.spec)) == (name in ("heatmap", "cross-table", "importance"))
    assert figure.name.endswith(name)


def test_file_names_are_safe_and_tell_figures_apart(sweeps):
    assert file_name("../My sweep/é", "heatmap", None) == "my-sweep-é-heatmap"
    assert len(file_name("表" * 300, "search-progress", "表" * 300).encode()) < 250
    choices = [{}, {"y": "episode_length"}, {"x": "wall_time_s"}, {"by": "lr"}]
    assert len({plot(sweeps["grid"], "curves", options).name for options in choices}) == 4


@pytest.fixture
def visit(open_page, sweeps):
    def unfolded(name, width=1100):
        page = open_page(write_report(sweeps[name]), width)
        page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
        return drawn(page)

    return unfolded


def saved(page, figure, kind="SVG"):
    with page.expect_download() as download:
        figure.get_by_role("button", name=kind).click()
    return download.value.suggested_filename, Path(download.value.path()).read_bytes()


@pytest.mark.parametrize(
    ("name", "width"), [("everything", 1100), ("search", 1100), ("game", 390), ("grid", 390)]
)
def test_a_figure_saved_from_the_page_says_all_that_it_does_there(visit, sweeps, name, width):
    page, names = visit(name, width), []
    for figure in page.locator("figure:has(.save)").all():
        file, svg = saved(page, figure)
        names.append(file)
        whole = "".join("".join(visible_text(svg)).split())
        wanted = figure.locator(".role-legend-label text, .role-mark text").all_text_contents()
        wanted += [figure.locator("figcaption").text_content().rpartition("Save as")[0]]
        wanted += [sweeps[name].sweep.name, *figure.locator("h3").all_text_contents()]
        # Long names are cut short, the sooner on a phone.
        assert [t for t in wanted if "".join(t.removesuffix("…").split())[:25] not in whole] == []
    assert len(set(names)) == len(names) > 2
    assert saved(page, figure, "PNG")[0] == file.replace(".svg", ".png")


def test_saved_curves_have_a_key_and_a_name_for_each_view(visit):
    page, names = visit("grid"), []
    figure = page.locator("#explorer figure")
    for name, value in [
        ("band", "se"),
        ("figure", "training episode_length"),
        ("axis", "wall_time_s"),
    ]:
        page.locator(f"#explorer [name={name}]").select_option(value)
        file, svg = saved(page, figure)
        names.append(file)
        picked = page.locator("#explorer .choices label:has(:checked)").all_inner_texts()
        assert len(picked) == 4 and set(picked) <= set(visible_text(svg))
        assert "Band: standard error" in " ".join(visible_text(svg))
    assert names == [
        "made-up-training-episode-return.svg",
        "made-up-training-episode-length.svg",
        "made-up-training-episode-length-wall-time-s.svg",
    ]


@WIDTHS
def test_the_first_screen_says_which_setting_mattered(visit, width):
    first = visit("grid", width).locator("#answer > *").first
    assert first.inner_text().startswith("For final return, lr mattered (worse at 3e-05)")
    assert first.bounding_box()["y"] + first.bounding_box()["height"] < 300


def copied(browser, stored, width, clipboard=True):
    """Each variant's YAML, as it is pasted after a click on its button."""
    page = browser.new_page(viewport={"width": width, "height": 900})
    if not clipboard:
        page.add_init_script("delete Navigator.prototype.clipboard")
    page.goto(Path(write_report(stored)).as_uri())
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.evaluate("document.querySelectorAll('#settings details').forEach((d) => (d.open = true))")
    found, box = {}, page.locator("textarea")
    for variant in page.locator("#settings .yaml").all():
        variant.get_by_role("button", name="Copy").click()
        variant.get_by_role("button", name="Copied").wait_for()
        box.fill("")
        box.press("ControlOrMeta+V")
        found[variant.locator("summary").inner_text()] = box.input_value()
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.close()
    return found


def test_each_copied_variant_trains_the_same_trial(browser, tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "e.yaml").write_text(EXPERIMENT, encoding="utf-8")
    first = rlsweep.run(tmp_path / "e.yaml", out=tmp_path / "out", in_process=True).trials
    copies = copied(browser, open_sweeps([tmp_path / "out"]), 390, clipboard=False)
    assert set(copies) == set(first["variant"]) and len(copies) == 3
    same = ["trial", "seed", "fingerprint", "final_return"]
    for number, (name, text) in enumerate(copies.items()):
        assert "swordfish" not in text and text.startswith("# Fill in each secret")
        file = tmp_path / f"copy-{number}.yaml"
        file.write_text(text.replace("'***'", "swordfish"), encoding="utf-8")
        again = rlsweep.run(file, out=tmp_path / file.stem, in_process=True)
        assert again.trials[same].values.tolist() == (
            first[first["variant"] == name][same].values.tolist()
        )
        assert "buy" in again.table()["variant"].tolist()


def test_a_stored_env_gets_its_arguments_as_they_were_written(tmp_path):
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "e.yaml").write_text(EXPERIMENT, encoding="utf-8")
    rlsweep.run(tmp_path / "e.yaml", out=tmp_path / "out", in_process=True)
    [key] = (sweep := (store := Store(tmp_path / "out")).sweep()).envs
    config = trusted_env(store, sweep, key).factory.config
    assert (config["prices"], config["limit"]) == ({1: 1e-5}, math.inf)


@pytest.mark.parametrize("folder", ["format-1-engines", "format-1-search", "format-2", "format-3"])
def test_a_copy_from_an_older_folder_plans_the_same_trials(browser, tmp_path, folder):
    stored = open_sweeps([shutil.copytree(DATA / folder, tmp_path / "old")])
    copies = copied(browser, stored, 1100)
    assert set(copies) == set(stored.variants)
    for name, text in copies.items():
        (tmp_path / "copy.yaml").write_text(text)
        plan, _ = running.prepare(tmp_path / "copy.yaml", None, tmp_path / "new")
        old = [trial for trial in stored.sweep.trials if trial.variant.name == name]
        written = old[0].variant.settings | {"engine": old[0].variant.engine}
        assert plan.variants[0].settings.as_written().items() >= written.items()
        # A candidate's id also holds how the search scored it.
        if old[0].variant.phase != "search":
            assert [trial.id for trial in trials_of(plan.variants)] == [trial.id for trial in old]


def test_every_variant_has_its_yaml_whatever_its_name(browser, sweeps):
    copies = copied(browser, sweeps["game"], 1100)
    assert set(copies) == {result.name for result in Table.of(sweeps["game"]).results}
    assert any(MARKUP in name for name in copies)
