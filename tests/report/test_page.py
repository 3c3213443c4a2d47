"""What the page says. test_browser.py has what it does."""

import json
import re

import pytest
from synthetic import Variant, search, trial_id, worker_study, write_sweep

from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.report import explorer, tables, vega
from rlsweep.report.answer import answer
from rlsweep.report.blocks import Block, legend
from rlsweep.report.page import render
from rlsweep.results.records import Summary
from rlsweep.results.versions import open_sweeps

pytestmark = pytest.mark.slow


def opening(stored):
    return answer(SweepFindings(Table.of(stored)))


def page_data(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page)[1])


@pytest.mark.parametrize(
    ("rival", "status"),
    [
        ((100, 101, 102, 103, 104), "Winner"),
        ((190, 195, 200, 205, 210), "Leads, but no clear winner"),
        ((201, 201, 201, 201, 201), "Tied for first"),
    ],
)
def test_only_a_significant_lead_is_called_a_win(tmp_path, rival, status):
    variants = [Variant("b", finals=rival, pace=5000), Variant("a", finals=(201,) * 5)]
    [leader] = opening(write_sweep(tmp_path, variants)).leaders
    assert (leader.result.name, leader.status, leader.decided) == ("a", status, status == "Winner")


def test_a_worker_study_opens_with_the_count_to_use(tmp_path):
    found = opening(write_sweep(tmp_path, worker_study([1, 4, 8], cores=4), records=False))
    assert [(top.status, top.result.name) for top in found.leaders] == [
        ("Recommended", "workers=4")
    ]


def test_a_leader_that_learned_nothing_is_not_offered_for_use(tmp_path):
    variants, record = search(200)
    record = record.model_copy(update={"winner_learned": False})
    found = opening(write_sweep(tmp_path, variants, search=record, records=False))
    assert found.leaders[0].troubled
    assert "unlearned_winner" in {finding.kind for finding in found.problems}
    assert not any("rlsweep evaluate" in step for step in found.next_steps)


def test_a_leader_is_troubled_even_where_the_sentence_only_counts_it(tmp_path):
    flat = {"level": 0, "spread": 0, "seeds": (0, 1), "episodes": 20}
    variants = [Variant(f"{{{env}}}", env=env, **flat) for env in "ABCDEF"]
    found = opening(write_sweep(tmp_path, variants))
    assert '"{A}"' in found.problems[0].text and "{F}" not in found.problems[0].text
    assert [leader.troubled for leader in found.leaders] == [True] * 6


def test_a_search_links_finalists_to_candidates_and_gives_their_real_steps(tmp_path):
    variants, record = search(200)
    stored = write_sweep(tmp_path, variants, search=record, records=False)
    trial = trial_id("candidate-05", 0)
    stops = {8000: Summary(env_steps=8040)}
    stored.manifests[trial] = stored.manifests[trial].model_copy(update={"stops": stops})
    confirmed, candidates = (
        {row["variant"]: row for row in block.rows}
        for block in tables.variant_blocks(Table.of(stored))
    )
    assert confirmed["finalist-01"]["in the search"] == "candidate-01"
    assert candidates["candidate-01"]["confirmed as"] == "finalist-01"
    assert candidates["candidate-05"]["env steps"] == 8040


def test_the_legend_names_the_policy_that_was_scored():
    last, best = (Block("", [{"variant": "a", "final return": "1"}], p) for p in ("last", "best"))
    assert "last policy" in legend([last])
    assert "best policy" in legend([best])
    assert "last" not in legend([best])


def test_returns_under_different_rewards_never_share_a_chart(tmp_path):
    write_sweep(tmp_path / "old", [Variant("a", env="Sparse-v0", seeds=(0, 1))])
    write_sweep(tmp_path / "new", [Variant("a", env="Dense-v0", seeds=(0, 1))])
    data = page_data(render(open_sweeps([tmp_path / "old", tmp_path / "new"])))
    scopes = data["explorer"]["figures"][0]["scopes"]
    names = {
        s["name"]: [data["variants"][c["variant"]]["name"] for c in s["curves"]] for s in scopes
    }
    assert names == {"Sparse-v0": ["old"], "Dense-v0": ["new"]}


def test_a_large_sweep_has_fewer_points_and_the_same_last_tenth(sweeps, monkeypatch):
    def last_tenth(points):
        curve = page_data(render(sweeps["grid"]))["explorer"]["figures"][0]["scopes"][0]["curves"][
            0
        ]
        assert len(curve["means"][0]) == points
        late = list(zip(curve["means"][0], curve["counts"][0], strict=True))[-points // 10 :]
        return sum(mean * count for mean, count in late) / sum(count for _, count in late)

    whole = last_tenth(100)
    monkeypatch.setattr(explorer, "MOST_VALUES", 4000)
    assert last_tenth(20) == pytest.approx(whole, rel=1e-7)


def test_a_sweep_that_has_not_begun_has_a_report(tmp_path):
    page = render(
        write_sweep(tmp_path, [Variant("a", statuses=dict.fromkeys(range(5), "pending"))])
    )
    assert "5 pending" in page
    assert "<figure" not in page


def test_a_damaged_file_is_named_and_costs_only_the_curves(tmp_path):
    stored = write_sweep(tmp_path, [Variant("a"), Variant("b")])
    next((tmp_path / "trials" / trial_id("a", 0)).glob("episodes-*")).write_bytes(b"cut")
    page = render(stored)
    assert "cut off or damaged" in page
    (document,) = re.findall(r'<script type="application/json">(.*?)</script>', page)
    assert "Final return" in json.dumps(json.loads(document))


@pytest.mark.parametrize(("home", "expected"), [("cache", "first"), ("file", "second")])
def test_vega_is_bundled_once_unless_it_cannot_be_kept(tmp_path, monkeypatch, home, expected):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / home))
    monkeypatch.setattr(vega.vl_convert, "javascript_bundle", iter(["first", "second"]).__next__)
    assert [vega.vega_script(), vega.vega_script()] == ["first", expected]
