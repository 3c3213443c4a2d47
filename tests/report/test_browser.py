"""The page in a real browser."""

from functools import cache
from pathlib import Path

import pytest
from pages import WIDTHS, column, control, drawn, readout
from synthetic import MARKUP

from rlsweep.analysis.curves import Curves
from rlsweep.analysis.games import head_to_head
from rlsweep.analysis.table import Table
from rlsweep.analysis.wording import number, percent
from rlsweep.report.page import write_report

pytestmark = pytest.mark.slow

CUT_OFF = """(selector) => [...document.querySelectorAll(selector)]
    .filter((element) => element.checkVisibility())
    .filter((element) => {
        const frame = (element.ownerSVGElement ?? document.documentElement).getBoundingClientRect();
        const { left, right } = element.getBoundingClientRect();
        return left < frame.left - 1 || right > frame.right + 1;
    })
    .map((element) => element.textContent.slice(0, 40))"""


@pytest.fixture(scope="module")
def report(sweeps):
    return cache(lambda name: write_report(sweeps[name]))


@pytest.fixture
def visit(open_page, report):
    return lambda name, width=1100: open_page(report(name), width)


def place(page, share):
    """Where the pointer is at this share of the explorer's x axis."""
    axis = drawn(page).locator("#explorer .role-axis-domain line").first
    box = axis.evaluate("line => line.getBoundingClientRect().toJSON()")
    return box["x"] + box["width"] * share, box["y"] - 100


def expected(stored, names, source, y, band, smoothing, point=-1):
    """The readout, as Python works it out."""
    curves, results = Curves(stored), Table.of(stored).results
    found = {s.name: curves.curve([s], source, "env_steps", y, smoothing) for s in results}
    found = {name: curve for name, curve in found.items() if curve}
    seen = [f(f(c.heights.flat) for c in found.values()) for f in (min, max)]

    def values(curve):
        low, high = (edge[point].clip(*seen) for edge in curve.band(band))
        return [number(curve.mean[point]), f"{number(low)} to {number(high)}" * bool(low < high)]

    return {name: values(found[name]) for name in names}


@pytest.mark.parametrize("name", ["everything", "search", "ragged", "game"])
def test_everything_is_drawn_and_fits_a_laptop_a_phone_and_paper(visit, sweeps, name):
    page = visit(name)
    assert page.locator("h1").inner_text() == sweeps[name].sweep.name
    assert page.locator("main > *").first.get_attribute("id") == "answer"
    page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
    parts = ".chart svg, .role-legend-label text, .role-axis-title text, select"
    for width, media in [(1100, "screen"), (390, "screen"), (718, "print")]:
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(media=media)
        assert drawn(page).locator(".chart svg").count() == page.locator(".chart").count() > 0
        assert page.evaluate("document.documentElement.scrollWidth") == width
        # Only on a screen can a table scroll sideways.
        assert page.evaluate(CUT_OFF, parts + ", table" * (media == "print")) == []
        # Charts are laid out for the width, and not shrunk until they are unreadable.
        sizes = "charts => charts.map(svg => svg.clientWidth / svg.width.baseVal.value)"
        assert min(page.locator(".chart svg").evaluate_all(sizes)) > 0.85
    assert page.locator("img").count() == 0


def test_a_game_opens_with_the_rating_and_shows_the_cross_table(visit, sweeps):
    page, (best, other) = visit("game"), Table.of(sweeps["game"]).results
    assert control(page, "figure").input_value() == "evaluation rating"
    assert readout(page)[best.name][0] == number(best.mean("rating"))
    assert "Training return" not in control(page, "figure").inner_text()
    cells = page.locator("[data-name=Games]").first.locator(".role-mark text").all_text_contents()
    assert cells[0] == percent(head_to_head(best, other).points)


def test_a_worker_study_opens_with_the_cause(visit):
    assert "batch" in visit("puzzle").locator("#answer li").first.inner_text()


def test_curves_end_at_the_tables_figures_and_every_figure_matches_python(visit, sweeps):
    page, stored = visit("real"), sweeps["real"]
    results = Table.of(stored).results
    for source, score in {"training": "train_return", "evaluation": "final_return"}.items():
        control(page, "figure").select_option(f"{source} episode_return")
        means = {name: values[0] for name, values in readout(page).items()}
        assert means == {result.name: number(result.mean(score)) for result in results}
    for y, names in {
        "entropy": ["ppo"],
        "q_mean": ["dqn"],
        "episode_length": ["ppo", "dqn"],
    }.items():
        control(page, "figure").select_option(f"training {y}")
        assert readout(page) == expected(stored, names, "training", y, "range", 0.1)
    assert "Training episode length" in drawn(page).locator("#explorer .chart").text_content()
    control(page, "axis").select_option("gradient_steps")
    most = max(result.mean("gradient_steps") for result in results)
    assert control(page, "atText").inner_text() == f"{number(most)} gradient steps"


def test_smoothing_bands_and_the_cursor_work_by_keyboard_and_by_pointer(visit, sweeps):
    page = visit("grid")
    names = list(readout(page))

    def python(band, smoothing, point):
        return expected(sweeps["grid"], names, "training", "episode_return", band, smoothing, point)

    control(page, "smoothing").press("End")
    control(page, "at").press("ArrowLeft")
    for band in ("ci", "se", "sd", "range", "none"):
        control(page, "band").select_option(band)
        assert readout(page) == python(band, 0.5, -2)
    control(page, "smoothing").fill("7")
    for point in (9, 33, 80):
        page.mouse.move(*place(page, (point + 1) / 100))
        page.get_by_text(f"{(point + 1) * 240:,} env steps").wait_for()
        assert readout(page) == python("none", 0.07, point)


def test_zoom_by_dragging_and_by_keyboard(visit):
    page = visit("grid")

    def ticks():
        return (
            drawn(page)
            .locator("#explorer .role-axis-label")
            .first.locator("text")
            .all_text_contents()
        )

    whole = ticks()
    page.mouse.move(*place(page, 0.255))
    page.mouse.down()
    page.mouse.move(*place(page, 0.505), steps=3)
    page.mouse.up()
    assert [control(page, end).input_value() for end in ("from", "to")] == ["25", "51"]
    assert all(6 <= float(tick.removesuffix("k")) <= 12.24 for tick in ticks())
    control(page, "whole").press("Enter")
    assert ticks() == whole
    control(page, "to").press("Home")
    assert ticks()[-1] == "200"


@WIDTHS
def test_zoom_by_one_finger_and_by_two(visit, width):
    page = visit("grid", width)
    page.locator("#explorer .chart").scroll_into_view_if_needed()
    screen = page.context.new_cdp_session(page)

    def swipe(*fingers):
        """Each finger goes from one share of the x axis to another. Returns the zoom."""
        (left, y), (right, _) = place(page, 0), place(page, 1)
        for n in range(5):
            shares = [start + (end - start) * n / 4 for start, end in fingers]
            points = [{"x": left + (right - left) * share, "y": y} for share in shares]
            event = {"type": "touchMove" if n else "touchStart", "touchPoints": points}
            screen.send("Input.dispatchTouchEvent", event)
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return [int(control(drawn(page), end).input_value()) for end in ("from", "to")]

    assert swipe((0.4, 0.3), (0.6, 0.7)) == pytest.approx([25, 75], abs=1)
    assert swipe((0.1, 0.4), (0.9, 0.6)) == [0, 100]
    assert swipe((0.2, 0.6)) == pytest.approx([20, 60], abs=1)


@WIDTHS
def test_what_is_clicked_stays_under_the_pointer(visit, width):
    page = visit("grid", width)
    listed, tabled = page.locator(".choices input"), page.locator(".sortable input")
    buttons = control(page, "all"), control(page, "none")
    for target in (listed.nth(0), listed.nth(5), *buttons, tabled.nth(0), tabled.nth(1)):
        target.evaluate("element => element.scrollIntoView({block: 'center'})")
        before, rows = target.bounding_box(), readout(page)
        target.click()
        assert readout(drawn(page)) != rows
        assert target.bounding_box() == pytest.approx(before, abs=1)


def test_any_variant_can_be_picked_and_picks_carry_across_the_page(visit):
    page = visit("grid")
    table, ranking = page.locator(".sortable").first, page.locator(".figures .chart").first
    first, *_, last = column(table, "variant")
    control(page, "none").click()
    page.locator("#explorer").get_by_label(last, exact=True).press("Space")
    assert table.locator("tr.picked td:first-child").all_inner_texts() == [last]
    table.get_by_label(first, exact=True).check()
    assert list(readout(page)) == [first, last]
    colours = page.locator("#readout path").evaluate_all(
        "p => p.map(e => e.getAttribute('stroke'))"
    )
    rows = drawn(page).locator(".figures .chart").first.locator("line[opacity='0.13']")
    assert rows.evaluate_all("p => p.map(e => e.getAttribute('stroke'))") == colours
    assert len(set(colours)) == 2
    ranking.locator(".role-mark.mark-symbol path").first.click(force=True)
    assert list(readout(page)) == [last]

    control(page, "seeds").press("Space")
    numbers = drawn(page).locator("#explorer .role-mark text[font-weight=bold]")
    assert numbers.all_text_contents() == ["3", "5", "7"]
    assert "seed\xa07:" in page.locator("#readout").inner_text()
    control(page, "all").click()
    styles = page.locator("#readout path").evaluate_all("p => p.map(e => e.outerHTML)")
    assert len(set(styles)) == 12


def test_each_env_has_its_own_curves(visit):
    page = visit("everything")
    control(page, "scope").select_option("B" + MARKUP)
    assert [f" B {MARKUP}" in name for name in readout(page)] == [True] * 4
    assert page.locator(".choices label:visible").count() == 4


@WIDTHS
def test_tables_sort_by_value_and_a_bound_by_its_figure(visit, width):
    table = visit("grid", width).locator(".sortable").first
    table.get_by_role("button", name="variant").press("Enter")
    rates, epochs = ("3e-05", "0.0003", "0.001", "0.003"), (1, 2, 10)
    assert column(table, "variant") == [f"ppo lr={a} num_epochs={b}" for a in rates for b in epochs]
    for descending in (True, False):
        table.get_by_role("button", name="steps to target").click()
        cells = column(table, "steps to target")
        assert sum(cell.startswith("≥") for cell in cells) == 3
        steps = [int(cell.removeprefix("≥").split()[0].replace(",", "")) for cell in cells]
        assert steps == sorted(steps, reverse=descending)


def test_every_figure_saves_and_the_settings_copy(visit):
    page = visit("grid")
    figures = page.locator("figure").all()
    assert len(figures) == 4

    def saved(figure, kind):
        with page.expect_download() as download:
            figure.get_by_role("button", name=kind).click()
        assert download.value.suggested_filename.endswith(f".{kind.lower()}")
        return Path(download.value.path()).read_bytes()

    for figure, text in zip(
        figures, [next(iter(readout(page))), *["Final return"] * 3], strict=True
    ):
        assert saved(figure, "PNG").startswith(b"\x89PNG")
        assert f">{text}<".encode() in saved(figure, "SVG")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy").click()
    page.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith("env: Toy-v0\n")
