"""The players of a report's clips, in a real browser."""

from functools import cache

import pytest
from pages import WIDTHS
from recordings import pixel, run

from rlsweep.sweep import clips

pytestmark = pytest.mark.slow

CONFIGS = {"pictures": {"length": 20}, "text": {"modes": ["ansi"]}, "none": {"modes": []}}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    @cache
    def of(kind):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(clips, "EPISODE_S", 60.0)  # A busy machine must not thin them.
            run(folder := tmp_path_factory.mktemp(kind), env_config=CONFIGS[kind])
        return folder / "report.html"

    return of


@pytest.fixture
def visit(open_page, report):
    return lambda kind, width, motion="reduce": open_page(report(kind), width, motion)


def steps_shown(player):
    sources = player.locator("img").evaluate_all("images => images.map((image) => image.src)")
    return [pixel(source.partition(",")[2])[0] for source in sources]


@WIDTHS
def test_clips_play_side_by_side_in_step_and_can_be_paused_and_replayed(visit, width):
    page = visit("pictures", width, "no-preference")
    pair = page.locator("clip-player").first
    page.wait_for_function("document.querySelector('clip-player input').value > 2")
    pair.get_by_role("button", name="Pause").click()
    step = int(pair.locator("input").input_value())
    page.wait_for_timeout(300)
    assert steps_shown(pair) == [step, step]
    ours, theirs = (image.bounding_box() for image in pair.locator("img").all())
    assert ours["y"] == theirs["y"] and ours["width"] > 150
    assert pair.locator("img").first.evaluate("image => image.naturalWidth") == 12
    pair.locator("input").fill("20")
    assert steps_shown(pair) == [20, 20]
    again = "(player) => (player.querySelector('button').click(), player.innerText)"
    assert "step 0" in pair.evaluate(again)


def test_nothing_moves_for_a_reader_who_wants_less_motion(visit):
    page = visit("pictures", 1100)
    page.wait_for_timeout(400)
    assert steps_shown(page.locator("#clips")) == [0, 0, 0]
    assert page.locator("clip-player button").all_inner_texts() == ["Play", "Play"]


@WIDTHS
def test_a_text_render_stays_text_and_keeps_its_colours(visit, width):
    player = visit("text", width).locator("clip-player").first
    player.locator("input").fill("4")
    screen = player.locator("pre").first
    assert screen.inner_text().startswith("step 4 luck") and "<img src=x" in screen.inner_text()
    colour = screen.locator("span").first.evaluate("span => span.style.backgroundColor")
    assert colour == "rgb(128, 0, 0)" and player.locator("img").count() == 0


@WIDTHS
def test_an_env_with_no_render_gets_its_actions_and_rewards(visit, width):
    charts = visit("none", width).locator("#clips .chart")
    titles = charts.locator(".role-axis-title").all_text_contents()
    assert titles == ["Step", "Action", "Step", "Reward"]
    assert charts.first.locator(".mark-symbol.role-mark path").count() == 6
