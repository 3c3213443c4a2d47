"""What the page says of sweeps that went wrong or fell short."""

from pathlib import Path

import pytest
from pages import WIDTHS, column, drawn
from synthetic import Variant, search, trial_id, write_sweep

import rlsweep
from rlsweep.report.page import write_report
from rlsweep.results.records import Summary

pytestmark = pytest.mark.slow

ENVS = Path(__file__).parents[1] / "data" / "misleading.py"
GROUPS = {
    "flat": {"env": "CartPole-v1", "params.lr": 1e-6},
    "stuck": {"env": f"{ENVS}:Corridor", "max_episode_steps": 40, "evaluation.greedy": True},
    "by heart": {"env": f"{ENVS}:Cards", "evaluation.env_config": {"first": 8, "count": 99}},
    "unpaid": {"env": f"{ENVS}:Unpaid", "max_episode_steps": 10, "params.entropy_coeff": 0.05},
}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    out = tmp_path_factory.mktemp("problems")
    rlsweep.run({"algorithm": "ppo", "steps": 4000, "groups": GROUPS}, out=out, in_process=True)
    return out / "report.html"


@WIDTHS
def test_each_problem_is_named_with_its_remedy(open_page, report, width):
    problems = open_page(report, width).locator("dt.trouble + dd")
    said, box = problems.inner_text(), problems.bounding_box()
    assert '"flat" has a flat learning curve' in said and "a higher learning rate" in said
    assert '"stuck" gets stuck in a loop' in said and '"by heart" is overfitting' in said
    assert '"unpaid" never saw a reward' in said and "params.entropy_coeff: 0.1" in said
    assert "no better than a random policy" not in said
    assert box["x"] + box["width"] <= width


@WIDTHS
def test_candidates_that_all_tied_get_no_chart_of_importance(open_page, tmp_path, width):
    variants, record = search(200, candidates=12)

    def page(name, record):
        stored = write_sweep(tmp_path / name, variants, search=record, records=False)
        return open_page(write_report(stored), width).locator("body").text_content()

    tied = [each.model_copy(update={"score": 500.0}) for each in record.candidates]
    axis = "Share of the candidates' order"
    assert axis in page("apart", record)
    said = page("tied", record.model_copy(update={"candidates": tied}))
    assert axis not in said and "candidates tied on final return" in said


@WIDTHS
def test_a_stopped_candidate_has_the_same_steps_in_table_and_text(open_page, tmp_path, width):
    variants, record = search(200)
    record = record.model_copy(update={"blind_stops": [8000]})
    stored = write_sweep(tmp_path, variants, search=record, records=False)
    trial, stops = trial_id("candidate-05", 0), {8000: Summary(env_steps=8040)}
    stored.manifests[trial] = stored.manifests[trial].model_copy(update={"stops": stops})
    page = open_page(write_report(stored), width)
    page.evaluate("document.querySelectorAll('details').forEach((d) => (d.open = true))")
    table = drawn(page).locator("table:has(th:has-text('search score')):has-text('candidate-05')")
    assert column(table, "env steps")[-1] == "8,040"
    assert "stopped at 8,040 steps" in page.locator("body").inner_text()


@WIDTHS
def test_a_missed_target_says_how_many_seeds_reached_it(open_page, tmp_path, width):
    stored = write_sweep(tmp_path, [Variant("a", level=150, spread=20)])
    reached = sum(each.summary.steps_to_target is not None for each in stored.manifests.values())
    assert 0 < reached < 5
    page = open_page(write_report(stored), width)
    assert page.locator("td", has_text=f"({reached} of 5 seeds reached it)").first.is_visible()
