"""The live page in a real browser."""

import signal
import subprocess
from dataclasses import replace

import pytest
from commands import RLSWEEP, write_experiment
from pages import WIDTHS, column, control, drawn, readout
from synthetic import grid, write_sweep

import rlsweep
from rlsweep.report import live

pytestmark = pytest.mark.slow


@pytest.fixture
def page(browser, monkeypatch):
    monkeypatch.setattr(live, "REST", 0)
    page, problems = browser.new_page(viewport={"width": 1100, "height": 700}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on(
        "console",
        lambda said: said.type == "error" and "net::" not in said.text and problems.append(said),
    )
    yield page
    page.close()
    assert problems == []


def zoom(page):
    return [control(page, end).inner_text() for end in ("fromText", "toText")]


def top(locator):
    return pytest.approx(locator.bounding_box()["y"], abs=1.5)


def test_a_curve_grows_during_a_real_run_and_keeps_the_zoom_picks_and_scroll(page, tmp_path):
    settings = {"env": "CartPole-v1", "steps": "100M", "seeds": 1, "workers": 0}
    file = write_experiment(tmp_path / "long.yaml", **settings, sweep={"params.lr": [3e-4, 1e-3]})
    command = [*RLSWEEP, "run", file, "--in-process", "--out", tmp_path / "out"]
    with rlsweep.watch(tmp_path / "out") as watching:
        page.goto(watching.url)
        page.get_by_text("No results yet.").wait_for()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            try:
                page.get_by_text("Trials: 1 running and 1 pending", exact=True).wait_for()
                page.locator("#readout").get_by_text("(running)").wait_for()
                control(page, "to").fill("60")
                control(page, "none").click()
                chart = page.locator("#explorer .chart")
                chart.evaluate("element => element.scrollIntoView()")
                before, end = (zoom(drawn(page)), top(chart)), control(page, "to").input_value()
                page.wait_for_function(f"document.forms.explorer.to.value < {end}")
                assert (zoom(drawn(page)), chart.bounding_box()["y"]) == before
                assert page.locator(".choices input:visible:checked").count() == 0
                control(page, "all").click()
                control(page, "whole").click()
                last = control(page, "atText").inner_text()
                control(page, "atText").filter(has_not_text=last).wait_for()
                page.locator("#progress .state").get_by_text(" left").wait_for()
            finally:
                run.send_signal(signal.SIGINT)
            assert f"rlsweep watch {tmp_path / 'out'}\n" in run.communicate()[1]
        page.get_by_text("No run is using this folder.").wait_for()
        page.locator("#readout").get_by_text("(unfinished)").wait_for()
    page.get_by_role("alert").get_by_text("watch has stopped").wait_for()
    assert page.locator("#explorer .chart svg").count() == 1


@WIDTHS
def test_new_results_reorder_the_page_and_undo_nothing_that_the_reader_did(page, tmp_path, width):
    variants = grid([3e-5, 3e-4, 1e-3], [1, 10], seeds=(0, 1, 2), episodes=40)
    early = [replace(v, level=500 - v.level, statuses={2: "pending"}) for v in variants[:4]]
    write_sweep(tmp_path, early)
    page.set_viewport_size({"width": width, "height": 700})
    with rlsweep.watch(tmp_path) as watching:
        page.goto(watching.url)
        table, picked = page.locator(".sortable").first, variants[0].name
        control(page, "none").click()
        table.get_by_label(picked, exact=True).check()
        control(page, "band").select_option("sd")
        control(page, "from").fill("30")
        page.get_by_role("heading", name="All settings").click()
        for _ in range(2):
            table.get_by_role("button", name="variant").click()
        heading = page.get_by_role("heading", name="Ranking", exact=True)
        heading.evaluate("element => element.scrollIntoView()")
        before = zoom(drawn(page)), top(heading)

        write_sweep(tmp_path, variants)
        # The trials and the report are asked for apart. Either may see the folder half written.
        page.get_by_text("Trials: 18 finished", exact=True).wait_for()
        page.locator("header").get_by_text("6 variants · 18 trials ·").wait_for()
        assert (zoom(drawn(page)), heading.bounding_box()["y"]) == before
        assert list(readout(page)) == [picked]
        assert table.locator("tr.picked td:first-child").all_inner_texts() == [picked]
        assert page.locator(".choices label:has(:checked)").all_inner_texts() == [picked]
        assert control(page, "band").input_value() == "sd"
        assert column(table, "variant") == [variant.name for variant in reversed(variants)]
        assert page.locator("main details[open] h2").all_inner_texts() == ["All settings"]
        assert page.evaluate("document.documentElement.scrollWidth") == width

        # Apart from that, it is the page that a new reader gets.
        texts = "#answer, main h2, main h3, .figures figcaption, .choices, details table"
        patched = page.locator(texts).all_text_contents()
        page.reload()
        control(page, "none").wait_for()
        assert drawn(page).locator(texts).all_text_contents() == patched


def test_a_page_that_nobody_sees_asks_for_nothing(page, tmp_path):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.add_init_script("Object.defineProperty(document, 'hidden', { get: () => !window.seen })")
    with rlsweep.watch(tmp_path) as watching:
        page.goto(watching.url)
        page.wait_for_timeout(1500)
        assert asked == [watching.url]
        page.evaluate("window.seen = true")
        page.get_by_text("No results yet.").wait_for()
