"""The page names what went wrong in real, tiny runs."""

from pathlib import Path

import pytest
from pages import WIDTHS, drawn

import rlsweep

pytestmark = pytest.mark.slow

ENVS = Path(__file__).parents[1] / "data" / "misleading.py"
GROUPS = {
    "flat": {"env": "CartPole-v1", "params.lr": 1e-6},
    "stuck": {"env": f"{ENVS}:Corridor", "max_episode_steps": 40, "evaluation.greedy": True},
    "by heart": {"env": f"{ENVS}:Cards", "evaluation.env_config": {"first": 8, "count": 99}},
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("problems")
    rlsweep.run({"algorithm": "ppo", "steps": 4000, "groups": GROUPS}, out=out, in_process=True)
    return out / "report.html"


@WIDTHS
def test_a_flat_curve_a_loop_and_overfitting_are_each_named(browser, report, width):
    page = browser.new_page(viewport={"width": width, "height": 900})
    page.goto(report.as_uri())
    problems = drawn(page).locator("dt.trouble + dd")
    said, box = problems.inner_text(), problems.bounding_box()
    page.close()
    assert '"flat" has a flat learning curve' in said and "a higher learning rate" in said
    assert '"stuck" gets stuck in a loop' in said and '"by heart" is overfitting' in said
    assert "no better than a random policy" not in said
    assert box["x"] + box["width"] <= width
