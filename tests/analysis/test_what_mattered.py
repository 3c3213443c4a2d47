"""The sentence on which settings mattered, for made-up sweeps whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic import Variant, grid, puzzle, search, trial_id, worker_study, write_sweep

from rlsweep.analysis.importance import importances
from rlsweep.analysis.summary import SweepFindings
from rlsweep.analysis.table import Table
from rlsweep.analysis.variants import figure
from rlsweep.report.canvas import Subject
from rlsweep.report.search_charts import importance, progress
from rlsweep.report.tables import variant_blocks
from rlsweep.results.records import Summary
from rlsweep.results.search import CandidateRecord

RATES, EPOCHS = [1e-4, 1e-3], [1, 4]


@pytest.fixture
def found(tmp_path):
    def findings(variants, rank_by=None, **options):
        variants = [replace(variant, episodes=40) for variant in variants]
        stored = write_sweep(tmp_path, variants, records=False, **options)
        return SweepFindings(Table.of(stored, rank_by))

    return findings


@pytest.fixture
def said(found):
    return lambda *given, **options: " ".join(map(str, found(*given, **options).what_mattered))


def test_a_grid_names_the_setting_that_mattered_and_bounds_the_other(said):
    assert said(grid(RATES, EPOCHS)).startswith(
        "For final return, lr mattered (best at 0.001), and num_epochs did not (a gap of at most "
    )


def test_three_seeds_suffice_where_the_table_finds_a_difference(said):
    assert "For final return, lr" in (text := said(grid(RATES, EPOCHS, seeds=(0, 1, 2), spread=1)))
    assert " mattered" in text


@pytest.mark.parametrize("shape", [{"spread": 90}, {"seeds": (0,)}])
def test_too_few_seeds_is_not_no_effect(said, shape):
    assert said(grid(RATES, EPOCHS, **shape)) == (
        "For final return, there are too few seeds to tell whether lr and num_epochs matter."
    )


def test_effects_that_cancel_in_the_average_still_matter(said):
    variants = grid(RATES, EPOCHS)
    crossed = [replace(v, level=n) for v, n in zip(variants, (100, 200, 200, 100), strict=True)]
    assert said(crossed) == (
        "For final return, lr (in some combinations) and num_epochs (in some combinations) "
        "mattered."
    )


def test_variants_that_all_reach_the_maximum_may_differ_in_speed(said):
    variants = [
        replace(v, level=200, finals=(200,) * 5, pace=4 / v.swept["params.lr"])
        for v in grid(RATES, [1])
    ]
    assert said(variants) == (
        "For final return, lr did not matter (all tied). "
        "For area under the training curve (auc), lr mattered (best at 0.001)."
    )


def test_workers_change_only_the_time(said):
    assert said(worker_study([1, 4])).startswith("The number of workers changed only the time")


def test_workers_matter_for_speed(said):
    assert said(worker_study([1, 4]), "steps_per_s") == "For steps/s, workers mattered (best at 4)."


def test_workers_beside_another_setting(said):
    variants = [
        replace(
            v, name=f"{v.name} {n}", learns_as=v.name, workers=n, swept=v.swept | {"workers": n}
        )
        for v in grid(RATES, [1])
        for n in (1, 2)
    ]
    assert said(variants).endswith("(best at 0.001), and workers changed only the time.")


def test_workers_that_grow_the_batch_can_matter(said):
    variants = [
        Variant(f"workers={n}", 200 / n, workers=n, swept={"workers": n}, per_worker=True)
        for n in (1, 4)
    ]
    assert said(variants) == "For final return, workers mattered (best at 1)."


def test_groups_are_named_for_what_sets_them_apart(said):
    variants = [Variant(a, n, group=a, algorithm=a) for a, n in (("ppo", 200), ("dqn", 100))]
    assert said(variants) == 'For final return, algorithm mattered ("ppo" leads).'


def test_a_group_that_trained_like_another_adds_no_setting(said):
    variants = [
        Variant("ppo", group="ppo", workers=2, learns_as="ppo"),
        Variant("alone", group="alone", learns_as="ppo"),
        Variant("dqn", 100, group="dqn", algorithm="dqn", workers=2),
    ]
    assert said(variants).startswith("For final return, algorithm mattered (")


def test_no_one_setting_is_credited_where_groups_differ_in_several(said):
    text = said(puzzle())
    assert (
        "the group mattered (" in text and "differ in workers, num_envs and batch_scaling" in text
    )


def test_envs_share_a_sentence_only_if_it_holds_on_both(said):
    variants = [
        replace(v, name=f"{v.name} {env}", env=env, level=200 if env == "C" else v.level, spread=2)
        for env in "ABC"
        for v in grid(RATES, [1])
    ]
    assert said(variants) == (
        "For final return on A and B, lr mattered. For final return on C, lr did not matter."
    )


def test_one_variant_gets_no_sentence(said):
    assert said([Variant("a")]) == ""


def searched(score, seed=0, count=27):
    rng, (_, record) = np.random.default_rng(seed), search(200)
    candidates = []
    for n in range(count):
        values = {"params.lr": 10 ** rng.uniform(-5, -2), "params.hiddens": [64 * (1 + n % 2)]}
        own = {"status": "finished", "env_steps": 100, "score": score(values["params.lr"], rng)}
        candidates.append(CandidateRecord(number=n, variant=f"c{n}", settings=values, **own))
    return record.model_copy(update={"candidates": candidates})


def test_a_search_finds_a_best_value_inside_the_range(said):
    record = searched(lambda lr, rng: rng.normal(-abs(np.log10(lr) + 3.5), 0.1))
    assert said(search(200)[0], search=record) == (
        "For final return in the ranges searched, lr mattered, and there are too few candidates "
        "to tell whether hiddens matters."
    )


def test_noise_seldom_makes_a_searched_setting_matter():
    records = (searched(lambda _, rng: rng.normal(), seed) for seed in range(100))
    assert sum(any(each.significant for each in importances(r)) for r in records) <= 9


def test_candidates_that_all_tied_give_no_importance(found):
    findings = found(search(200)[0], search=searched(lambda *_: 500.0))
    assert importance(Subject(findings.table)) == []
    assert "27 candidates tied on final return" in findings.what_mattered[0].text


def test_every_view_gives_the_same_steps_for_a_stopped_candidate(tmp_path):
    variants, record = search(200)
    record = record.model_copy(update={"blind_stops": [8000]})
    stored = write_sweep(tmp_path, variants, search=record, records=False)
    trial, stops = trial_id("candidate-05", 0), {8000: Summary(env_steps=8040)}
    stored.manifests[trial] = stored.manifests[trial].model_copy(update={"stops": stops})
    table = Table.of(stored)
    assert variant_blocks(table)[-1].rows[-1]["env steps"] == 8040
    assert table.rows()[-1]["search_env_steps"] == 8040
    assert progress(Subject(table))[0].panels[0]["layer"][-1]["data"]["values"][-1]["steps"] == 8040
    assert any("stopped at 8,040 steps" in each.text for each in SweepFindings(table).caveats)


def test_a_missed_target_says_how_many_seeds_reached_it(found):
    [result] = found([Variant("a", level=150, spread=20)]).table.results
    assert 0 < result.reached < 5
    assert f"({result.reached} of 5 seeds reached it)" in figure(result, "steps_to_target")
