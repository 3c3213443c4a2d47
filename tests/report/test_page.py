import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import altair as alt
import pytest
from synthetic import Variant, grid, puzzle, search, trial_id, worker_study, write_sweep

from rlsweep.analysis.table import Table
from rlsweep.report.canvas import Subject, specification, unchecked
from rlsweep.report.page import render, write_report
from rlsweep.report.plot import FIGURES, save_figure

MARKUP = """</script><img src=x onerror=alert(1)><!-- {{ 7*7 }} "a" 'b' \\ &amp;"""
FEW = {"seeds": (0, 1, 2), "episodes": 60}


def everything():
    """Two envs, each with a grid, and a worker study with forecasts; all names hold markup."""
    variants = [
        replace(
            v,
            name=f"{v.name} {env} {MARKUP}",
            env=env + MARKUP,
            group=MARKUP,
            swept=v.swept | {"env": env},
        )
        for env in "AB"
        for v in grid([1e-4, 1e-3], [1, MARKUP], outcomes=(MARKUP, "miss"), **FEW)
    ]
    return variants + worker_study([0, 1, 2, 4], env="A" + MARKUP, cores=2, **FEW)


def ragged():
    states = dict(enumerate(["failed", "pending", "interrupted"]))
    return [
        Variant("broken", workers=1, statuses=states, **FEW),
        Variant("no episodes", workers=2, seeds=(0,), episodes=0, evaluated=False, target=None),
        Variant("one episode", workers=4, seeds=(0,), episodes=1, evaluated=False, target=None),
        Variant("flat", level=0, spread=0, env="Flat-v0", **FEW),
    ]


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweeps")
    candidates, record = search(200)
    return {
        "everything": write_sweep(root / "everything", everything(), name=MARKUP),
        "puzzle": write_sweep(root / "puzzle", puzzle()),
        "search": write_sweep(root / "search", candidates, search=record),
        "ragged": write_sweep(root / "ragged", ragged()),
    }


@pytest.fixture(scope="module")
def visit():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_report(stored):
            page, problems = browser.new_page(), []
            address = Path(write_report(stored)).as_uri()
            page.on(
                "console", lambda message: message.type == "error" and problems.append(message.text)
            )
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on(
                "request", lambda request: request.url != address and problems.append(request.url)
            )
            page.goto(address)
            page.wait_for_selector("body[data-drawn]")
            return page, problems

        yield open_report


@pytest.mark.parametrize("name", ["everything", "search", "ragged"])
def test_every_chart_is_drawn_with_no_error_or_request(visit, sweeps, name):
    page, problems = visit(sweeps[name])
    assert problems == []
    assert page.locator(".chart svg").count() == page.locator("figure").count() > 0
    assert page.locator("h2").first.inner_text() == "Findings"
    assert page.locator("img").count() == 0
    assert page.locator("h1").inner_text() == sweeps[name].sweep.name


def test_tables_sort_by_value_and_legends_pick_a_curve(visit, sweeps):
    page, problems = visit(sweeps["puzzle"])
    assert "The cause is the batch" in page.locator("#findings li").first.inner_text()
    table = page.locator("table").first
    for expected in ("held", "grown"):
        table.get_by_role("button", name="train return").click()
        assert table.locator("td").first.inner_text() == expected
    chart = page.locator(".chart").first
    assert chart.locator("path[opacity='0.12']").count() == 0
    chart.locator(".role-legend-label text").first.click(force=True)
    chart.locator("path[opacity='0.12']").nth(5).wait_for(state="attached")
    assert problems == []


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_is_valid_and_can_be_saved(sweeps, tmp_path, name):
    stored = sweeps["search" if name.startswith(("search", "importance")) else "everything"]
    save_figure(stored, name, tmp_path / "figure.svg")
    drawn = (tmp_path / "figure.svg").read_text()
    assert "role-mark" in drawn
    assert "<img" not in drawn
    with unchecked():
        document = specification(
            FIGURES[name][0](Subject(Table.of(stored), ("env_steps",)))[0].chart
        )
    alt.Root.validate(document)


def test_a_sweep_that_has_not_begun_has_a_report(tmp_path):
    page = render(
        write_sweep(tmp_path, [Variant("a", statuses=dict.fromkeys(range(5), "pending"))])
    )
    assert "5 pending" in page
    assert "<figure>" not in page


def test_a_damaged_file_is_named_and_costs_only_its_figures(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a", **FEW)])
    next((tmp_path / "trials" / trial_id("a", 0)).glob("episodes-*")).write_bytes(b"cut")
    page = render(stored)
    assert "cut off or damaged" in page
    (document,) = re.findall(r'<script type="application/json">(.*?)</script>', page)
    assert "Final return" in json.dumps(json.loads(document))
