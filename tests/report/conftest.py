import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from made_up_games import Game, write_game
from pages import drawn
from synthetic import MARKUP, Variant, grid, puzzle, search, worker_study, write_sweep

from rlsweep.results.versions import open_sweeps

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


@pytest.fixture(scope="session")
def sweeps(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweeps")
    candidates, record = search(200)
    twelve = grid([3e-5, 3e-4, 1e-3, 3e-3], [1, 2, 10], seeds=(3, 5, 7), episodes=150)
    real = shutil.copytree(Path(__file__).parents[1] / "data" / "format-2", root / "real")
    return {
        "everything": write_sweep(root / "everything", everything(), name=MARKUP),
        "puzzle": write_sweep(root / "puzzle", puzzle()),
        "search": write_sweep(root / "search", candidates, search=record),
        "ragged": write_sweep(root / "ragged", ragged()),
        "grid": write_sweep(root / "grid", twelve),
        "game": write_game(
            root / "game",
            {"lr=0.001": 3, f"lr=0.01 {MARKUP}": 2},
            Game(sides=("X", MARKUP), first_move=1),
            baselines={"rule": 1, MARKUP: 4},
        ),
        "real": open_sweeps([real]),
    }


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser):
    """Opens a report's file. An error, a dialog, a dropped setting or a request fails the test."""
    page, problems, own = browser.new_page(has_touch=True), [], ["data:"]
    page.set_default_timeout(20_000)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("console", lambda message: "Dropping" in message.text and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("dialog", problems.append)
    page.on("request", lambda sent: sent.url.startswith(tuple(own)) or problems.append(sent.url))

    def open_report(path, width=1100, motion="no-preference"):
        own.append(Path(path).as_uri())
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(reduced_motion=motion)
        page.goto(own[-1])
        assert drawn(page).evaluate("document.documentElement.scrollWidth") == width
        return page

    yield open_report
    page.close()
    assert problems == []
